//! What the guard promises never to do, tried where it is most tempted to.

use serde_json::{Value, json};

use super::expect::{self, metrics, recreated, rejected};
use crate::harness::{
    Actor, Namespace, Style, eventually, faults,
    objects::{self, config_map, named, owned_by, resource_version, widget, with},
};

async fn stage(name: &str, mode: &str) -> (Namespace<'static>, Actor) {
    let namespace = Namespace::shared(name, mode).await;
    let operator = namespace.controller("operator").await;
    (namespace, operator)
}

#[tokio::test]
async fn audit_rejects_nothing_and_stores_no_dropped_write() {
    let (namespace, operator) = stage("only-audit", "audit").await;
    faults::recreate_route(&operator, 12).await;
    for (object, subresource) in
        [(config_map("same", "same"), ""), (faults::ready_at(&widget("same"), 0), "status")]
    {
        operator.create(&object).await.unwrap();
        let stored = operator.update(Style::Apply, subresource, &object).await.unwrap();
        for style in [Style::Put, Style::MergePatch, Style::Apply].into_iter().cycle().take(45) {
            assert_eq!(faults::write(&operator, style, subresource, &object).await.unwrap(), stored);
        }
    }
    assert_eq!(metrics().await.verdicts(&operator.name, "no_op"), 90);
    expect::untouched(&namespace).await;
}

#[tokio::test]
async fn off_does_nothing() {
    let (namespace, operator) = stage("turned-off", "off").await;
    faults::recreate_route(&operator, 6).await;
    assert_eq!(recreated(&operator.get(&objects::route("ignition-server")).await.unwrap()), None);
    assert_eq!((metrics().await.requests(&operator.name, &[]), operator.warnings()), (0, vec![]));
    expect::quiet(&namespace).await;
}

#[tokio::test]
async fn the_annotation_never_makes_a_create_fail() {
    const LIMIT: usize = 256 * 1024;
    let (_namespace, operator) = stage("annotation-limit", "").await;
    let shapes = [
        ("absent", Value::Null, true),
        ("empty", json!({}), true),
        ("other", json!({"a/b": "c"}), true),
        ("already-marked", json!({"churnguard.dev/recreated": "not a number"}), true),
        ("at-the-limit", json!({"a": "x".repeat(LIMIT - 1)}), false),
        ("just-under", json!({"a": "x".repeat(LIMIT - 20)}), false),
        ("escaped", json!({"a": "\"".repeat(LIMIT - 1)}), false),
    ];
    for (name, annotations, marked) in shapes {
        for mut object in [config_map(name, "same"), widget(name)] {
            object["metadata"]["annotations"] = annotations.clone();
            operator.create(&object).await.unwrap();
            let again = faults::recreate(&operator, &object).await.unwrap();
            assert_eq!(recreated(&again), marked.then_some("1"), "{name}");
        }
    }
}

#[tokio::test]
async fn an_open_breaker_stops_neither_a_create_nor_another_deleter_nor_a_dry_run() {
    let (namespace, operator) = stage("open-breaker", "strict").await;
    let route = objects::route("ignition-server");
    faults::recreate_route(&operator, 1).await;
    rejected(operator.delete(&route).await);

    let counted = metrics().await.requests(&operator.name, &[]);
    let trial = operator.clone().dry_running();
    trial.delete(&route).await.unwrap();
    faults::overwrite(&trial, &route).await.unwrap();
    assert_eq!(metrics().await.requests(&operator.name, &[]), counted);

    namespace.admin.delete(&route).await.unwrap();
    assert_eq!(recreated(&trial.create(&route).await.unwrap()), None);
    assert_eq!(recreated(&operator.create(&route).await.unwrap()), Some("2"));
}

