//! The audit policy that the docs recommend.

use super::{lines, scan};
use crate::harness::objects::{config_map, secret};
use crate::harness::{Plane, faults};

#[tokio::test]
async fn the_sample_policy_proves_churn_and_logs_no_secret() {
    let page = include_str!("../../../docs/scan.md");
    let policy = page.split("```").find(|block| block.contains("kind: Policy")).unwrap();
    let policy = serde_saphyr::from_str(policy.strip_prefix("yaml").unwrap()).unwrap();
    let plane = Plane::builder().audit_policy(policy).start().await;
    let namespace = plane.namespace("shop", "").await;
    let operator = namespace.controller("operator").await;
    for _ in 0..=3 {
        faults::recreate(&operator, &secret("key", "PLANTEDSECRET")).await.unwrap();
    }
    for _ in 0..=5 {
        operator.apply(&config_map("settings", "same")).await.unwrap();
    }

    let expected = ["no_op x5 operator settings", "recreate x3 operator key unproven"];
    assert_eq!(lines(&scan(&namespace, &[&operator]).await), expected);
    let log = std::fs::read_to_string(plane.audit_log()).unwrap();
    assert!(!log.contains("PLANTEDSECRET") && !log.contains("UExBTlRFRFNFQ1JFV"));
}
