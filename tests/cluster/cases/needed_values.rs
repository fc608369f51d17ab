//! Writes that look cosmetic, with a value that somebody needs. Under `enforce` each is stored.

use serde_json::{Value, json};

use crate::harness::{
    Namespace, Style,
    faults::{self, time},
    objects::{self, widget, with, with_container},
};

/// Writes `object` for each tick, more often than starts absorbing, and checks that `pointer` is stored as sent.
async fn each_is_stored(name: &str, subresource: &str, pointer: &str, object: impl Fn(u64) -> Value) {
    let namespace = Namespace::shared(name, "enforce").await;
    let operator = namespace.controller("operator").await;
    operator.create(&object(0)).await.unwrap();
    for tick in 1..=15 {
        let sent = object(tick);
        faults::write(&operator, Style::Put, subresource, &sent).await.unwrap();
        let stored = operator.get(&sent).await.unwrap();
        assert_eq!(stored.pointer(pointer), Some(sent.pointer(pointer).unwrap()), "write {tick}");
    }
}

#[tokio::test]
async fn the_time_of_the_last_backup() {
    let backup = |tick| with(&widget("backup"), json!({"status": {"lastBackupTime": time(tick)}}));
    each_is_stored("last-backup", "status", "/status", backup).await;
}

#[tokio::test]
async fn that_time_when_a_conditions_time_moves_with_it() {
    let backup = |tick| {
        with(&faults::ready_at(&widget("backup"), tick), json!({"status": {"lastBackupTime": time(tick)}}))
    };
    each_is_stored("last-backup-and-condition", "status", "/status", backup).await;
}

#[tokio::test]
async fn a_time_in_a_list_that_is_not_of_conditions() {
    let history = |tick| json!({"status": {"history": [{"type": "Full", "completedAt": time(tick)}]}});
    each_is_stored("history", "status", "/status", |tick| with(&widget("backup"), history(tick))).await;
}

#[tokio::test]
async fn the_time_of_a_condition_whose_reason_has_changed() {
    let retrying = |tick| {
        let mut object = faults::ready_at(&widget("backup"), tick);
        if tick == 15 {
            object["status"]["conditions"][0]["reason"] = json!("Restored");
        }
        object
    };
    let namespace = Namespace::shared("new-reason", "enforce").await;
    let operator = namespace.controller("operator").await;
    operator.create(&retrying(0)).await.unwrap();
    for tick in 0..=15 {
        faults::write(&operator, Style::Put, "status", &retrying(tick)).await.unwrap();
    }
    assert_eq!(operator.get(&retrying(0)).await.unwrap()["status"], retrying(15)["status"]);
}

#[tokio::test]
async fn the_order_of_ports_in_a_custom_resource() {
    // KServe routes to the first.
    let model = |tick| {
        let ports =
            faults::shuffled([8080, 8081, 8082, 8083], tick).map(|port| json!({"containerPort": port}));
        with_container(&objects::deployment_config("model"), json!({"ports": ports}))
    };
    each_is_stored("first-port", "", "/spec/template/spec/containers/0/ports", model).await;
}

#[tokio::test]
async fn the_order_of_env_in_a_custom_resource() {
    let proxy = |tick| with(&widget("proxy"), json!({"spec": faults::shuffled_env("proxy", tick)["spec"]}));
    each_is_stored("custom-env", "", "/spec/template/spec/containers/0/env", proxy).await;
}
