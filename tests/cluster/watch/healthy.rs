//! Real software: Kubernetes' own controllers, kubectl, and an operator built on kopf.

use std::process::Command;

use serde_json::json;

use super::Watching;
use crate::harness::objects::{self, widget, with};
use crate::harness::{Namespace, Process, eventually, scratch, tools};

#[tokio::test]
async fn rollouts_scaling_and_rollbacks_raise_no_finding() {
    let namespace = Namespace::shared("watch-rollouts", "").await;
    let admin = &namespace.admin;
    let watching =
        Watching::in_namespace(&namespace, "all endpoints endpointslices controllerrevisions pdb").await;
    // No pod ever becomes ready here, so a rollout must not wait for any.
    let strategy = json!({"rollingUpdate": {"maxUnavailable": "100%"}});
    let web = with(&objects::deployment("web"), json!({"spec": {"replicas": 3, "strategy": strategy}}));
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}});
    let budget = with(&objects::named("policy/v1", "PodDisruptionBudget", "web"), budget);
    for object in [&web, &objects::service("web"), &budget, &objects::workload("StatefulSet", "db")] {
        admin.create(object).await.unwrap();
    }
    for step in [
        "set image deploy/web app=example.test/app:2",
        "scale deploy/web --replicas=0",
        "scale deploy/web --replicas=8",
        "rollout restart deploy/web",
        "scale sts/db --replicas=0",
        "scale deploy/web --replicas=0",
        "scale sts/db --replicas=1",
        "scale deploy/web --replicas=2",
        "set image deploy/web app=example.test/app:3",
        "rollout undo deploy/web",
        "scale deploy/web --replicas=0",
    ] {
        namespace.kubectl(admin, &step.split(' ').collect::<Vec<_>>()).await.ok();
        eventually("the rollout to end", async || {
            let stored = admin.get(&web).await.unwrap();
            let count = |field: &str| stored["status"][field].as_u64().unwrap_or(0);
            let is_observed = stored["metadata"]["generation"] == count("observedGeneration");
            (is_observed
                && stored["spec"]["replicas"] == count("replicas")
                && count("replicas") == count("updatedReplicas"))
            .then_some(())
        })
        .await;
    }

    let ended = watching.stop().await;
    ended.assert(0, "Saw ");
    let writes: u32 = ended.printed.split("Saw ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(writes > 100, "{writes}");
}

#[tokio::test]
async fn of_a_kopf_operator_only_the_faulty_timer_is_found() {
    let namespace = Namespace::shared("watch-kopf", "").await;
    let (operator, admin) = (namespace.controller("operator").await, &namespace.admin);
    let watching = Watching::in_namespace(&namespace, "").await;
    let mut command = Command::new(tools::kopf());
    command.args(["run", "--standalone", "--namespace=watch-kopf"]);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/watch/widget_operator.py"));
    command.env("KUBECONFIG", &operator.kubeconfig).env("PYTHONDONTWRITEBYTECODE", "1");
    let kopf = Process::spawn(&mut command, &scratch("kopf").join("log"));

    // kopf keeps its progress in annotations and a finalizer, which it adds and removes as it goes.
    admin.create(&widget("healthy")).await.unwrap();
    for size in 1..=8 {
        admin.patch(&widget("healthy"), "", json!({"spec": {"size": size}})).await.unwrap();
        eventually("the operator to handle the change", async || {
            kopf.assert_running();
            (admin.get(&widget("healthy")).await.unwrap()["status"]["size"] == size).then_some(())
        })
        .await;
    }
    admin.delete(&widget("healthy")).await.unwrap();
    admin.create(&with(&widget("faulty"), json!({"metadata": {"labels": {"faulty": "yes"}}}))).await.unwrap();
    watching.prints("FINDING cosmetic").await;

    let ended = watching.stop().await;
    let finding = ended.only_finding();
    assert_eq!((&*finding.controller, &*finding.objects[0]), ("kopf", "faulty"));
    assert_eq!(finding.fields, ["status.conditions[type=Ready].lastTransitionTime"]);
}
