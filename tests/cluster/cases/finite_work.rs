//! Work that repeats a useless write on its way, and ends by itself. Under `enforce` none of it is rejected.

use std::time::Duration;

use serde_json::{Value, json};

use super::expect::metrics;
use crate::harness::{
    Actor, Namespace, faults,
    objects::{self, config_map, named, secret, with},
    step_aside,
};

/// Far more than the three recreations that make a loop.
const COMPONENTS: u64 = 8;

async fn enforced(name: &str) -> (Namespace<'static>, Actor) {
    let namespace = Namespace::shared(name, "enforce").await;
    let operator = namespace.controller("operator").await;
    (namespace, operator)
}

/// For each component, re-creates `shared` unchanged and then does `real_work`. Any rejection fails the test.
async fn upgrade(operator: &Actor, shared: &Value, real_work: impl AsyncFn(u64) -> crate::harness::Outcome) {
    operator.create(shared).await.unwrap();
    for component in 0..COMPONENTS {
        faults::recreate(operator, shared).await.unwrap();
        real_work(component).await.unwrap();
    }
    assert_eq!(metrics().await.verdicts(&operator.name, "recreate"), COMPONENTS);
}

fn component(index: u64, version: &str) -> Value {
    config_map(&format!("component-{index}"), version)
}

async fn install_components(actor: &Actor) {
    for index in 0..COMPONENTS {
        actor.create(&component(index, "old")).await.unwrap();
    }
}

#[tokio::test]
async fn a_shared_secret_is_recreated_before_each_component_is_updated() {
    let (_namespace, operator) = enforced("steps-update").await;
    install_components(&operator).await;
    upgrade(&operator, &secret("shared", "same"), async |index| {
        operator.replace(&component(index, "new")).await
    })
    .await;
}

#[tokio::test]
async fn or_created() {
    let (_namespace, operator) = enforced("steps-create").await;
    upgrade(&operator, &secret("shared", "same"), async |index| {
        operator.create(&component(index, "new")).await
    })
    .await;
}

#[tokio::test]
async fn or_removed() {
    let (_namespace, operator) = enforced("steps-delete").await;
    install_components(&operator).await;
    upgrade(&operator, &secret("shared", "same"), async |index| {
        operator.delete(&component(index, "old")).await
    })
    .await;
}

#[tokio::test]
async fn or_scaled() {
    let (_namespace, operator) = enforced("steps-scale").await;
    let set = |index| {
        with(&objects::workload("ReplicaSet", &format!("set-{index}")), json!({"spec": {"replicas": 1}}))
    };
    for index in 0..COMPONENTS {
        operator.create(&set(index)).await.unwrap();
    }
    let scale_down =
        async |index| operator.patch(&set(index), "scale", json!({"spec": {"replicas": 0}})).await;
    upgrade(&operator, &secret("shared", "same"), scale_down).await;
}

#[tokio::test]
async fn or_given_a_job_with_a_generated_name() {
    let (_namespace, operator) = enforced("steps-job").await;
    let migrate = async |index: u64| {
        let job = objects::with_container(&objects::job("any"), json!({"args": [index.to_string()]}));
        operator.create(&with(&job, json!({"metadata": {"name": null, "generateName": "migrate-"}}))).await
    };
    upgrade(&operator, &secret("shared", "same"), migrate).await;
}

#[tokio::test]
async fn the_secret_is_in_the_operators_own_namespace_and_the_components_elsewhere() {
    let (_home, operator) = enforced("steps-home").await;
    let tenant = Namespace::shared("steps-tenant", "").await;
    let there = operator.clone().within(&tenant.name);
    install_components(&there).await;
    upgrade(&operator, &secret("shared", "same"), async |index| {
        there.replace(&component(index, "new")).await
    })
    .await;
}

#[tokio::test]
async fn the_shared_object_is_cluster_scoped() {
    let namespace = Namespace::shared("steps-cluster", "").await;
    let operator = namespace.controller("enforced-by-rule").await;
    let class = with(&named("scheduling.k8s.io/v1", "PriorityClass", "steps"), json!({"value": 10}));
    install_components(&operator).await;
    upgrade(&operator, &class, async |index| operator.replace(&component(index, "new")).await).await;
}

#[tokio::test]
async fn one_component_is_raised_a_version_at_a_time() {
    let (_namespace, operator) = enforced("steps-versions").await;
    operator.create(&component(0, "first")).await.unwrap();
    let raise = async |version: u64| operator.replace(&component(0, &version.to_string())).await;
    upgrade(&operator, &secret("shared", "same"), raise).await;
}

#[tokio::test]
async fn each_of_three_hundred_instances_applies_a_shared_config_map_and_then_its_own_change() {
    let (_namespace, operator) = enforced("instances").await;
    let shared = config_map("shared", "same");
    operator.apply(&shared).await.unwrap();
    for instance in 0..300 {
        operator.apply(&component(instance, "old")).await.unwrap();
    }
    step_aside();
    // At this pace the no-ops go on for longer than the 30 s that would make them a loop.
    let mut pace = tokio::time::interval(Duration::from_millis(120));
    for instance in 0..300 {
        pace.tick().await;
        operator.apply(&shared).await.unwrap();
        operator.apply(&component(instance, "new")).await.unwrap();
    }
    assert_eq!(metrics().await.verdicts(&operator.name, "no_op"), 300);
}

#[tokio::test]
async fn a_burst_of_no_ops_ends_and_a_secret_is_copied() {
    let (_namespace, operator) = enforced("burst").await;
    let source = operator.create(&objects::widget("source")).await.unwrap();
    // One for each new namespace, as the ClusterSecret operator does.
    for _ in 0..35 {
        operator.patch(&source, "", json!({"spec": source["spec"]})).await.unwrap();
    }
    operator.create(&secret("copy", "value")).await.unwrap();
    assert_eq!(metrics().await.verdicts(&operator.name, "no_op"), 35);
}
