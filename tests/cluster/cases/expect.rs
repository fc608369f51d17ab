//! What the cases assert about the shared guard, and what they wait for first.

use std::time::Duration;

use serde_json::Value;

use crate::harness::{
    Actor, Failure, Finding, Metrics, Namespace, Outcome, eventually,
    objects::{self, resource_version},
    shared,
};

pub async fn metrics() -> Metrics {
    shared().await.guard.metrics().await
}

/// The namespace's findings in `churnguard report -o json`, once that covers every write so far.
pub async fn findings(namespace: &Namespace<'_>) -> Vec<Finding> {
    shared().await.guard.current_report().await.within(&namespace.name)
}

/// A finding on one line. Service accounts go by their short name.
pub fn line(finding: &Finding) -> String {
    let Finding { kind, count, resource, .. } = finding;
    let controller = finding.controller.rsplit(':').next().unwrap();
    let mut objects = finding.objects.clone();
    objects.sort();
    let at =
        if finding.fields.is_empty() { String::new() } else { format!(" at {}", finding.fields.join(", ")) };
    let subresource = finding
        .rest
        .get("subresource")
        .and_then(Value::as_str)
        .map(|name| format!("/{name}"))
        .unwrap_or_default();
    format!("{kind} x{count} by {controller} on {resource}{subresource} {}{at}", objects.join(", "))
}

/// Asserts that the namespace has this finding, as [`line`] puts it, and no other.
pub async fn only_finding(namespace: &Namespace<'_>, expected: &str) -> Finding {
    let mut findings = findings(namespace).await;
    assert_eq!(findings.iter().map(line).collect::<Vec<_>>(), [expected]);
    findings.remove(0)
}

/// The findings of one run, as the guard saw it and as `scan` read it in the audit log.
pub struct Agreed {
    pub live: Vec<Finding>,
    pub scanned: Vec<Finding>,
}

impl Agreed {
    /// Asserts that both have the same findings, with the same cause, severity and opponent.
    #[track_caller]
    pub fn new(live: Vec<Finding>, scanned: Vec<Finding>) -> Self {
        let details = |findings: &[Finding]| {
            let detail = |it: &Finding| {
                // Only the log shows what the sender of a no-op got wrong.
                let fields = if it.kind == "no_op" { Vec::new() } else { it.fields.clone() };
                let it = &Finding { fields, ..it.clone() };
                format!("{} {:?} {} {:?}", line(it), it.rest.get("cause"), it.rest["severity"], it.opponent)
            };
            let mut details: Vec<_> = findings.iter().map(detail).collect();
            details.sort();
            details
        };
        let both = Self { live, scanned };
        assert_eq!(details(&both.scanned), details(&both.live), "scan (left) and the guard (right) differ");
        both
    }
}

pub async fn agreed(namespace: &Namespace<'_>, actors: &[&Actor]) -> Agreed {
    Agreed::new(findings(namespace).await, namespace.scan(actors).await.findings)
}

/// Asserts that the namespace has no finding, and that the guard got in nobody's way there.
pub async fn quiet(namespace: &Namespace<'_>) {
    assert_eq!(findings(namespace).await.iter().map(line).collect::<Vec<_>>(), [""; 0]);
    untouched(namespace).await;
}

/// Asserts that no write was rejected or absorbed: of the namespace's accounts, or of Kubernetes' own.
pub async fn untouched(namespace: &Namespace<'_>) {
    let accounts = [&*namespace.name, "kube-system"].map(|name| format!("\"system:serviceaccount:{name}:"));
    let metrics = metrics().await;
    let series = metrics.0.lines().filter(|line| accounts.iter().any(|account| line.contains(account)));
    let acted = series.filter(|line| line.contains("\"rejected\"") || line.contains("\"absorbed\""));
    assert_eq!(acted.filter(|line| !line.ends_with(" 0")).collect::<Vec<_>>(), [""; 0]);
}

/// Asserts that it was the guard that refused a write, and returns what it said.
#[track_caller]
pub fn rejected(outcome: Outcome) -> String {
    match outcome {
        Err(failure) if failure.is_rejection() => failure.message,
        Err(Failure { code, message }) => panic!("expected a rejection, but got {code}: {message}"),
        Ok(_) => panic!("expected a rejection, but the write passed"),
    }
}

pub async fn rejections(actor: &Actor, at_least: u64) {
    eventually("rejections", async || (actor.rejections() >= at_least).then_some(())).await;
}

/// Waits until a workload's controller has made its last write, and the API server's cache has that.
/// A write that races with either is reviewed once for each attempt, which would make counts inexact.
pub async fn settled(actor: &Actor, workload: &Value) -> Value {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let has = |object: &Value, field: &str, wanted: u64| {
        let status = &object["status"];
        status["observedGeneration"] == object["metadata"]["generation"] && count(&status[field]) == wanted
    };
    eventually("the workload to settle", async || {
        let stored = actor.get(workload).await.unwrap();
        has(&stored, "updatedReplicas", count(&stored["spec"]["replicas"])).then_some(())?;
        if stored["kind"] == "Deployment" {
            // Its status changes again for each old ReplicaSet that has yet to scale down.
            let mut sets = actor.list(&objects::workload("ReplicaSet", "any")).await.unwrap();
            sets.retain(|set| set["metadata"]["ownerReferences"][0]["uid"] == stored["metadata"]["uid"]);
            let wanted = |set: &Value| count(&set["spec"]["replicas"]);
            sets.iter().all(|set| has(set, "replicas", wanted(set))).then_some(())?;
            has(&stored, "replicas", sets.iter().map(wanted).sum()).then_some(())?;
        }
        // For what no field announces, such as a condition that is set a moment later.
        tokio::time::sleep(Duration::from_millis(700)).await;
        let now = [actor.get(workload).await.ok()?, actor.get_cached(workload).await.ok()?];
        now.iter().all(|now| resource_version(now) == resource_version(&stored)).then_some(stored)
    })
    .await
}

pub async fn gone(actor: &Actor, object: &Value) {
    eventually("the object to go", async || actor.find(object).await.unwrap().is_none().then_some(())).await;
}

/// The guard's count of recreations on a stored object.
pub fn recreated(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"]["churnguard.dev/recreated"].as_str()
}
