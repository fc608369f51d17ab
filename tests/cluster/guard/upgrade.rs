//! An upgrade from 0.1.0. The files beside this one are what that release stored, less the CRD's descriptions.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::no_ops;
use crate::harness::*;

/// Checks that `new` has each value that `old` has, but for the rates, which move with time.
fn assert_keeps(old: &Value, new: &Value) {
    for (key, value) in old.as_object().unwrap().iter().filter(|(key, _)| *key != "ratePerMinute") {
        assert_eq!(new[key], *value, "{key} of {new}");
    }
}

#[tokio::test]
async fn a_stored_report_opens_whole_and_gains_the_new_fields() {
    let plane = Plane::start().await;
    let admin = plane.admin().await;
    let old_guard = plane.user("old-guard").await.managing_as("churnguard");
    let definition: Value = serde_json::from_str(include_str!("release-0.1.0/crd.json")).unwrap();
    let mut old: Value = serde_json::from_str(include_str!("release-0.1.0/report.json")).unwrap();
    let now = json!(Timestamp::from_second(Timestamp::now().as_second()).unwrap());
    for finding in old["findings"].as_array_mut().unwrap() {
        (finding["firstSeen"], finding["lastSeen"]) = (now.clone(), now.clone());
    }
    let definition = old_guard.apply(&definition).await.unwrap();
    let stored =
        eventually("the old definition to be served", async || old_guard.apply(&old).await.ok()).await;
    let assert_whole = async || {
        let shown: Value =
            serde_json::from_str(&plane.churnguard(&["report", "-o=json"]).await.ok()).unwrap();
        for finding in old["findings"].as_array().unwrap() {
            let mut all = shown["findings"].as_array().unwrap().iter();
            assert_keeps(finding, all.find(|one| one["kind"] == finding["kind"]).unwrap());
        }
        assert_keeps(&old["totals"], &shown["controllers"][0]["totals"]);
    };
    assert_whole().await;

    let guard = plane.guard().start().await;
    guard.extend_timeouts().await;
    let severe =
        ["get", "churnreports", "-l=churnguard.dev/severity=high,churnguard.dev/state=ongoing", "-o=name"];
    eventually("the labels", async || plane.kubectl(&severe).await.ok().contains("operator").then_some(()))
        .await;
    assert_whole().await;

    no_ops(&plane.user("operator").await, "settings", 6).await;
    let no_op = eventually("the count to carry on", async || {
        let findings = admin.get(&old).await.unwrap()["findings"].take();
        findings.as_array()?.iter().find(|one| one["kind"] == "no_op" && one["count"] == 12).cloned()
    })
    .await;
    for new in ["cost", "recent", "timeline", "underEnforce"] {
        assert!(no_op.get(new).is_some(), "no {new} in {no_op}");
    }
    for before in [definition, stored] {
        assert_eq!(objects::uid(&admin.get(&before).await.unwrap()), objects::uid(&before));
    }
}
