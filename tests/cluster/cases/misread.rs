//! Churn that is easy to miss or to misread. The guard and `scan` of the same run must both get it right.

use serde_json::{Value, json};

use super::expect::{self, agreed, line};
use crate::harness::{
    Actor, Finding, Mutator, Namespace, Style, eventually, faults,
    objects::{self, config_map, named, owned_by, secret, widget, with, with_container},
};

async fn start(name: &str) -> (Namespace<'static>, Actor) {
    let namespace = Namespace::shared(name, "").await;
    let operator = namespace.controller("operator").await;
    (namespace, operator)
}

/// Asserts that both have this finding and no other. Returns the guard's, and that of `scan`.
async fn both_find(namespace: &Namespace<'_>, actor: &Actor, expected: &str) -> [Finding; 2] {
    let mut both = agreed(namespace, &[actor]).await;
    assert_eq!(both.live.iter().map(line).collect::<Vec<_>>(), [expected]);
    [both.live.remove(0), both.scanned.remove(0)]
}

#[track_caller]
fn assert_advice(findings: &[Finding], has: &[&str], lacks: &[&str]) {
    for Finding { advice, .. } in findings {
        let says = |phrase: &&str| advice.to_lowercase().contains(phrase);
        assert!(has.iter().all(says) && !lacks.iter().any(says), "want {has:?} and not {lacks:?}: {advice}");
    }
}

async fn write_statuses(operator: &Actor, status: impl Fn(u64) -> Value) {
    let stored = operator.create(&widget("model")).await.unwrap();
    for tick in 0..=110 {
        operator.patch(&stored, "status", json!({"status": status(tick)})).await.unwrap();
    }
}

#[tokio::test]
async fn an_error_with_a_new_request_id_goes_into_a_conditions_message() {
    let (namespace, operator) = start("request-id").await;
    write_statuses(&operator, |tick| {
        let message = format!("cannot create the bucket: AccessDenied, request id: {}", faults::fresh(tick));
        json!({"conditions": [{
            "type": "Synced", "status": "False", "reason": "ReconcileError",
            "message": message, "lastTransitionTime": faults::time(tick / 3),
        }]})
    })
    .await;
    let expected =
        "hot x110 by operator on widgets.example.test/status model at status.conditions[type=Synced].message";
    both_find(&namespace, &operator, expected).await;
}

#[tokio::test]
async fn one_controller_alternates_two_states() {
    let (namespace, operator) = start("two-states").await;
    write_statuses(&operator, |tick| json!({"state": if tick % 2 == 0 { "Loading" } else { "Loaded" }}))
        .await;
    both_find(
        &namespace,
        &operator,
        "hot x109 by operator on widgets.example.test/status model at status.state",
    )
    .await;
}

#[tokio::test]
async fn a_progress_counter_in_status_is_no_churn() {
    let (namespace, operator) = start("progress-counter").await;
    write_statuses(&operator, |tick| json!({"copied": tick, "progress": format!("{tick}/110")})).await;
    assert_eq!(agreed(&namespace, &[&operator]).await.live.len(), 0);
}

#[tokio::test]
async fn a_recreation_that_differs_only_in_the_time_of_the_last_sync() {
    let (namespace, operator) = start("last-sync").await;
    for tick in 0..=3 {
        // Python writes a time with no zone.
        let annotations = json!({"example.test/last-sync": faults::time(tick * 35).replace('Z', ".181460")});
        let copy = with(&secret("copy", "same"), json!({"metadata": {"annotations": annotations}}));
        faults::recreate(&operator, &copy).await.unwrap();
    }
    both_find(&namespace, &operator, "recreate x3 by operator on secrets copy").await;
}

