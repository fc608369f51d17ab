//! The latency that admission adds to a no-op UPDATE, a CREATE and a DELETE through a real API server.
//!
//! Four namespaces get the same write in turn: one with no admission, and one each with the floor,
//! the guard as it registers itself, and a ValidatingAdmissionPolicy.

use std::{fs, time::Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use churnguard_harness::{
    Actor, Plane, eventually,
    table::{self, Target, micros, percentile},
    webhook::{Fill, Server, Template},
};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::floor;

const NAMESPACES: [&str; 4] = ["bare", "floor", "guard", "policy"];
const OBJECTS: u64 = 25;
const ROUNDS: u64 = 80;

pub async fn run() {
    let plane = Plane::start().await;
    let mut writes = vec![];
    for namespace in NAMESPACES {
        let admin = plane.namespace(namespace, "").await.admin;
        let template = Template::deployment(8_600);
        for key in 0..OBJECTS {
            let fill = Fill { key, ..Fill::default() };
            let mut object: Value = serde_json::from_str(&template.fill(fill)).unwrap();
            object["metadata"] = json!({"name": fill.name()});
            let stored = admin.create(&object).await.unwrap();
            let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{}", fill.name());
            writes.push((key, "PUT", path, stored.to_string()));
        }
    }
    writes.sort();

    let operator = plane.service_account("bare", "operator").await;
    let config = "watch: {excludeNamespaces: [bare, floor, policy]}";
    let guard = plane.guard().config(config).start().await;
    let floor = floor::start().await;
    for object in baselines(&floor) {
        plane.admin().await.create(&object).await.unwrap();
    }
    let called = ["admission_webhook_request_total{code=\"200\",name=\"floor", "policy=\"no-op\""];
    eventually("both baselines to be in force", async || {
        round(&operator, &writes).await;
        let metrics = operator.get_text("/metrics").await.unwrap();
        called.iter().all(|part| metrics.contains(part)).then_some(())
    })
    .await;

    let before = guard.metrics().await.verdicts(&operator.name, "no_op");
    report("no-op UPDATE", &measure(&operator, |_| writes.clone()).await);
    let reviewed = guard.metrics().await.verdicts(&operator.name, "no_op") - before;
    assert_eq!(reviewed, OBJECTS * ROUNDS);

    // ConfigMaps, because no controller would answer them.
    let template = Template::config_map(17_000);
    for (method, what) in [("POST", "CREATE"), ("DELETE", "DELETE")] {
        let write = |key: u64, namespace: &str| {
            let (fill, path) =
                (Fill { key, ..Fill::default() }, format!("/api/v1/namespaces/{namespace}/configmaps"));
            let mut object: Value = serde_json::from_str(&template.fill(fill)).unwrap();
            object["metadata"] = json!({"name": fill.name()});
            if method == "POST" {
                (key, method, path, object.to_string())
            } else {
                (key, method, format!("{path}/{}", fill.name()), String::new())
            }
        };
        let writes =
            |round| (round * 5..round * 5 + 5).flat_map(|key| NAMESPACES.map(|it| write(key, it))).collect();
        report(what, &measure(&operator, writes).await);
    }
}

/// An object's number, and a request's method, path and body.
type Write = (u64, &'static str, String, String);

/// The median latency in each namespace.
async fn measure(operator: &Actor, writes: impl Fn(u64) -> Vec<Write>) -> [f64; 4] {
    let mut latencies = NAMESPACES.map(|_| vec![]);
    for number in 0..ROUNDS {
        for (index, latency) in round(operator, &writes(number)).await.into_iter().enumerate() {
            latencies[index % NAMESPACES.len()].push(latency);
        }
    }
    latencies.map(|mut all| percentile(&mut all, 50))
}

fn report(write: &str, &[bare, floor, guard, policy]: &[f64; 4]) {
    table::heading(&format!("Median latency added to a {write} of {bare:.0} µs"), "baseline");
    for (what, baseline, most) in [("beside the floor", floor, 1.15), ("beside the policy", policy, 0.65)] {
        let target = if write.ends_with("UPDATE") { Target::TimesBaseline(most) } else { Target::None };
        table::row(what, "µs", guard - bare, Some(baseline - bare), target);
    }
}

/// Sends each write once, and gives its latency in microseconds.
async fn round(operator: &Actor, writes: &[Write]) -> Vec<f64> {
    let client = operator.client();
    let mut latencies = vec![];
    for (_, method, path, object) in writes {
        let request =
            hyper::Request::builder().method(*method).uri(path).header("content-type", "application/json");
        let request = request.body(object.clone().into_bytes().into()).unwrap();
        let start = Instant::now();
        let response = client.send(request).await.unwrap();
        assert!(response.status().is_success());
        response.collect().await.unwrap();
        latencies.push(micros(start.elapsed()));
    }
    latencies
}

fn baselines(floor: &Server) -> [Value; 3] {
    let version = "admissionregistration.k8s.io/v1";
    let only = |namespace| json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let rules = json!([{
        "operations": ["CREATE", "UPDATE", "DELETE"], "apiGroups": ["", "apps"], "apiVersions": ["*"],
        "resources": ["configmaps", "deployments"],
    }]);
    let certificate = fs::read(floor.dir.join("certs/tls.crt")).unwrap();
    [
        json!({
            "apiVersion": version, "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "floor"},
            "webhooks": [{
                "name": "floor.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "rules": rules, "namespaceSelector": only("floor"),
                "clientConfig": {
                    "url": format!("https://{}/validate", floor.endpoint.address),
                    "caBundle": BASE64_STANDARD.encode(certificate),
                },
            }],
        }),
        json!({
            "apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "no-op"},
            "spec": {
                "matchConstraints": {"resourceRules": rules, "namespaceSelector": only("policy")},
                "validations": [{"expression": "object != oldObject"}],
            },
        }),
        json!({
            "apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "no-op"},
            "spec": {"policyName": "no-op", "validationActions": ["Audit"]},
        }),
    ]
}
