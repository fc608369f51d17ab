//! What the guard was shown and lost: no `check` passes over it, and every view says so.

use churnguard_harness::webhook::{Client, Endpoint, Fill, Template, padded_no_op, review};
use serde_json::json;

use super::{assert_says, running_check::Check};
use crate::harness::*;

/// On a plane of its own, since each of these would fail the checks of other tests.
#[tokio::test]
async fn no_check_passes_over_a_loss() {
    let plane = Plane::start().await;
    let guard = plane.guard().config("").start().await;
    guard.extend_timeouts().await;
    let ns = plane.namespace("shop", "").await;
    let operator = ns.controller("operator").await;

    an_edited_report_is_written_again(&plane, &guard, &operator).await;
    a_deleted_report_is_cleared(&plane, &guard, &operator).await;
    shed_reviews_fail_a_check(&plane, &guard).await;
    a_full_memory_is_told_everywhere(&plane, &guard).await;
}

#[tokio::test]
async fn a_guard_that_is_short_of_rights_hides_nothing_and_brings_back_no_report() {
    let plane = Plane::start().await;
    let (admin, account) = (plane.admin().await, plane.powerless("default", "guard").await);
    let role = objects::named("rbac.authorization.k8s.io/v1", "ClusterRole", "guard");
    // It may not list APIServices. Nor may it watch its reports, so its next write overtakes the news of a deletion.
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "create", "patch", "delete"]},
        {"apiGroups": ["", "apiextensions.k8s.io", "admissionregistration.k8s.io", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["churnguard.dev"], "resources": ["*"], "verbs": ["list"]},
    ]);
    admin.apply(&objects::with(&role, json!({"rules": rules}))).await.unwrap();
    let bind = "create clusterrolebinding guard --clusterrole=guard --serviceaccount=default:guard";
    plane.kubectl(&bind.split(' ').collect::<Vec<_>>()).await.ok();
    eventually("the guard's rights", async || account.find(&role).await.ok()).await;
    let guard = GuardBuilder::new(&account.kubeconfig).start().await;
    guard.extend_timeouts().await;

    let (all, no_ops) = tokio::join!(
        plane.churnguard(&["check", "--for=1s"]),
        plane.churnguard(&["check", "--for=1s", "--kind=no_op"])
    );
    assert_says(&all, 2, &["cannot list apiservices"]);
    assert_says(&no_ops, 0, &["No churn found"]);

    let operator = plane.user("operator").await.within("default");
    let settings = objects::config_map("settings", "blue");
    for _ in 0..8 {
        operator.apply(&settings).await.unwrap();
    }
    assert_eq!(guard.current_report().await.of("operator").len(), 1);
    plane.kubectl(&["delete", "churnreports", "--all"]).await.ok();
    operator.apply(&settings).await.unwrap();
    assert!(guard.current_report().await.of("operator").is_empty());
}

async fn an_edited_report_is_written_again(plane: &Plane, guard: &Guard, operator: &Actor) {
    faults::update_deployment(operator, 6).await;
    let found = guard.current_report().await.of(&operator.name);
    let name = churnguard::cluster::ChurnReport::name_for(&operator.name);
    let patch = async |patch: serde_json::Value| {
        plane.kubectl(&["patch", "churnreport", &name, "--type=merge", "-p", &patch.to_string()]).await.ok()
    };

    let check = Check::start(plane, &[]).await;
    patch(json!({"metadata": {"annotations": {"ticket": "OPS-1"}}})).await;
    assert_says(&check.finish().await.0, 0, &["No churn found"]);

    let check = Check::start(plane, &[]).await;
    patch(json!({"findings": null, "summary": null})).await;
    let (ran, junit) = check.finish().await;
    assert_says(&ran, 2, &["edited or deleted a ChurnReport"]);
    assert!(junit.contains(r#"errors="1""#), "{junit}");
    assert_eq!(guard.current_report().await.of(&operator.name)[0].count, found[0].count);
}

async fn a_deleted_report_is_cleared(plane: &Plane, guard: &Guard, operator: &Actor) {
    let check = Check::start(plane, &[]).await;
    plane.kubectl(&["delete", "churnreports", "--all"]).await.ok();
    assert_says(&check.finish().await.0, 2, &["edited or deleted a ChurnReport"]);
    assert!(guard.current_report().await.findings.is_empty());
    assert_says(
        &plane.churnguard(&["check", "--controller", &operator.name, "--", "true"]).await,
        0,
        &["No churn found"],
    );
}

/// The guard's webhook and its path, so as to send reviews faster than an API server would.
async fn webhook_of(plane: &Plane, guard: &Guard) -> (Endpoint, String) {
    let url = "-o=jsonpath={.webhooks[0].clientConfig.url}";
    let url = plane.kubectl(&["get", "validatingwebhookconfiguration/churnguard", url]).await.ok();
    let (address, path) = url.strip_prefix("https://").unwrap().split_once('/').unwrap();
    let certificate = std::fs::read(guard.dir.join("certs/tls.crt")).unwrap();
    (Endpoint::new(address.parse().unwrap(), &certificate), format!("/{path}"))
}

async fn shed_reviews_fail_a_check(plane: &Plane, guard: &Guard) {
    let (endpoint, path) = webhook_of(plane, guard).await;
    let (all, elsewhere) = (["--severity=high"], ["--resource=secrets"]);
    let (all, elsewhere) = tokio::join!(Check::start(plane, &all), Check::start(plane, &elsewhere));
    // Holding back each last byte keeps them all in flight at once.
    let body = padded_no_op(3_000_000);
    let (most, rest) = body.split_at(body.len() - 1);
    let mut clients: Vec<_> = (0..10).map(|_| endpoint.connect()).collect();
    for client in &mut clients {
        client.send(Client::head(&path, body.len())).and_then(|()| client.send(most)).unwrap();
    }
    for client in &mut clients {
        let _ = client.send(rest);
        assert_eq!(client.answer().unwrap().response()["allowed"], true);
    }
    assert!(guard.metrics().await.sum("churnguard_unexamined_total", &[]) > 0.0);

    let (all, elsewhere) = tokio::join!(all.finish(), elsewhere.finish());
    assert_says(&all.0, 2, &["writes of deployments.apps", "were allowed unexamined"]);
    assert_says(&elsewhere.0, 0, &["No churn found"]);
    assert_says(&plane.churnguard(&["doctor"]).await, 0, &["warn losses", "were allowed unexamined"]);
}

async fn a_full_memory_is_told_everywhere(plane: &Plane, guard: &Guard) {
    let (endpoint, path) = webhook_of(plane, guard).await;
    guard.reconfigure("memoryMiB: 1");
    let check = Check::start(plane, &["-n=shop"]).await;
    let (mut client, template, mut keys) = (endpoint.connect(), Template::config_map(0), 0..);
    eventually("the memory to fill", async || {
        for key in keys.by_ref().take(250) {
            let fill = Some(Fill { key, uid: key, ..Fill::default() });
            for _ in 0..2 {
                client.post(&path, review(&template, "resync", fill, fill)).response();
            }
        }
        (guard.metrics().await.sum("churnguard_memory_dropped_total", &[]) > 0.0).then_some(())
    })
    .await;

    let full = ["The memory was full", "Raise memoryMiB"];
    assert_says(&check.finish().await.0, 2, &full);
    assert_says(&plane.churnguard(&["doctor"]).await, 1, &full);
    assert_says(&plane.churnguard(&["top"]).await, 0, &full);
    for format in ["text", "json", "markdown", "html", "junit"] {
        assert_says(&plane.churnguard(&["report", "-o", format]).await, 0, &full);
    }
}
