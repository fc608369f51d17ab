//! What `audit` and `scan` say that `enforce` would do is what it then does.
//!
//! Each fault runs twice at once, in an audited and an enforced namespace.

use std::time::Duration;

use serde_json::{Value, json};

use super::expect::{self, line, metrics};
use crate::harness::{
    Actor, Namespace, Outcome, Style, faults,
    objects::{self, config_map, named, widget, with},
    step_aside,
};

/// Creates `object`, runs `reconcile` so many times so far apart, and checks all three answers against `expected`.
async fn previews(
    name: &str,
    expected: &str,
    object: &Value,
    (times, period_ms): (u64, u64),
    reconcile: impl AsyncFn(&Actor, u64) -> Outcome,
) {
    let mut stages = Vec::new();
    for mode in ["audit", "enforce"] {
        let namespace = Namespace::shared(&format!("preview-{name}-{mode}"), mode).await;
        let operator = namespace.controller("operator").await;
        operator.create(object).await.unwrap();
        stages.push((namespace, operator));
    }
    let [(audited, watched), (_, enforced)] = &stages[..] else { panic!("there are two modes") };
    if period_ms > 0 {
        step_aside();
    }
    for tick in 1..=times {
        let pause = tokio::time::sleep(Duration::from_millis(period_ms));
        let (passed, maybe, ()) = tokio::join!(reconcile(watched, tick), reconcile(enforced, tick), pause);
        passed.unwrap();
        assert!(maybe.as_ref().err().is_none_or(crate::harness::Failure::is_rejection), "{maybe:?}");
    }

    let metrics = metrics().await;
    let done =
        ["rejected", "absorbed"].into_iter().find(|action| metrics.actions(&enforced.name, action) > 0);
    assert_eq!(done.unwrap_or("allowed"), expected, "what enforce did");
    let both = expect::agreed(audited, &[watched]).await;
    for (source, findings) in [("audit", both.live), ("scan", both.scanned)] {
        let [finding] = &findings[..] else { panic!("expected one finding: {findings:#?}") };
        let reason = finding.rest["underEnforceReason"].as_str().unwrap();
        assert_eq!(finding.rest["underEnforce"], expected, "{source} on {}: {reason}", line(finding));
    }
}

async fn recreating(name: &str, expected: &str, object: &Value) {
    previews(name, expected, object, (6, 0), async |operator, _| faults::recreate(operator, object).await)
        .await;
}

async fn repeating(name: &str, expected: &str, pace: (u64, u64)) {
    let settings = config_map("settings", "same");
    previews(name, expected, &settings, pace, async |operator, _| operator.replace(&settings).await).await;
}

async fn writing(name: &str, expected: &str, subresource: &str, object: impl Fn(u64) -> Value) {
    let write =
        async |operator: &Actor, tick| faults::write(operator, Style::Put, subresource, &object(tick)).await;
    previews(name, expected, &object(0), (16, 0), write).await;
}

#[tokio::test]
async fn a_recreate_loop_is_rejected() {
    recreating("recreate", "rejected", &objects::route("ignition-server")).await;
}

#[tokio::test]
async fn that_of_a_job_is_allowed() {
    recreating("job", "allowed", &objects::job("migrate")).await;
}

#[tokio::test]
async fn that_of_a_role_is_allowed() {
    recreating("role", "allowed", &named("rbac.authorization.k8s.io/v1", "Role", "reader")).await;
}

#[tokio::test]
async fn recreations_with_progress_between_are_allowed() {
    let shared = config_map("shared", "same");
    previews("progress", "allowed", &shared, (6, 0), async |operator, tick| {
        faults::recreate(operator, &shared).await?;
        operator.create(&config_map(&format!("component-{tick}"), "new")).await
    })
    .await;
}

#[tokio::test]
async fn an_object_that_stays_away_for_a_while_is_allowed() {
    let lock = config_map("lock", "held");
    previews("lock", "allowed", &lock, (5, 1), async |operator, _| {
        operator.delete(&lock).await?;
        tokio::time::sleep(Duration::from_secs(6)).await;
        operator.create(&lock).await
    })
    .await;
}

#[tokio::test]
async fn a_hot_no_op_loop_is_rejected() {
    repeating("hot", "rejected", (90, 400)).await;
}

#[tokio::test]
async fn a_slow_one_is_allowed() {
    repeating("slow", "allowed", (33, 1100)).await;
}

#[tokio::test]
async fn a_burst_is_allowed() {
    repeating("burst", "allowed", (35, 0)).await;
}

#[tokio::test]
async fn a_conditions_time_is_absorbed() {
    writing("condition", "absorbed", "status", |tick| faults::ready_at(&widget("kafka"), tick)).await;
}

#[tokio::test]
async fn another_time_in_status_is_allowed() {
    let synced = |tick| with(&widget("kafka"), json!({"status": {"lastSyncTime": faults::time(tick)}}));
    writing("time", "allowed", "status", synced).await;
}

#[tokio::test]
async fn the_order_of_env_is_absorbed() {
    let paused = |tick| with(&faults::shuffled_env("proxy", tick), json!({"spec": {"paused": true}}));
    let shuffle = async |operator: &Actor, tick| {
        // A write that races with the controller manager's is reviewed twice, and logged once.
        tokio::time::sleep(Duration::from_millis(700)).await;
        faults::overwrite(operator, &paused(tick)).await
    };
    previews("env", "absorbed", &paused(0), (8, 1), shuffle).await;
}

#[tokio::test]
async fn a_value_that_goes_back_and_forth_is_allowed() {
    writing("flip", "allowed", "", |tick| config_map("settings", &(tick % 2).to_string())).await;
}