#[tokio::test]
async fn the_smallest_real_change_is_stored_under_strict() {
    let (_namespace, operator) = stage("small-changes", "strict").await;
    let mut stored = operator.create(&widget("small")).await.unwrap();
    for (subresource, change) in [
        ("", json!({"spec": {"emptyDir": {}}})),
        ("", json!({"spec": {"size": "1"}})),
        ("", json!({"spec": {"big": 9_007_199_254_740_992_u64}})),
        ("", json!({"spec": {"big": 9_007_199_254_740_993_u64}})),
        ("", json!({"spec": {"steps": ["a", "b"]}})),
        ("", json!({"spec": {"steps": ["b", "a"]}})),
        ("", json!({"metadata": {"labels": {"empty": ""}}})),
        ("", json!({"metadata": {"finalizers": ["example.test/cleanup"]}})),
        ("status", json!({"status": {"ready": false}})),
    ] {
        rejected(operator.update(Style::Put, subresource, &stored).await);
        let answer = operator.update(Style::Put, subresource, &with(&stored, change.clone())).await.unwrap();
        assert_ne!(resource_version(&answer), resource_version(&stored), "{change}");
        stored = answer;
    }
}

#[tokio::test]
async fn pods_jobs_and_hooks_can_be_run_again_under_strict() {
    let (namespace, operator) = stage("run-again", "strict").await;
    let account = named("v1", "ServiceAccount", "default");
    eventually("the account that pods run as", async || operator.find(&account).await.unwrap()).await;
    let pod = with(&named("v1", "Pod", "probe"), objects::template("probe"));
    let hook = |name, key: &str, value| {
        with(&config_map(name, "same"), json!({"metadata": {"annotations": {key: value}}}))
    };
    let hooks =
        [hook("helm", "helm.sh/hook", "pre-upgrade"), hook("argo", "argocd.argoproj.io/hook", "PreSync")];
    for object in hooks.iter().chain([&pod, &objects::job("migrate")]) {
        for _ in 0..=4 {
            faults::recreate(&operator, object).await.unwrap();
        }
    }

    assert_eq!(metrics().await.verdicts(&operator.name, "recreate"), 4 * 4);
    assert_eq!(recreated(&operator.get(&pod).await.unwrap()), None);
    expect::quiet(&namespace).await;
}

#[tokio::test]
async fn the_garbage_collector_is_never_rejected() {
    let (namespace, operator) = stage("collector", "strict").await;
    let owner = operator.create(&config_map("owner", "gone")).await.unwrap();
    operator.delete(&owner).await.unwrap();
    // The operator keeps creating a child of an owner that no longer exists.
    let orphan = owned_by(&config_map("orphan", "same"), &owner);
    for _ in 0..=5 {
        operator.create(&orphan).await.unwrap();
        expect::gone(&operator, &orphan).await;
    }

    let finding = expect::only_finding(&namespace, "recreate x5 by operator on configmaps orphan").await;
    assert_eq!(finding.opponent.unwrap(), "system:serviceaccount:kube-system:generic-garbage-collector");
    expect::untouched(&namespace).await;
}

#[tokio::test]
async fn nothing_is_rejected_on_a_terminating_object_or_in_a_terminating_namespace() {
    let (namespace, _) = stage("terminating", "strict").await;
    // An account of the namespace would go with it.
    let operator = namespace.user("terminator").await;
    let held =
        with(&config_map("held", "same"), json!({"metadata": {"finalizers": ["example.test/cleanup"]}}));
    operator.create(&held).await.unwrap();
    rejected(faults::overwrite(&operator, &held).await);
    operator.delete(&held).await.unwrap();
    faults::overwrite(&operator, &held).await.unwrap();

    // The finalizer keeps it there even if the namespace controller is the quicker.
    let bystander = operator.create(&with(&held, json!({"metadata": {"name": "bystander"}}))).await.unwrap();
    rejected(operator.replace(&bystander).await);
    operator.delete(&named("v1", "Namespace", &namespace.name)).await.unwrap();
    // The namespace controller waits 5 s before it starts, and the guard's watch is far quicker.
    let passed = eventually("the guard to see the namespace terminate", async || {
        let outcome = faults::overwrite(&operator, &config_map("bystander", "same")).await;
        (!outcome.as_ref().is_err_and(crate::harness::Failure::is_rejection)).then_some(outcome)
    });
    passed.await.unwrap();
    for object in [&held, &bystander] {
        operator.patch(object, "", json!({"metadata": {"finalizers": null}})).await.unwrap();
    }
}
