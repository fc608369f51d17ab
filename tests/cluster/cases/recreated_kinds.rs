//! The recreate loop on kinds whose incarnations differ in what the server and other controllers add.

use serde_json::{Value, json};

use super::expect::{self, line, metrics, only_finding, rejected};
use crate::harness::{
    Actor, Mutator, Namespace, eventually, faults,
    objects::{self, config_map, named, uid, with},
    shared,
};

async fn enforced(name: &str) -> (Namespace<'static>, Actor) {
    let namespace = Namespace::shared(name, "enforce").await;
    let operator = namespace.controller("operator").await;
    (namespace, operator)
}

/// Re-creates the object three times, running `meanwhile` on each incarnation.
/// The fourth attempt must be rejected at its DELETE.
async fn loop_is_stopped(operator: &Actor, object: &Value, meanwhile: impl AsyncFn(&Value)) {
    let mut last = Value::Null;
    for _ in 0..=3 {
        last = faults::recreate(operator, object).await.unwrap();
        meanwhile(&last).await;
    }
    rejected(faults::recreate(operator, object).await);
    assert_eq!(uid(&operator.get(object).await.unwrap()), uid(&last));
    let metrics = metrics().await;
    assert_eq!(metrics.requests(&operator.name, &[("verdict", "recreate"), ("action", "annotated")]), 3);
    assert_eq!(metrics.requests(&operator.name, &[("verdict", "recreate"), ("action", "rejected")]), 1);
    assert_eq!(metrics.verdicts(&operator.name, "recreate"), 4);
}

