//! A cluster that does not take the mutating configuration.

use serde_json::json;

use super::{lists, mutating, no_ops, wait_for_count};
use crate::harness::*;

#[tokio::test]
async fn the_guard_goes_on_validating_and_doctor_says_what_is_lost() {
    let plane = Plane::start().await;
    let (admin, account) = (plane.admin().await, plane.powerless("default", "guard").await);
    let role = objects::named("rbac.authorization.k8s.io/v1", "ClusterRole", "guard");
    let allow = async |configurations: &str| {
        let rules = json!([
            {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": ["", "apiextensions.k8s.io", "churnguard.dev", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": ["admissionregistration.k8s.io"], "resources": [configurations], "verbs": ["*"]},
        ]);
        admin.apply(&objects::with(&role, json!({"rules": rules}))).await.unwrap();
    };
    allow("validatingwebhookconfigurations").await;
    plane
        .kubectl(&[
            "create",
            "clusterrolebinding",
            "guard",
            "--clusterrole=guard",
            "--serviceaccount=default:guard",
        ])
        .await
        .ok();
    eventually("the guard's rights", async || account.find(&role).await.ok()).await;

    let guard = GuardBuilder::new(&account.kubeconfig).config("").start().await;
    assert_eq!(admin.find(&mutating()).await.unwrap(), None);
    let doctor = eventually("doctor to pass", async || {
        let ran = plane.churnguard(&["doctor"]).await;
        (ran.code == Some(0)).then(|| ran.stdout.split_whitespace().collect::<Vec<_>>().join(" "))
    })
    .await;
    for phrase in
        ["warn mutating", "is forbidden", "not annotated", "absorbs no cosmetic update", "ok reports"]
    {
        assert!(doctor.contains(phrase), "no {phrase:?} in: {doctor}");
    }
    let operator = plane.user("operator").await;
    no_ops(&operator, "settings", 6).await;
    wait_for_count(&admin, &operator, 6).await;

    allow("*").await;
    eventually_eq("the mutating configuration", true, async || lists(&admin, "annotate", "apps/*").await)
        .await;
    eventually("doctor to have no warning", async || {
        let ran = plane.churnguard(&["doctor"]).await;
        (ran.code == Some(0) && !ran.stdout.contains("warn")).then_some(())
    })
    .await;
    guard.stop().await;
}