#[tokio::test]
async fn an_object_is_deleted_and_its_twin_made_under_a_generated_name() {
    let (namespace, operator) = start("twins").await;
    let twin =
        with(&config_map("any", "same"), json!({"metadata": {"name": null, "generateName": "settings-"}}));
    let mut last = operator.create(&twin).await.unwrap();
    for _ in 0..25 {
        operator.delete(&last).await.unwrap();
        last = operator.create(&twin).await.unwrap();
    }
    let findings = agreed(&namespace, &[&operator]).await.live;
    let [finding] = &findings[..] else { panic!("expected one finding: {findings:#?}") };
    assert_eq!((&*finding.kind, &finding.controller, finding.count), ("hot", &operator.name, 24));
    assert_eq!(finding.rest["cause"], "replacement");
}

#[tokio::test]
async fn an_object_is_deleted_through_one_api_version_and_created_through_another() {
    let (namespace, operator) = start("two-versions").await;
    let autoscaler = |version| named(version, "HorizontalPodAutoscaler", "web");
    let spec = json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
    let created = with(&autoscaler("autoscaling/v2"), json!({"spec": spec}));
    operator.create(&created).await.unwrap();
    for _ in 0..5 {
        operator.delete(&autoscaler("autoscaling/v1")).await.unwrap();
        operator.create(&created).await.unwrap();
    }
    // The guard sees the deleted object in the old version, so it needs one CREATE to compare the next with.
    let found = |count| format!("recreate x{count} by operator on horizontalpodautoscalers.autoscaling web");
    expect::only_finding(&namespace, &found(4)).await;
    assert_eq!(namespace.scan(&[&operator]).await.findings.iter().map(line).collect::<Vec<_>>(), [found(5)]);
}

#[tokio::test]
async fn an_owner_gets_numbered_children_that_differ_by_a_fresh_value() {
    let (namespace, operator) = start("numbered").await;
    let owner = namespace.admin.create(&widget("certificate")).await.unwrap();
    for number in 1..=41 {
        let request = config_map(&format!("certificate-{number}"), &faults::fresh(number));
        operator.create(&owned_by(&request, &owner)).await.unwrap();
    }
    let findings =
        both_find(&namespace, &operator, "runaway x40 by operator on configmaps certificate").await;
    assert_advice(&findings, &["back"], &[]);
}

#[tokio::test]
async fn a_node_fails_each_pod_at_once_and_a_replica_set_makes_another() {
    let namespace = Namespace::shared("failing-node", "enforce").await;
    let kubelet = namespace.user("system:node:worker-1").await.managing_as("kubelet");
    namespace.admin.create(&objects::workload("ReplicaSet", "web")).await.unwrap();
    let pending = async || {
        let pods = kubelet.list(&named("v1", "Pod", "any")).await.unwrap();
        pods.into_iter().find(|pod| pod["status"]["phase"] == "Pending")
    };
    for _ in 0..30 {
        let failed = json!({"status": {"phase": "Failed", "reason": "OutOfcpu"}});
        kubelet.patch(&eventually("a new pod", pending).await, "status", failed).await.unwrap();
    }
    eventually("the last pod", pending).await;

    let [finding, _] =
        both_find(&namespace, &kubelet, "runaway x30 by replicaset-controller on pods web").await;
    assert_eq!(finding.rest["owner"], "ReplicaSet/web");
    expect::untouched(&namespace).await;
}

#[tokio::test]
async fn writes_that_are_invalid_or_forbidden_over_and_over() {
    let (namespace, operator) = start("refused").await;
    let stranger = namespace.plane.powerless(&namespace.name, "stranger").await;
    operator.create(&with(&config_map("frozen", "old"), json!({"immutable": true}))).await.unwrap();
    for _ in 0..30 {
        assert_eq!(faults::overwrite(&operator, &config_map("frozen", "new")).await.unwrap_err().code, 422);
        assert_eq!(stranger.create(&config_map("wanted", "")).await.unwrap_err().code, 403);
    }

    // Neither reaches the guard.
    expect::quiet(&namespace).await;
    let findings = namespace.scan(&[&operator, &stranger]).await.findings;
    let mut found: Vec<_> = findings.iter().map(|it| format!("{}: {}", line(it), it.rest["cause"])).collect();
    found.sort();
    let expected = [
        r#"failing x30 by operator on configmaps frozen: "invalid""#,
        // A CREATE is refused before its body is read, so the log has no name.
        r#"failing x30 by stranger on configmaps *: "forbidden""#,
    ];
    assert_eq!(found, expected);
}

