//! Tools and operators whose writes look like churn and are not. All run under `enforce`.

use futures::future::try_join_all;
use serde_json::json;

use super::expect::{self, metrics, quiet};
use crate::harness::{
    Actor, Namespace, eventually, faults,
    objects::{config_map, named, owned_by, secret, widget, with},
};

async fn enforced(name: &str) -> (Namespace<'static>, Actor) {
    let namespace = Namespace::shared(name, "enforce").await;
    let writer = namespace.controller("writer").await;
    (namespace, writer)
}

#[tokio::test]
async fn a_storage_migration_rewrites_every_secret_twice() {
    let (namespace, migrator) = enforced("migration").await;
    for index in 0..40 {
        namespace.admin.create(&secret(&format!("secret-{index}"), "value")).await.unwrap();
    }
    for _ in 0..2 {
        for stored in migrator.list(&secret("any", "")).await.unwrap() {
            migrator.replace(&stored).await.unwrap();
        }
    }
    assert_eq!(metrics().await.verdicts(&migrator.name, "no_op"), 80);
    quiet(&namespace).await;
}

#[tokio::test]
async fn gitops_dry_runs_the_same_apply_over_and_over() {
    let (namespace, gitops) = enforced("dry-runs").await;
    gitops.apply(&config_map("settings", "same")).await.unwrap();
    let differ = gitops.clone().dry_running();
    for _ in 0..50 {
        differ.apply(&config_map("settings", "same")).await.unwrap();
    }
    assert_eq!(metrics().await.requests(&gitops.name, &[]), 1);
    assert_eq!(gitops.warnings(), [""; 0]);
    quiet(&namespace).await;
}

#[tokio::test]
async fn a_reconcile_is_requested_by_annotation_several_times() {
    let (namespace, person) = enforced("requested-at").await;
    person.create(&widget("source")).await.unwrap();
    for tick in 0..12 {
        let annotations = json!({"reconcile.fluxcd.io/requestedAt": faults::time(tick)});
        let answer =
            person.patch(&widget("source"), "", json!({"metadata": {"annotations": annotations}})).await;
        assert_eq!(answer.unwrap()["metadata"]["annotations"], annotations);
    }
    quiet(&namespace).await;
}

#[tokio::test]
async fn a_namespace_with_a_thousand_objects_is_deleted() {
    let (namespace, writer) = enforced("doomed").await;
    let objects: Vec<_> = (0..1000).map(|index| config_map(&format!("object-{index}"), "value")).collect();
    for batch in objects.chunks(4) {
        try_join_all(batch.iter().map(|object| writer.create(object))).await.unwrap();
    }
    let held = with(&widget("held"), json!({"metadata": {"finalizers": ["example.test/cleanup"]}}));
    writer.create(&held).await.unwrap();

    let itself = named("v1", "Namespace", &namespace.name);
    namespace.admin.delete(&itself).await.unwrap();
    let terminating =
        async || namespace.admin.get(&held).await.unwrap()["metadata"].get("deletionTimestamp").map(drop);
    eventually("the namespace controller to reach the held object", terminating).await;
    namespace.admin.patch(&held, "", json!({"metadata": {"finalizers": null}})).await.unwrap();
    expect::gone(&namespace.admin, &itself).await;
    quiet(&namespace).await;
}

#[tokio::test]
async fn an_immutable_field_is_changed_by_recreating_ten_times() {
    let (namespace, writer) = enforced("immutable").await;
    for version in 0..=10 {
        let settings =
            with(&config_map("settings", &format!("version {version}")), json!({"immutable": true}));
        let created = faults::recreate(&writer, &settings).await.unwrap();
        assert_eq!(expect::recreated(&created), None);
    }
    assert_eq!(metrics().await.verdicts(&writer.name, "recreate"), 0);
    quiet(&namespace).await;
}

#[tokio::test]
async fn someone_deletes_a_secret_once_and_its_controller_puts_it_back() {
    let (namespace, controller) = enforced("put-back").await;
    let certificate = secret("certificate", "value");
    controller.create(&certificate).await.unwrap();
    namespace.user("alice").await.delete(&certificate).await.unwrap();
    let restored = controller.create(&certificate).await.unwrap();

    assert_eq!(expect::recreated(&restored), Some("1"));
    assert_eq!(metrics().await.verdicts(&controller.name, "recreate"), 1);
    quiet(&namespace).await;
}

#[tokio::test]
async fn new_field_managers_apply_the_values_already_there() {
    let (namespace, writer) = enforced("new-manager").await;
    let settings = config_map("settings", "same");
    writer.create(&settings).await.unwrap();
    for index in 1..=8 {
        let answer = writer.clone().managing_as(&format!("tool-{index}")).apply(&settings).await.unwrap();
        assert_eq!(answer["metadata"]["managedFields"].as_array().unwrap().len(), 1 + index);
    }
    assert_eq!(metrics().await.verdicts(&writer.name, "no_op"), 0);
    quiet(&namespace).await;
}

#[tokio::test]
async fn a_leader_renews_its_lock_in_an_annotation() {
    let (namespace, leader) = enforced("leader").await;
    let lock = |tick: u64| {
        let record = json!({
            "holderIdentity": "operator-0", "leaseDurationSeconds": 15,
            "acquireTime": faults::time(0), "renewTime": faults::time(tick * 2),
        });
        let annotations = json!({"control-plane.alpha.kubernetes.io/leader": record.to_string()});
        with(&named("v1", "ConfigMap", "lock"), json!({"metadata": {"annotations": annotations}}))
    };
    leader.create(&lock(0)).await.unwrap();
    // Four minutes' worth of renewals.
    for tick in 1..=120 {
        let answer = leader.replace(&lock(tick)).await.unwrap();
        assert_eq!(answer["metadata"]["annotations"], lock(tick)["metadata"]["annotations"]);
    }

    for finding in expect::findings(&namespace).await {
        assert_eq!(finding.rest["severity"], "low", "{finding:#?}");
    }
    expect::untouched(&namespace).await;
}

#[tokio::test]
async fn fifty_tests_in_a_row_use_the_same_names() {
    let (namespace, suite) = enforced("same-names").await;
    let operator = namespace.controller("operator").await;
    let children = [config_map("sample-config", "value"), secret("sample-password", "value")];
    for index in 0..50 {
        let parent = suite.create(&config_map("sample", "same")).await.unwrap();
        for child in &children {
            operator.create(&owned_by(child, &parent)).await.unwrap();
        }
        suite.delete_with(&parent, ["Background", "Foreground"][index % 2]).await.unwrap();
        for object in children.iter().chain([&parent]) {
            expect::gone(&suite, object).await;
        }
    }

    assert_eq!(metrics().await.verdicts(&operator.name, "changed"), 100);
    // The suite does re-create its parent, which is fair to point out. The operator is not to blame.
    expect::only_finding(&namespace, "recreate x49 by writer on configmaps sample").await;
    expect::untouched(&namespace).await;
}
