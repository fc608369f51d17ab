//! Storms of writes that fail, which admission cannot tell from ones that succeed.

use serde_json::json;

use super::{lines, scan};
use crate::harness::{Namespace, objects::config_map};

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
