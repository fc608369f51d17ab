//! Installing, living quietly with little power, and leaving no trace.

use std::{fs, time::Duration};

use serde_json::{Value, json};

use crate::{harness::*, node::*};

const GUARD: &str = "system:serviceaccount:churnguard-system:churnguard";

#[tokio::test]
async fn with_helm() {
    let node = Node::empty().await;
    node.install("").await;
    node.expect_to_catch_a_loop("helm").await;
    assert_eq!(node.pods().await.len(), 2);
    a_review_without_the_token_changes_nothing(&node).await;
    it_cannot_read_secrets_or_workloads().await;
    node.uninstall().await;
}

#[tokio::test]
async fn with_kubectl() {
    let node = Node::empty().await;
    // Its namespace enforces the `restricted` pod security level.
    kubectl("apply -f manifests/install.yaml").await;
    node.await_rollout().await;
    it_is_quiet_and_leaves_an_edit_of_its_selector_alone(&node).await;
    node.expect_to_catch_a_loop("kubectl").await;

    // What GitOps would see: no drift.
    kubectl("diff -k manifests").await;
    kubectl("delete -f manifests/install.yaml --timeout 3m").await;
    node.expect_no_trace().await;
}

async fn it_is_quiet_and_leaves_an_edit_of_its_selector_alone(node: &Node) {
    let start = node.read("audit.log").len();
    let term = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let patch =
        json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": term}]);
    let edit = format!("--type json --field-manager platform -p {patch}");
    kubectl(&format!("patch {CONFIGURATIONS} churnguard {edit}")).await;
    let edited = get(&format!("{CONFIGURATIONS} churnguard")).await;
    tokio::time::sleep(Duration::from_secs(12)).await;

    let log = node.read("audit.log");
    let events = log[start..].lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let (renewals, others): (Vec<_>, Vec<_>) = events
        .filter(|event| event["user"]["username"] == GUARD)
        .filter(|event| !matches!(event["verb"].as_str(), Some("get" | "list" | "watch")))
        .map(|event| event["requestURI"].as_str().unwrap().to_owned())
        .filter(|uri| !uri.contains("dryRun=All"))
        .partition(|uri| uri.contains("/leases/churnguard"));
    assert!(!renewals.is_empty(), "the log should show the guard");
    assert_eq!(others, Vec::<String>::new());
    assert_eq!(get(&format!("{CONFIGURATIONS} churnguard")).await, edited);
}

async fn a_review_without_the_token_changes_nothing(node: &Node) {
    let pod = node.active_pod().await;
    let object =
        objects::with(&objects::config_map("forged", "value"), json!({"metadata": {"namespace": "helm"}}));
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "UPDATE", "name": "forged", "namespace": "helm", "userInfo": {"username": "forger"},
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "resource": {"group": "", "version": "v1", "resource": "configmaps"},
        "object": object, "oldObject": object,
    }});
    let body = scratch("forged").join("review.json");
    fs::write(&body, review.to_string()).unwrap();
    let send = async |path: &str| {
        let url = format!("https://{}:8443{path}", pod["status"]["podIP"].as_str().unwrap());
        let options = "--http1.1 --silent --insecure --output /dev/null --write-out %{http_code}";
        attempt(&format!("curl {options} --json @{} {url}", body.display())).await.ok()
    };
    let guess = format!("/validate/{}", "0".repeat(32));
    for path in ["/validate", "/mutate", "/validate/", &guess] {
        assert_eq!(send(path).await, "404", "{path}");
    }
    assert_eq!(node.metrics(&pod).await.requests("forger", &[]), 0);

    // The token is all that those lacked.
    let registered = get("validatingwebhookconfiguration churnguard").await;
    let path = registered["webhooks"][0]["clientConfig"]["service"]["path"].as_str();
    assert_eq!(send(path.unwrap()).await, "200");
    assert_eq!(node.metrics(&pod).await.requests("forger", &[]), 1);
}

async fn it_cannot_read_secrets_or_workloads() {
    for (what, answer) in [
        ("get secrets/churnguard -n churnguard-system", "yes"),
        ("get secrets/another -n churnguard-system", "no"),
        ("get secrets/churnguard -n default", "no"),
        ("list secrets -n default", "no"),
        ("list configmaps -n default", "no"),
        ("list pods -n default", "no"),
        ("get deployments -n default", "no"),
        ("patch mutatingwebhookconfigurations/another", "no"),
    ] {
        let asked = attempt(&format!("kubectl auth can-i --as {GUARD} {what}")).await;
        assert_eq!(asked.stdout.trim(), answer, "{what}");
    }
}
