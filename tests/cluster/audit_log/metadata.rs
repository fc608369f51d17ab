//! The level at which OpenShift logs by default, with no guard installed.

use serde_json::json;

use super::{lines, scan};
use crate::harness::objects::{config_map, secret, with};
use crate::harness::{Plane, faults};

#[tokio::test]
async fn loops_and_hot_objects_are_found_and_marked_unproven() {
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

    let expected = ["hot x105 operator salted unproven", "recreate x8 operator looping,swept unproven"];
    assert_eq!(lines(&scan(&namespace, &[&operator]).await), expected);
}
