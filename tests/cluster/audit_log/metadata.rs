//! Logs as OpenShift's profiles write them, with no guard installed.

use serde_json::json;

use super::{lines, scan};
use crate::harness::objects::{config_map, resource_version, secret, widget, with};
use crate::harness::{Plane, eventually, faults};

#[tokio::test]
async fn no_op_puts_are_proven_and_loops_and_hot_objects_are_marked_unproven() {
    let plane = Plane::builder().audit("Metadata").start().await;
    let namespace = plane.namespace("shop", "").await;
    let operator = namespace.controller("operator").await;
    operator.create(&config_map("steady", "")).await.unwrap();
    let swept = with(&config_map("swept", ""), json!({"metadata": {"labels": {"old": "yes"}}}));
    for _ in 0..=4 {
        faults::recreate(&operator, &config_map("looping", "")).await.unwrap();
        operator.delete_all(&swept, "old=yes").await.unwrap();
        operator.create(&swept).await.unwrap();
    }
    operator.create(&secret("salted", "")).await.unwrap();
    for salt in 0..105 {
        operator.replace(&secret("salted", &salt.to_string())).await.unwrap();
    }

    // Of the PUTs that name one version, all but the last are proven to have changed nothing.
    let mut stored = operator.create(&config_map("same", "0")).await.unwrap();
    for value in 1..=3 {
        for _ in 0..4 {
            operator.replace(&stored).await.unwrap();
        }
        stored = operator.replace(&with(&stored, config_map("same", &value.to_string()))).await.unwrap();
    }

    let expected = [
        "hot x105 operator salted unproven",
        "no_op x12 operator same",
        "recreate x8 operator looping,swept unproven",
    ];
    assert_eq!(lines(&scan(&namespace, &[&operator]).await), expected);
}

/// An apply with `labels: {}` is stored again whenever the time in `managedFields` would move.
#[tokio::test]
async fn without_managed_fields_a_stored_write_that_changes_nothing_else_is_cosmetic() {
    let rule = json!({"level": "RequestResponse", "verbs": ["create", "update", "patch", "delete"]});
    let policy = json!({"omitManagedFields": true, "omitStages": ["RequestReceived"], "rules": [rule]});
    let plane = Plane::builder().audit_policy(policy).start().await;
    plane.install_custom_kinds().await;
    let namespace = plane.namespace("shop", "").await;
    let operator = namespace.controller("operator").await;
    let wanted = with(&widget("applied"), json!({"metadata": {"labels": {}}}));
    let mut stored = operator.apply(&wanted).await.unwrap();
    for _ in 0..6 {
        stored = eventually("an apply to be stored", async || {
            let applied = operator.apply(&wanted).await.unwrap();
            (resource_version(&applied) != resource_version(&stored)).then_some(applied)
        })
        .await;
    }

    let mut findings = scan(&namespace, &[&operator]).await;
    // The applies in between were dropped.
    findings.retain(|finding| finding.kind != "no_op");
    assert_eq!(lines(&findings), ["cosmetic x6 operator applied"]);
    assert_eq!(findings[0].rest["cause"], "managed_fields");
}
