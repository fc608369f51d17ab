//! Writes that are stored but carry no news: what the guard says of them, and those it must let through.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::expect::{self, metrics, only_finding};
use crate::harness::{
    Controller, Namespace, Style, faults,
    objects::{self, widget, with},
    step_aside,
};

#[tokio::test]
async fn a_status_write_that_only_moves_a_transition_time_and_so_starts_the_next() {
    let namespace = Namespace::shared("transition-time", "").await;
    let operator = namespace.controller("operator").await;
    operator.create(&widget("kafka")).await.unwrap();
    let controller =
        Controller::new(&operator).watching(&widget("kafka")).times(21).run(async |operator, tick| {
            faults::write(&operator, Style::Put, "status", &faults::ready_at(&widget("kafka"), tick))
                .await
                .map(drop)
        });
    controller.reach(21).await;

    assert_eq!(metrics().await.verdicts(&operator.name, "cosmetic"), 20);
    let expected = "cosmetic x20 by operator on widgets.example.test/status kafka at status.conditions[type=Ready].lastTransitionTime";
    assert_eq!(only_finding(&namespace, expected).await.rest["cause"], "timestamp");
    expect::untouched(&namespace).await;
}

fn heartbeat(tick: u64) -> Value {
    let available = json!({"type": "Available", "status": "True", "lastHeartbeatTime": faults::time(tick)});
    with(&widget("noobaa"), json!({"status": {"conditions": [available]}}))
}

#[tokio::test]
async fn a_deliberate_heartbeat_is_of_low_severity_and_stays_fresh() {
    let namespace = Namespace::shared("heartbeat", "enforce").await;
    let operator = namespace.controller("operator").await;
    operator.create(&widget("noobaa")).await.unwrap();

    step_aside();
    let mut last_stored = Instant::now();
    let mut absorbed = 0;
    for tick in 0..=50 {
        let sent = Instant::now();
        let answer = faults::write(&operator, Style::Put, "status", &heartbeat(tick)).await.unwrap();
        if answer["status"] == heartbeat(tick)["status"] {
            last_stored = Instant::now();
        } else {
            absorbed += 1;
            // From an answer to a later request, so that a slow machine can only shorten it.
            let stale = sent - last_stored;
            assert!(
                stale <= Duration::from_secs(10),
                "a beat was absorbed with the stored one {stale:?} old"
            );
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }

    assert!(absorbed > 0);
    let metrics = metrics().await;
    assert_eq!(metrics.verdicts(&operator.name, "cosmetic"), 50);
    assert_eq!(metrics.actions(&operator.name, "absorbed"), absorbed);
    let expected = "cosmetic x50 by operator on widgets.example.test/status noobaa at status.conditions[type=Available].lastHeartbeatTime";
    assert_eq!(only_finding(&namespace, expected).await.rest["severity"], "low");
}

#[tokio::test]
async fn a_rule_silences_a_heartbeat() {
    let namespace = Namespace::shared("heartbeat-silenced", "enforce").await;
    let operator = namespace.controller("silenced-by-rule").await;
    operator.create(&widget("noobaa")).await.unwrap();
    for tick in 0..20 {
        let answer = faults::write(&operator, Style::Put, "status", &heartbeat(tick)).await.unwrap();
        assert_eq!(answer["status"], heartbeat(tick)["status"]);
    }
    expect::quiet(&namespace).await;
}

#[tokio::test]
async fn env_out_of_a_map_restarts_the_pods_each_time() {
    let namespace = Namespace::shared("env-order", "").await;
    let operator = namespace.controller("operator").await;
    operator.create(&faults::shuffled_env("proxy", 0)).await.unwrap();
    for tick in 1..=6 {
        expect::settled(&operator, &objects::deployment("proxy")).await;
        faults::overwrite(&operator, &faults::shuffled_env("proxy", tick)).await.unwrap();
    }

    assert_eq!(metrics().await.verdicts(&operator.name, "cosmetic"), 6);
    let expected =
        "cosmetic x6 by operator on deployments.apps proxy at spec.template.spec.containers[name=app].env";
    let finding = only_finding(&namespace, expected).await;
    assert_eq!((&finding.rest["cause"], &finding.rest["severity"]), (&json!("order"), &json!("high")));
    assert!(finding.advice.to_lowercase().contains("sort"), "{}", finding.advice);
    assert_eq!(operator.list(&objects::workload("ReplicaSet", "any")).await.unwrap().len(), 7);
}

#[tokio::test]
async fn a_list_that_goes_between_empty_and_absent_is_never_absorbed() {
    let namespace = Namespace::shared("empty-list", "enforce").await;
    let operator = namespace.controller("operator").await;
    operator.create(&widget("backup")).await.unwrap();
    for paths in [json!([]), Value::Null].iter().cycle().take(14) {
        let answer = faults::overwrite(&operator, &with_paths(paths)).await.unwrap();
        assert_eq!(&answer["spec"]["paths"], paths);
    }

    assert_eq!(metrics().await.verdicts(&operator.name, "cosmetic"), 14);
    let finding =
        only_finding(&namespace, "cosmetic x14 by operator on widgets.example.test backup at spec.paths")
            .await;
    assert_eq!(finding.rest["cause"], "spelling");
}

fn with_paths(paths: &Value) -> Value {
    let mut backup = widget("backup");
    backup["spec"]["paths"] = paths.clone();
    backup
}
