//! Churn that the guard and a watch both see. They must give the same kind, object and field.

use serde_json::{Value, json};

use super::{Watching, move_transition_time};
use crate::harness::objects::{self, widget, with, with_container};
use crate::harness::{Actor, Finding, Mutator, Namespace, eventually, faults, shared};

fn identity(finding: &Finding) -> String {
    let Finding { kind, resource, objects, fields, .. } = finding;
    format!("{kind} on {resource} {} at {}", objects.join(", "), fields.join(", "))
}

/// Waits for the finding to be printed, and asserts that it is the only one, as it is the guard's.
async fn agrees(namespace: &Namespace<'_>, watching: Watching, expected: &str) -> Finding {
    watching.prints(&format!("FINDING {}", expected.split(' ').next().unwrap())).await;
    let ended = watching.stop().await;
    assert_eq!(identity(ended.only_finding()), expected);
    let of_guard = shared().await.guard.current_report().await.within(&namespace.name);
    assert_eq!(of_guard.iter().map(identity).collect::<Vec<_>>(), [expected]);
    ended.only_finding().clone()
}

fn sides(fight: &Finding) -> [&str; 2] {
    let mut sides = [&*fight.controller, fight.opponent.as_ref().and_then(Value::as_str).unwrap()];
    sides.sort_unstable();
    sides
}

