//! Storms of writes that fail, which admission cannot tell from ones that succeed.

use serde_json::json;

use super::{lines, scan};
use crate::harness::{
    Namespace, eventually,
    objects::{config_map, named, secret, with},
};

#[tokio::test]
async fn storms_of_conflict_already_exists_and_not_found() {
    let namespace = Namespace::shared("scan-failing", "").await;
    let operator = namespace.controller("operator").await;
    let stale = operator.create(&config_map("stale", "1")).await.unwrap();
    operator.replace(&config_map("stale", "2")).await.unwrap();
    operator.create(&config_map("there", "")).await.unwrap();
    for _ in 0..25 {
        operator.replace(&stale).await.unwrap_err();
        operator.create(&config_map("there", "")).await.unwrap_err();
        operator.delete(&config_map("gone", "")).await.unwrap_err();
    }
    // Every controller loses a race now and then.
    for _ in 0..3 {
        operator.delete(&config_map("rare", "")).await.unwrap_err();
    }

    let mut findings = scan(&namespace, &[&operator]).await;
    let expected = ["gone", "stale", "there"].map(|name| format!("failing x25 operator {name}"));
    assert_eq!(lines(&findings), expected);
    findings.sort_by(|a, b| a.objects.cmp(&b.objects));
    let causes: Vec<_> = findings.iter().map(|it| &it.rest["cause"]).collect();
    assert_eq!(json!(causes), json!(["not_found", "conflict", "already_exists"]));
}

#[tokio::test]
async fn storms_of_invalid_forbidden_and_denied_writes() {
    let namespace = Namespace::shared("scan-refused", "").await;
    let operator = namespace.controller("operator").await;
    let fixed = |value| with(&config_map("fixed", value), json!({"immutable": true}));
    operator.create(&fixed("1")).await.unwrap();
    let quota =
        with(&named("v1", "ResourceQuota", "none"), json!({"spec": {"hard": {"count/secrets": "0"}}}));
    namespace.admin.create(&quota).await.unwrap();
    eventually("the quota to be counted", async || {
        namespace.admin.get(&quota).await.unwrap().pointer("/status/used/count~1secrets").cloned()
    })
    .await;
    let nobody = namespace.plane.powerless(&namespace.name, "nobody").await;
    for _ in 0..25 {
        assert_eq!(operator.replace(&fixed("2")).await.unwrap_err().code, 422);
        assert_eq!(nobody.create(&config_map("any", "")).await.unwrap_err().code, 403);
        assert!(operator.create(&secret("extra", "")).await.unwrap_err().message.contains("quota"));
    }

    let mut findings = scan(&namespace, &[&operator, &nobody]).await;
    let expected = ["failing x25 nobody *", "failing x25 operator extra", "failing x25 operator fixed"];
    assert_eq!(lines(&findings), expected);
    findings.sort_by(|a, b| a.objects.cmp(&b.objects));
    let causes: Vec<_> = findings.iter().map(|it| &it.rest["cause"]).collect();
    assert_eq!(json!(causes), json!(["forbidden", "refused", "invalid"]));
}
