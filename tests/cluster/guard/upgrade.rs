//! An upgrade from 0.1.0. The folder beside this file has that release's packaged chart, values for it, and what it
//! stored, less the CRD's descriptions.

use churnguard::policy::Config;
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

/// Stores the CRD and a fresh report as 0.1.0 did, and returns both.
async fn store_old_report(plane: &Plane) -> (Value, Value) {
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
    (definition, stored)
}

#[tokio::test]
async fn a_stored_report_opens_whole_and_gains_the_new_fields() {
    let plane = Plane::start().await;
    let admin = plane.admin().await;
    let (definition, old) = store_old_report(&plane).await;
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
    for before in [definition, old] {
        assert_eq!(objects::uid(&admin.get(&before).await.unwrap()), objects::uid(&before));
    }
}

#[tokio::test]
async fn helm_upgrades_a_release_with_its_values_and_reports() {
    const OLD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/guard/release-0.1.0");
    const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/chart");
    let plane = Plane::start().await;
    let admin = plane.admin().await.within("churnguard-system");
    let helm = async |args: &[&str]| plane.helm(&[args, &["-n=churnguard-system"]].concat()).await.ok();
    let deployment =
        async || admin.get(&objects::named("apps/v1", "Deployment", "churnguard")).await.unwrap();
    let config = |deployment: &Value| {
        let annotations = &deployment["spec"]["template"]["metadata"]["annotations"];
        annotations["churnguard.dev/config"].as_str().unwrap().to_owned()
    };

    let (old_chart, values) = (format!("{OLD}/churnguard-0.1.0.tgz"), format!("--values={OLD}/values.yaml"));
    let unchecked = "--disable-openapi-validation";
    helm(&["install", "churnguard", &old_chart, &values, "--create-namespace", unchecked]).await;
    let (_, report) = store_old_report(&plane).await;
    let old = deployment().await;
    let role = objects::named("rbac.authorization.k8s.io/v1", "ClusterRole", "churnguard");
    let old_role = admin.get(&role).await.unwrap();

    // Each upgrade starts from 0.1.0. The first three keep its values, and the last takes the defaults.
    for keeping in ["--reuse-values", "--reset-then-reuse-values", &values, "--reset-values"] {
        helm(&["upgrade", "churnguard", CHART, keeping, "--set=image.tag=new", unchecked]).await;
        let new = deployment().await;
        let (repository, replicas, wanted) = match keeping {
            "--reset-values" => ("localhost", 2, Config::default()),
            _ => ("registry.example.com", 3, Config::parse(&config(&old)).unwrap()),
        };
        let image = &new["spec"]["template"]["spec"]["containers"][0]["image"];
        assert_eq!(*image, format!("{repository}/churnguard:new"), "{keeping}");
        assert_eq!(new["spec"]["replicas"], replicas, "{keeping}");
        assert_eq!(Config::parse(&config(&new)).unwrap(), wanted, "{keeping}");

        // The role owns the CRD, so replacing the role would delete every report.
        let new_role = admin.get(&role).await.unwrap();
        assert_eq!(objects::uid(&new_role), objects::uid(&old_role), "{keeping}");
        assert!(new_role["rules"].to_string().contains("validatingadmissionpolicies"), "{keeping}");
        assert_eq!(admin.get(&report).await.unwrap(), report, "{keeping}");

        helm(&["rollback", "churnguard", "1"]).await;
        assert_eq!(deployment().await["spec"], old["spec"], "after rolling back {keeping}");
    }

    // No pod runs on this plane, so the guard is started by hand, with the configuration that the upgrades kept.
    let guard = plane.guard().config(&config(&old)).start().await;
    guard.extend_timeouts().await;
    no_ops(&plane.user("newcomer").await, "settings", 4).await;
    let shown = guard.current_report().await;
    assert_eq!(
        shown.of("newcomer").len(),
        1,
        "four no-ops meet the threshold in the values, and not the default"
    );
    assert_eq!(shown.of("operator").len(), report["findings"].as_array().unwrap().len());
}
