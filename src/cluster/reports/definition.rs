//! The ChurnReport CRD, whose schema and descriptions come from the types themselves.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Resource,
    core::schema::{OptionalEnum, StructuralSchemaRewriter},
};
use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{listing::ReportListing, resource::ChurnReport};
use crate::cluster::{
    api::{Error, apply},
    names::NAME,
    task::TaskContext,
};

pub const CRD_NAME: &str = "churnreports.churnguard.dev";

/// The name, type, path and priority of each column. Those of priority 1 show with `-o wide`.
const COLUMNS: &[(&str, &str, &str, u8)] = &[
    ("State", "string", ".summary.state", 0),
    ("Severity", "string", ".summary.severity", 0),
    ("Worst", "string", ".summary.kind", 0),
    ("Resource", "string", ".summary.resource", 0),
    ("Findings", "integer", ".summary.findings", 0),
    ("Count", "integer", ".summary.count", 0),
    ("Per-Min", "integer", ".summary.ratePerMinute", 0),
    ("Last-Seen", "date", ".summary.lastSeen", 0),
    ("Rejected", "integer", ".totals.rejected", 1),
    ("Absorbed", "integer", ".totals.absorbed", 1),
    ("Controller", "string", ".controller", 1),
];

/// Installs the CRD, and returns the reports that are stored under it.
pub async fn define_and_list(context: &TaskContext) -> Result<ReportListing, Error> {
    define(context).await?;
    // A new definition takes a moment to be served.
    for _ in 0..20 {
        match ReportListing::in_small_pages(&context.client).await {
            Err(Error::NoCrd | Error::Refused { code: 429, .. }) => sleep(Duration::from_millis(100)).await,
            outcome => return outcome,
        }
    }
    ReportListing::in_small_pages(&context.client).await
}

/// Installs the CRD, or brings it up to this release.
pub async fn define(context: &TaskContext) -> Result<(), Error> {
    let columns = COLUMNS.iter().map(|(name, kind, path, priority)| {
        json!({"name": name, "type": kind, "jsonPath": path, "priority": priority})
    });
    let definition = json!({
        "apiVersion": CustomResourceDefinition::api_version(&()),
        "kind": CustomResourceDefinition::kind(&()),
        "metadata": {
            "name": CRD_NAME,
            "labels": {"app.kubernetes.io/name": NAME},
            "ownerReferences": context.owners().await?,
        },
        "spec": {
            "group": ChurnReport::group(&()),
            "scope": "Cluster",
            "names": {
                "kind": ChurnReport::kind(&()),
                "plural": ChurnReport::plural(&()),
                "shortNames": ["churn"],
            },
            "versions": [{
                "name": ChurnReport::version(&()),
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema()},
                "additionalPrinterColumns": columns.collect::<Vec<_>>(),
            }],
        },
    });
    let api = Api::<CustomResourceDefinition>::all(context.client.clone());
    let request = apply(&api, CRD_NAME, &definition);
    let action = "install the ChurnReport CRD";
    context.limiter.write(action, request).await.map(drop)
}

fn schema() -> Value {
    SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(StructuralSchemaRewriter)
        .with_transform(OptionalEnum)
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<ChurnReport>()
        .into()
}

fn simplify(schema: &mut Schema) {
    // The API server would apply defaults on each read, and warns of Rust's integer formats.
    schema.remove("default");
    if schema.get("format").is_some_and(|name| name != "date-time") {
        schema.remove("format");
    }
}
