//! Reads, writes and deletes our webhook configurations in the cluster.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Preconditions},
};
use serde_json::{Value, json};

use super::{Address, merge::Wishes, webhooks::Wanted};
use crate::cluster::{
    Error, NAME,
    context::{Context, apply},
    error::attempt,
};

/// Set by a person, to `true`: the guard keeps only the probe's rule.
pub const OFF: &str = "churnguard.dev/off";
const ADDRESS: &str = "churnguard.dev/address";
const LEASE_NAMESPACE: &str = "churnguard.dev/lease-namespace";
const WISHES: &str = "churnguard.dev/applied";

/// One of the two stages of admission, each with its own kind of configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Validating,
    Mutating,
}

impl Stage {
    pub const BOTH: [Self; 2] = [Self::Validating, Self::Mutating];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Validating => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            Self::Mutating => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        }
    }

    pub fn api(self, client: &Client) -> Api<DynamicObject> {
        Api::all_with(client.clone(), &self.resource())
    }

    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Validating => "validate",
            Self::Mutating => "mutate",
        }
    }
}

/// One of our configurations as the cluster has it.
pub struct Stored(DynamicObject);

impl Stored {
    pub async fn read(client: &Client, stage: Stage) -> Result<Option<Self>, Error> {
        let api = stage.api(client);
        let found = attempt("read the guard's webhook configuration", api.get_opt(NAME)).await?;
        Ok(found.map(Self))
    }

    /// Where the guard that wrote this runs, without its token.
    pub fn address(&self) -> &str {
        self.annotation(ADDRESS)
    }

    pub fn lease_namespace(&self) -> &str {
        self.annotation(LEASE_NAMESPACE)
    }

    pub fn is_installed(&self) -> bool {
        let mut webhooks = self.webhooks();
        webhooks.any(|webhook| webhook["clientConfig"]["service"].is_object())
    }

    pub(super) fn is_at(&self, address: &Address) -> bool {
        self.address() == address.to_string()
    }

    pub(super) fn is_off(&self) -> bool {
        self.annotation(OFF) == "true"
    }

    pub(super) fn wishes(&self) -> Wishes {
        Wishes::parse(self.annotation(WISHES))
    }

    /// Null if there is none of this name.
    pub(super) fn webhook(&self, name: &str) -> &Value {
        let mut webhooks = self.webhooks();
        let found = webhooks.find(|webhook| webhook["name"] == name);
        found.unwrap_or(&Value::Null)
    }

    /// The refusal for a guard outside the cluster that meets this registration.
    pub(super) fn occupied(&self) -> Error {
        let at = self.address().escape_debug();
        Error::Occupied(if self.is_installed() {
            format!(
                "this cluster has an installed guard ({at}); read it with `churnguard report`, or uninstall it first"
            )
        } else {
            format!("another `churnguard serve` guards this cluster, at {at}; stop it first")
        })
    }

    pub(super) fn webhooks(&self) -> impl Iterator<Item = &Value> {
        self.0.data["webhooks"].as_array().into_iter().flatten()
    }

    fn annotation(&self, key: &str) -> &str {
        self.0.annotations().get(key).map_or("", String::as_str)
    }
}

/// Writes a configuration, unless `stored` already came from the same wishes, and returns whether it did.
pub async fn bring_up_to_date(
    context: &Context,
    stage: Stage,
    address: &Address,
    wanted: &Wanted,
    stored: Option<&Stored>,
) -> Result<bool, Error> {
    let wishes = Wishes::of(&wanted.webhooks);
    let earlier = stored.map(Stored::wishes).unwrap_or_default();
    if earlier == wishes {
        return Ok(false);
    }
    let webhooks = wanted.webhooks.iter().map(|webhook| {
        let name = webhook["name"].as_str().unwrap_or_default();
        match stored.map(|stored| stored.webhook(name)) {
            None | Some(Value::Null) => webhook.clone(),
            Some(stored) => earlier.merge(webhook, stored),
        }
    });
    let resource = stage.resource();
    let configuration = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {
            "name": NAME,
            // The merge holds only for the version that was read.
            "resourceVersion": stored.and_then(|stored| stored.0.resource_version()).unwrap_or_default(),
            "ownerReferences": context.owners().await?,
            "labels": {"app.kubernetes.io/name": NAME},
            "annotations": {
                ADDRESS: address.to_string(),
                LEASE_NAMESPACE: context.placement.lease_namespace(),
                WISHES: wishes.text(),
            },
        },
        "webhooks": webhooks.collect::<Vec<_>>(),
    });
    let api = stage.api(&context.client);
    let request = apply(&api, NAME, &configuration);
    context.writer.write("register the webhooks", request).await?;
    Ok(true)
}

/// Deletes the configurations, unless another guard has made them its own.
pub async fn unregister(context: &Context, address: &Address) -> Result<(), Error> {
    for stage in Stage::BOTH {
        let stored = Stored::read(&context.client, stage).await?;
        if let Some(Stored(ours)) = stored.filter(|stored| stored.is_at(address)) {
            let params = DeleteParams::default()
                .preconditions(Preconditions { uid: ours.uid(), resource_version: None });
            let api = stage.api(&context.client);
            let request = api.delete_opt(NAME, &params);
            let action = "unregister the webhooks";
            context.writer.write_now(action, request).await?;
        }
    }
    Ok(())
}