#[tokio::test]
async fn a_deployment_that_gains_a_revision_annotation() {
    let (namespace, operator) = enforced("kinds-deployment").await;
    loop_is_stopped(&operator, &objects::deployment("web"), async |created| {
        let stored = expect::settled(&operator, created).await;
        assert_eq!(stored["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "1");
    })
    .await;
    only_finding(&namespace, "recreate x3 by operator on deployments.apps web").await;
}

#[tokio::test]
async fn a_stateful_set_whose_pods_never_get_going() {
    let (namespace, operator) = enforced("kinds-stateful-set").await;
    let set =
        with(&objects::workload("StatefulSet", "prometheus"), json!({"spec": {"serviceName": "prometheus"}}));
    loop_is_stopped(&operator, &set, async |created| {
        expect::settled(&operator, created).await;
    })
    .await;
    let finding = only_finding(&namespace, "recreate x3 by operator on statefulsets.apps prometheus").await;
    assert_eq!(finding.rest["severity"], "high");
}

#[tokio::test]
async fn a_service_that_gets_a_new_address_and_node_port() {
    let (namespace, operator) = enforced("kinds-service").await;
    let service = with(&objects::service("web"), json!({"spec": {"type": "NodePort"}}));
    loop_is_stopped(&operator, &service, async |created| {
        assert!(created["spec"]["ports"][0]["nodePort"].is_u64());
        let endpoints = named("v1", "Endpoints", "web");
        eventually("the Service's Endpoints", async || operator.find(&endpoints).await.unwrap()).await;
    })
    .await;
    // The endpoints controller follows the Service faithfully, and is not to blame.
    only_finding(&namespace, "recreate x3 by operator on services web").await;
}

#[tokio::test]
async fn a_secret() {
    let (namespace, operator) = enforced("kinds-secret").await;
    loop_is_stopped(&operator, &objects::secret("pull-secret", "unchanging"), async |_| ()).await;
    only_finding(&namespace, "recreate x3 by operator on secrets pull-secret").await;
}

#[tokio::test]
async fn a_cluster_scoped_object() {
    let namespace = Namespace::shared("kinds-cluster-scoped", "").await;
    let operator = namespace.controller("enforced-by-rule").await;
    let class = with(&named("scheduling.k8s.io/v1", "PriorityClass", "urgent"), json!({"value": 1000}));
    loop_is_stopped(&operator, &class, async |_| ()).await;

    let findings = shared().await.guard.current_report().await.of(&operator.name);
    let expected = "recreate x3 by enforced-by-rule on priorityclasses.scheduling.k8s.io urgent";
    assert_eq!(findings.iter().map(line).collect::<Vec<_>>(), [expected]);
}

#[tokio::test]
async fn an_object_to_which_another_webhook_adds_a_field() {
    let (namespace, operator) = enforced("kinds-mutated").await;
    let widget = objects::widget("web");
    let _mutator = Mutator::start(&namespace, &widget, |widget| {
        widget["spec"]["mesh"] = json!("on");
    })
    .await;
    loop_is_stopped(&operator, &widget, async |created| {
        assert_eq!(created["spec"]["mesh"], "on");
    })
    .await;
    only_finding(&namespace, "recreate x3 by operator on widgets.example.test web").await;
}

#[tokio::test]
async fn an_object_that_goes_only_when_its_finalizer_comes_off() {
    let (namespace, operator) = enforced("kinds-finalizer").await;
    let janitor = namespace.controller("janitor").await;
    let widget = objects::widget("volume");
    let finalize = async |finalizers: Value| {
        janitor.patch(&widget, "", json!({"metadata": {"finalizers": finalizers}})).await.unwrap();
    };
    operator.create(&widget).await.unwrap();
    for _ in 0..3 {
        finalize(json!(["example.test/cleanup"])).await;
        // The operator asks twice, since the object is still there.
        operator.delete(&widget).await.unwrap();
        operator.delete(&widget).await.unwrap();
        finalize(Value::Null).await;
        operator.create(&widget).await.unwrap();
    }

    finalize(json!(["example.test/cleanup"])).await;
    rejected(operator.delete(&widget).await);
    assert!(operator.get(&widget).await.unwrap()["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(metrics().await.verdicts(&operator.name, "recreate"), 3 + 1);
    only_finding(&namespace, "recreate x3 by operator on widgets.example.test volume").await;
}

#[tokio::test]
async fn objects_deleted_as_a_collection() {
    let (namespace, operator) = enforced("kinds-collection").await;
    let rules = ["a", "b", "c"]
        .map(|name| with(&config_map(name, "rule"), json!({"metadata": {"labels": {"set": "rules"}}})));
    for _ in 0..=3 {
        operator.delete_all(&rules[0], "set").await.unwrap();
        for rule in &rules {
            operator.create(rule).await.unwrap();
        }
    }

    rejected(operator.delete_all(&rules[0], "set").await);
    for rule in &rules {
        operator.get(rule).await.unwrap();
    }
    assert_eq!(metrics().await.verdicts(&operator.name, "recreate"), 9 + 1);
    only_finding(&namespace, "recreate x9 by operator on configmaps a, b, c").await;
}

#[tokio::test]
async fn a_job_with_no_labels_is_counted_and_never_rejected() {
    let (namespace, operator) = enforced("kinds-job").await;
    for _ in 0..=8 {
        faults::recreate(&operator, &objects::job("migrate")).await.unwrap();
    }
    assert_eq!(metrics().await.verdicts(&operator.name, "recreate"), 8);
    only_finding(&namespace, "recreate x8 by operator on jobs.batch migrate").await;
}

#[tokio::test]
async fn a_finished_job_that_its_ttl_removes_and_gitops_puts_back() {
    let namespace = Namespace::shared("kinds-ttl", "enforce").await;
    let gitops = namespace.controller("gitops").await;
    // With nothing to complete, it finishes without a kubelet.
    let job =
        with(&objects::job("bootloader"), json!({"spec": {"completions": 0, "ttlSecondsAfterFinished": 0}}));
    for _ in 0..=6 {
        gitops.apply(&job).await.unwrap();
        expect::gone(&gitops, &job).await;
    }

    assert_eq!(metrics().await.verdicts(&gitops.name, "recreate"), 6);
    let finding = only_finding(&namespace, "recreate x6 by gitops on jobs.batch bootloader").await;
    assert_eq!(finding.opponent.unwrap(), "system:serviceaccount:kube-system:ttl-after-finished-controller");
    expect::untouched(&namespace).await;
}
