//! The guard's own conduct in a cluster: registering, reporting, and living through outages.

mod election;
mod events;
mod outages;
mod refused_mutating;
mod registration;
mod reports;
mod resource_names;
mod upgrade;
mod validators;
mod watches;

use churnguard::{
    cluster::{self, Observation, ReportListing},
    report::Finding,
};
use serde_json::{Value, json};

use crate::harness::{Actor, Guard, Plane, eventually, eventually_eq, objects};

fn configuration(kind: &str, name: &str) -> Value {
    let kind = format!("{kind}WebhookConfiguration");
    objects::named("admissionregistration.k8s.io/v1", &kind, name)
}

fn validating() -> Value {
    configuration("Validating", "churnguard")
}

fn mutating() -> Value {
    configuration("Mutating", "churnguard")
}

/// One of the guard's webhooks, by the first part of its name. Null while it is not registered.
async fn webhook(admin: &Actor, name: &str) -> Value {
    let name = format!("{name}.churnguard.dev");
    for configuration in [validating(), mutating()] {
        let stored = admin.find(&configuration).await.unwrap().unwrap_or_default();
        let mut webhooks = stored["webhooks"].as_array().into_iter().flatten();
        if let Some(found) = webhooks.find(|webhook| webhook["name"] == name) {
            return found.clone();
        }
    }
    Value::Null
}

/// What a webhook's rules list, each as `group/resource`.
async fn rules(admin: &Actor, name: &str) -> Vec<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut listed = Vec::new();
    for rule in list(&webhook(admin, name).await["rules"]) {
        for group in list(&rule["apiGroups"]) {
            for resource in list(&rule["resources"]) {
                listed.push(format!("{group}/{resource}").replace('"', ""));
            }
        }
    }
    listed
}

async fn lists(admin: &Actor, name: &str, entry: &str) -> bool {
    rules(admin, name).await.iter().any(|rule| rule == entry)
}

/// The webhook configuration with one webhook, which has no rules and points to this Service.
fn calling(configuration: &Value, namespace: &str, service: &str) -> Value {
    let webhook = json!({
        "name": "hook.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": namespace, "name": service}},
    });
    objects::with(configuration, json!({"webhooks": [webhook]}))
}

/// Applies a JSON Patch to the guard's validating configuration, as an administrator would.
async fn edit_validating(plane: &Plane, patch: &Value) {
    let target = "validatingwebhookconfiguration/churnguard";
    let args = ["patch", target, "--type=json", "-p", &patch.to_string()];
    plane.kubectl(&args).await.ok();
}

async fn wait_until_called(guard: &Guard, called: bool) {
    let success = async || guard.metrics().await.sum("churnguard_probe_success", &[]) > 0.0;
    eventually_eq("churnguard_probe_success", called, success).await;
}

/// Writes a ConfigMap back unchanged this many times, creating it first if need be.
async fn no_ops(actor: &Actor, name: &str, times: u64) {
    let wanted = objects::config_map(name, "same");
    let stored = match actor.find(&wanted).await.unwrap() {
        Some(stored) => stored,
        None => actor.create(&wanted).await.unwrap(),
    };
    for _ in 0..times {
        actor.replace(&stored).await.unwrap();
    }
}

/// The findings in the stored ChurnReports. There are none while those cannot be listed.
async fn stored_findings(admin: &Actor) -> Vec<Finding> {
    let listed = ReportListing::fresh(&admin.client()).await;
    listed.unwrap_or_default().into_report().findings
}

async fn wait_for_count(admin: &Actor, controller: &Actor, count: u64) {
    eventually_eq("the stored count", [count], async || {
        let findings = stored_findings(admin).await.into_iter();
        let own = findings.filter(|finding| finding.controller == controller.name);
        own.map(|finding| finding.count).collect::<Vec<_>>()
    })
    .await;
}

/// Opens a window. On a loaded machine a probe may time out, which is a gap, and worth another try.
async fn observe(admin: &Actor) -> Observation {
    eventually("the guard to be called", async || {
        let guard = cluster::RegisteredGuard::find(&admin.client()).await.ok()?;
        Observation::begin(guard).await.ok()
    })
    .await
}