#[tokio::test]
async fn a_custom_resource_is_applied_with_empty_labels_and_stored_each_time() {
    let (namespace, operator) = start("empty-labels").await;
    let applied = with(&widget("cluster"), json!({"metadata": {"labels": {}}}));
    let mut last = operator.apply(&applied).await.unwrap();
    for _ in 0..12 {
        // Field managers' times are in whole seconds, so some writes move one and some do not.
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        let answer = operator.apply(&applied).await.unwrap();
        assert_ne!(objects::resource_version(&answer), objects::resource_version(&last));
        last = answer;
    }
    expect::only_finding(
        &namespace,
        "cosmetic x12 by operator on widgets.example.test cluster at metadata.labels",
    )
    .await;
    // The log has the stored objects, in which the labels never appear.
    let scanned = namespace.scan(&[&operator]).await.findings;
    assert_eq!(scanned.iter().map(|it| (&*it.kind, it.count)).collect::<Vec<_>>(), [("cosmetic", 12)]);
}

#[tokio::test]
async fn a_webhook_restores_a_field_that_the_operator_keeps_taking_out() {
    let (namespace, operator) = start("restored").await;
    let _mutator = Mutator::start(&namespace, &widget("any"), |it| it["spec"]["mesh"] = json!("on")).await;
    let stored = operator.create(&widget("web")).await.unwrap();
    for _ in 0..6 {
        operator.replace(&with(&stored, json!({"spec": {"mesh": null}}))).await.unwrap();
    }
    let findings = both_find(&namespace, &operator, "no_op x6 by operator on widgets.example.test web").await;
    assert_advice(&findings, &["webhook"], &["protocol"]);
    assert_advice(&findings[1..], &["mutator.example.test"], &[]);
    assert_eq!(findings[1].fields, ["spec.mesh"]);
}

#[tokio::test]
async fn two_sources_apply_different_images_through_one_controller() {
    let (namespace, operator) = start("two-sources").await;
    for tick in 0..=8 {
        let image = json!({"image": format!("example.test/app:{}", tick % 2)});
        let applied = operator.apply(&with_container(&objects::deployment("web"), image)).await.unwrap();
        expect::settled(&operator, &applied).await;
    }
    let expected =
        "hot x8 by operator on deployments.apps web at spec.template.spec.containers[name=app].image";
    let findings = both_find(&namespace, &operator, expected).await;
    assert_eq!(findings[0].rest["severity"], "high");
    assert_advice(&findings, &["two sources"], &[]);
}

#[tokio::test]
async fn a_custom_resource_is_patched_whether_or_not_anything_differs() {
    let (namespace, operator) = start("always-patched").await;
    operator.create(&widget("source")).await.unwrap();
    for _ in 0..6 {
        operator.update(Style::MergePatch, "", &widget("source")).await.unwrap();
    }
    let findings =
        both_find(&namespace, &operator, "no_op x6 by operator on widgets.example.test source").await;
    assert_advice(&findings, &[], &["default", "protocol"]);
}

#[tokio::test]
async fn a_custom_resources_template_is_not_said_to_restart_pods() {
    let (namespace, operator) = start("not-pods").await;
    let mail = |tick: u64| with(&widget("mail"), json!({"spec": {"template": {"subject": tick % 2}}}));
    for tick in 0..=8 {
        operator.apply(&mail(tick)).await.unwrap();
    }
    let expected = "hot x8 by operator on widgets.example.test mail at spec.template.subject";
    let findings = both_find(&namespace, &operator, expected).await;
    assert_eq!(findings[0].rest["severity"], "medium");
    assert_advice(&findings, &[], &["pods"]);
}
