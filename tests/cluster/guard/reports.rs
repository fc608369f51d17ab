//! ChurnReports from first write to expiry, and how little the guard writes to keep them.

use std::time::Duration;

use churnguard::cluster::{CRD_NAME, ChurnReport};
use jiff::Timestamp;
use serde_json::Value;

use super::{no_ops, observe, stored_findings, wait_for_count};
use crate::harness::*;

#[tokio::test]
async fn reports_are_kept_with_few_writes() {
    let plane = Plane::builder().audit("Metadata").start().await;
    let admin = plane.admin().await;
    let account = plane.service_account("default", "guard").await;
    let operator = plane.service_account("default", "operator").await;
    let start = async || {
        let guard = GuardBuilder::new(&account.kubeconfig).config("").start().await;
        guard.extend_timeouts().await;
        guard
    };

    let guard = start().await;
    no_ops(&operator, "settings", 6).await;
    wait_for_count(&admin, &operator, 6).await;
    kubectl_shows_a_table_and_descriptions(&plane, &operator).await;

    // These come while the report rests, so only the last write at exit stores them.
    no_ops(&operator, "settings", 3).await;
    guard.stop().await;
    assert_eq!(stored_findings(&admin).await[0].count, 9);
    let guard = start().await;
    a_quiet_cluster_sees_only_the_lease(&plane, &admin, &account).await;
    no_ops(&operator, "settings", 6).await;
    wait_for_count(&admin, &operator, 15).await;

    plane.kubectl(&["delete", "crd", CRD_NAME]).await.ok();
    let cleared = async || guard.log().contains("clearing its findings");
    eventually_eq("the findings to go with their report", true, cleared).await;
    no_ops(&operator, "other", 7).await;
    wait_for_count(&admin, &operator, 7).await;

    guard.reconfigure("thresholds: {findings: {endAfter: 1s}}");
    let ended = async || stored_findings(&admin).await[0].ended;
    eventually_eq("the finding to end", true, ended).await;
    guard.reconfigure("thresholds: {findings: {endAfter: 1s, expireAfter: 2s}}");
    let reports = async || plane.kubectl(&["get", "churnreports", "-o=name"]).await.ok();
    eventually_eq("the report to expire", "", reports).await;
}

async fn kubectl_shows_a_table_and_descriptions(plane: &Plane, operator: &Actor) {
    let table = plane.kubectl(&["get", "churnreports"]).await.ok();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    let name = ChurnReport::name_for(&operator.name);
    assert_eq!(row[..7], [&name, "ongoing", "low", "no_op", "configmaps", "1", "6"]);
    let explained = eventually("the published schema", async || {
        let ran = plane.kubectl(&["explain", "churnreports.findings.advice"]).await;
        (ran.code == Some(0)).then_some(ran.stdout)
    });
    assert!(explained.await.contains("What to do about it"));
}

async fn a_quiet_cluster_sees_only_the_lease(plane: &Plane, admin: &Actor, account: &Actor) {
    let since = Timestamp::now();
    admin.create(&objects::config_map("healthy", "")).await.unwrap();
    let writes = eventually("four renewals", async || {
        let writes = writes_by(plane, account, since);
        let renewals = writes.iter().filter(|(_, uri)| uri.contains("/leases/"));
        (renewals.count() >= 4).then_some(writes)
    });
    for (_, uri) in writes.await {
        assert!(uri.contains("/leases/") || uri.contains("dryRun=All"), "{uri}");
    }
}

#[tokio::test]
async fn reports_catch_up_under_heavy_churn_within_the_limit_on_writes() {
    let plane = Plane::builder().audit("Metadata").start().await;
    let admin = plane.admin().await;
    let account = plane.service_account("default", "guard").await;
    let guard = GuardBuilder::new(&account.kubeconfig).start().await;
    guard.extend_timeouts().await;
    let since = Timestamp::now();
    let mut loops = Vec::new();
    for number in 0..40 {
        let actor = plane.user(&format!("loop-{number}")).await;
        no_ops(&actor, &actor.name, 5).await;
        let running = Controller::new(&actor).every_ms(2_000).run(async |actor, _| {
            no_ops(&actor, &actor.name, 1).await;
            Ok(())
        });
        loops.push((actor, running));
    }

    let sent = eventually("the reports to catch up", async || {
        let mut observation = observe(&admin).await;
        let sent: Vec<_> = loops.iter().map(|(actor, _)| actor.succeeded("PUT")).collect();
        observation.catch_up().await.ok().map(|()| sent)
    })
    .await;
    let findings = stored_findings(&admin).await;
    for ((actor, _), sent) in loops.iter().zip(sent) {
        let found = findings.iter().find(|found| found.controller == actor.name);
        assert!(found.unwrap().count >= sent, "{found:?} lacks some of {sent}");
    }

    let writes = writes_by(&plane, &account, since);
    let in_ten_seconds = |(from, _): &(Timestamp, String)| {
        let window = *from..*from + Duration::from_secs(10);
        writes.iter().filter(|(at, _)| window.contains(at)).count()
    };
    let peak = writes.iter().map(in_ten_seconds).max().unwrap();
    println!("at most {peak} writes in ten seconds");
    assert!(peak <= 58, "{peak} writes in ten seconds");
}

/// The time and URI of each write in the API server's audit log, dry runs included.
fn writes_by(plane: &Plane, actor: &Actor, since: Timestamp) -> Vec<(Timestamp, String)> {
    let log = std::fs::read_to_string(plane.audit_log()).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let own = events.filter(|event| event["user"]["username"] == actor.name.as_str());
    let writes = own.map(|event| {
        let at = event["requestReceivedTimestamp"].as_str().unwrap();
        (at.parse().unwrap(), event["requestURI"].to_string())
    });
    writes.filter(|(at, _)| *at >= since).collect()
}