/// Waits for the controller manager to answer a change, so that its writes fall among the test's.
async fn observed(actor: &Actor, workload: &Value) {
    eventually("the Deployment's controller to answer", async || {
        let stored = actor.get(workload).await.unwrap();
        (stored["status"]["observedGeneration"] == stored["metadata"]["generation"]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_route_is_recreated_and_its_siblings_stay() {
    let namespace = Namespace::shared("watch-route", "").await;
    let (operator, router) = (namespace.controller("operator").await, namespace.controller("router").await);
    for name in ["ignition-server", "konnectivity-server", "oauth"] {
        operator.create(&objects::route(name)).await.unwrap();
    }
    let watching = Watching::in_namespace(&namespace, "").await;
    for tick in 0..4 {
        let route = faults::recreate(&operator, &objects::route("ignition-server")).await.unwrap();
        let admitted =
            json!({"type": "Admitted", "status": "True", "lastTransitionTime": faults::time(tick)});
        router
            .patch(&route, "status", json!({"status": {"ingress": [{"conditions": [admitted]}]}}))
            .await
            .unwrap();
    }

    let finding =
        agrees(&namespace, watching, "recreate on routes.route.openshift.io ignition-server at ").await;
    assert_eq!((&*finding.controller, finding.opponent), ("operator", None));
}

#[tokio::test]
async fn a_pipeline_applies_a_tag_and_the_image_trigger_pins_it() {
    const TAG: &str = "example.test/app:latest";
    const PINNED: &str = "example.test/app@sha256:4f53cda18c2baa0c0354bb5f9a3ecbe5";
    let namespace = Namespace::shared("watch-image", "").await;
    let pipeline = namespace.controller("pipeline").await;
    let trigger = namespace.controller("image-trigger").await;
    let app = |image| with_container(&objects::deployment_config("app"), json!({"image": image}));
    pipeline.apply(&app(TAG)).await.unwrap();
    let watching = Watching::in_namespace(&namespace, "").await;
    for _ in 0..3 {
        faults::overwrite(&trigger, &app(PINNED)).await.unwrap();
        pipeline.apply(&app(TAG)).await.unwrap();
    }

    let expected =
        "fight on deploymentconfigs.apps.openshift.io app at spec.template.spec.containers[name=app].image";
    let finding = agrees(&namespace, watching, expected).await;
    assert_eq!(sides(&finding), ["image-trigger", "pipeline"]);
    let values = finding.rest["values"].to_string();
    assert!(values.contains(TAG) && values.contains(PINNED), "{values}");
}

#[tokio::test]
async fn status_writes_only_move_a_transition_time_and_the_first_of_them_counts() {
    let namespace = Namespace::shared("watch-transition", "").await;
    let operator = namespace.controller("operator").await;
    operator.create(&widget("kafka")).await.unwrap();
    move_transition_time(&operator, &widget("kafka"), 0..=0).await;
    let watching = Watching::in_namespace(&namespace, "").await;
    // Just enough for a finding.
    move_transition_time(&operator, &widget("kafka"), 1..=5).await;

    let expected =
        "cosmetic on widgets.example.test kafka at status.conditions[type=Ready].lastTransitionTime";
    let finding = agrees(&namespace, watching, expected).await;
    assert_eq!((&*finding.controller, finding.count), ("operator", 5));
    assert_eq!(
        (&finding.rest["subresource"], &finding.rest["cause"]),
        (&json!("status"), &json!("timestamp"))
    );
}

/// A new order leaves no trace in `managedFields`, where the controller manager is the latest writer.
#[tokio::test]
async fn env_comes_out_of_a_map() {
    let namespace = Namespace::shared("watch-env", "").await;
    let operator = namespace.controller("operator").await;
    operator.create(&faults::shuffled_env("proxy", 0)).await.unwrap();
    let watching = Watching::in_namespace(&namespace, "").await;
    for tick in 1..=6 {
        observed(&operator, &objects::deployment("proxy")).await;
        faults::overwrite(&operator, &faults::shuffled_env("proxy", tick)).await.unwrap();
    }

    let expected = "cosmetic on deployments.apps proxy at spec.template.spec.containers[name=app].env";
    let finding = agrees(&namespace, watching, expected).await;
    assert_eq!((&*finding.controller, &finding.rest["severity"]), ("operator", &json!("high")));
}

#[tokio::test]
async fn an_autoscaler_scales_up_and_an_operator_scales_back() {
    let namespace = Namespace::shared("watch-replicas", "").await;
    let operator = namespace.controller("operator").await;
    // The real one is part of the controller manager, and has its field manager.
    let autoscaler =
        namespace.controller("horizontal-pod-autoscaler").await.managing_as("kube-controller-manager");
    let web = with(&objects::deployment("superset"), json!({"spec": {"replicas": 1}}));
    operator.create(&web).await.unwrap();
    let watching = Watching::in_namespace(&namespace, "").await;
    for _ in 0..3 {
        autoscaler.patch(&web, "scale", json!({"spec": {"replicas": 2}})).await.unwrap();
        observed(&operator, &web).await;
        faults::overwrite(&operator, &web).await.unwrap();
    }

    let finding = agrees(&namespace, watching, "fight on deployments.apps superset at spec.replicas").await;
    assert_eq!(
        (&*finding.controller, sides(&finding)),
        ("operator", ["kube-controller-manager", "operator"])
    );
}

#[tokio::test]
async fn a_mutator_makes_a_deployment_run_away() {
    let namespace = Namespace::shared("watch-runaway", "").await;
    let mutator = Mutator::start(&namespace, &objects::workload("ReplicaSet", "any"), |set| {
        set["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = json!("Always");
    })
    .await;
    let watching = Watching::in_namespace(&namespace, "").await;
    let web =
        with(&objects::deployment("web"), json!({"spec": {"replicas": 0, "revisionHistoryLimit": 10_000}}));
    namespace.admin.create(&web).await.unwrap();
    watching.prints("FINDING runaway").await;
    drop(mutator);

    agrees(&namespace, watching, "runaway on replicasets.apps web at ").await;
}

#[tokio::test]
async fn an_object_with_a_finalizer_is_recreated() {
    let namespace = Namespace::shared("watch-finalizer", "").await;
    let operator = namespace.controller("operator").await;
    let held = with(&widget("held"), json!({"metadata": {"finalizers": ["example.test/hold"]}}));
    operator.create(&held).await.unwrap();
    let watching = Watching::in_namespace(&namespace, "widgets").await;
    for _ in 0..3 {
        operator.delete(&held).await.unwrap();
        operator.patch(&held, "", json!({"metadata": {"finalizers": null}})).await.unwrap();
        operator.create(&held).await.unwrap();
    }

    agrees(&namespace, watching, "recreate on widgets.example.test held at ").await;
}

/// Taking a field away leaves no trace of who did it.
#[tokio::test]
async fn one_adds_a_label_and_the_other_removes_it() {
    let namespace = Namespace::shared("watch-label", "").await;
    let (labeller, gitops) = (namespace.controller("labeller").await, namespace.controller("gitops").await);
    let settings = objects::config_map("settings", "same");
    gitops.create(&settings).await.unwrap();
    let watching = Watching::in_namespace(&namespace, "cm").await;
    for _ in 0..3 {
        labeller.patch(&settings, "", json!({"metadata": {"labels": {"team": "a"}}})).await.unwrap();
        gitops.replace(&settings).await.unwrap();
    }

    let finding = agrees(&namespace, watching, "fight on configmaps settings at metadata.labels.team").await;
    assert_eq!(sides(&finding), ["labeller", "unknown (probably gitops)"]);
}
