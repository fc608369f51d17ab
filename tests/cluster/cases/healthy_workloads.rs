//! Everyday work for the real controller manager, whose busy writes must raise nothing. All run under `enforce`.

use serde_json::{Value, json};

use super::expect::{self, quiet};
use crate::harness::{
    Actor, Controller, Namespace, Running, eventually, eventually_eq,
    objects::{self, named, with, with_container},
    step_aside,
};

fn any_pod() -> Value {
    named("v1", "Pod", "any")
}

/// Stands in for kubelets, by reporting every new pod as ready.
fn start_kubelet(kubelet: &Actor) -> Running {
    Controller::new(kubelet).every_ms(500).run(async |kubelet, _| {
        for (index, pod) in kubelet.list(&any_pod()).await?.iter().enumerate() {
            if pod["status"]["phase"] == "Pending" {
                let ip = format!("10.244.0.{}", 1 + index % 250);
                let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": pod["metadata"]["creationTimestamp"]});
                let status = json!({"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": [ready]});
                kubelet.patch(pod, "status", json!({"status": status})).await?;
            }
        }
        Ok(())
    })
}

async fn rolled_out(actor: &Actor, deployment: &Value) {
    eventually("the rollout", async || {
        let stored = actor.get(deployment).await.unwrap();
        let status = &stored["status"];
        let all = ["replicas", "updatedReplicas", "readyReplicas"]
            .iter()
            .all(|count| status[count] == stored["spec"]["replicas"]);
        (all && status["observedGeneration"] == stored["metadata"]["generation"]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_deployment_rolls_out_scales_to_two_hundred_and_back_and_is_rolled_back() {
    let namespace = Namespace::shared("rollout", "enforce").await;
    let person = namespace.controller("person").await;
    let _kubelet = start_kubelet(&namespace.controller("kubelet").await);
    let web = objects::deployment("web");
    let budget = json!({"spec": {"maxUnavailable": 1, "selector": web["spec"]["selector"]}});
    let quota = json!({"spec": {"hard": {"pods": "500"}}});
    for object in [
        with(&named("v1", "ResourceQuota", "pods"), quota),
        with(&named("policy/v1", "PodDisruptionBudget", "web"), budget),
        // Without this, pods that have no node get no endpoints.
        with(&objects::service("web"), json!({"spec": {"publishNotReadyAddresses": true}})),
        web.clone(),
    ] {
        person.create(&object).await.unwrap();
    }
    rolled_out(&person, &web).await;

    person.patch(&web, "", with_container(&web, json!({"image": "example.test/app:2"}))).await.unwrap();
    rolled_out(&person, &web).await;
    for replicas in [200, 1] {
        person.patch(&web, "scale", json!({"spec": {"replicas": replicas}})).await.unwrap();
        rolled_out(&person, &web).await;
    }
    namespace.kubectl(&person, &["rollout", "undo", "deployment/web"]).await.ok();
    rolled_out(&person, &web).await;
    quiet(&namespace).await;
}

#[tokio::test]
async fn an_autoscaler_alone_moves_replicas_up_and_down() {
    let namespace = Namespace::shared("autoscaled", "enforce").await;
    let autoscaler = namespace.controller("horizontal-pod-autoscaler").await;
    let web = namespace.admin.create(&objects::deployment("web")).await.unwrap();
    for replicas in [4, 1].into_iter().cycle().take(24) {
        autoscaler.patch(&web, "scale", json!({"spec": {"replicas": replicas}})).await.unwrap();
        eventually_eq("pods", replicas, async || autoscaler.list(&any_pod()).await.unwrap().len()).await;
    }
    quiet(&namespace).await;
}

#[tokio::test]
async fn kubectl_rollout_restart_several_times() {
    let namespace = Namespace::shared("restarts", "enforce").await;
    let person = namespace.controller("person").await;
    let _kubelet = start_kubelet(&namespace.controller("kubelet").await);
    let web = person.create(&objects::deployment("web")).await.unwrap();
    for _ in 0..7 {
        rolled_out(&person, &web).await;
        // kubectl stamps whole seconds, and refuses a second restart within one.
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        namespace.kubectl(&person, &["rollout", "restart", "deployment/web"]).await.ok();
    }
    rolled_out(&person, &web).await;
    assert_eq!(person.list(&objects::workload("ReplicaSet", "any")).await.unwrap().len(), 8);
    quiet(&namespace).await;
}

#[tokio::test]
async fn owners_are_deleted_in_the_foreground_and_the_background() {
    let namespace = Namespace::shared("owners", "enforce").await;
    let person = namespace.controller("person").await;
    for policy in ["Foreground", "Background"] {
        let web = with(&objects::deployment(&policy.to_lowercase()), json!({"spec": {"replicas": 10}}));
        let pods = async || person.list(&any_pod()).await.unwrap().len();
        person.create(&web).await.unwrap();
        eventually_eq("pods", 10, pods).await;
        person.delete_with(&web, policy).await.unwrap();
        eventually_eq("pods", 0, pods).await;
        expect::gone(&person, &web).await;
    }
    quiet(&namespace).await;
}

#[tokio::test]
async fn a_cron_job_runs_every_minute() {
    let namespace = Namespace::shared("cron", "enforce").await;
    let job = with(&objects::job("any"), json!({"spec": {"completions": 0}}));
    let spec = json!({"schedule": "* * * * *", "jobTemplate": {"spec": job["spec"]}});
    let cron = namespace
        .admin
        .create(&with(&named("batch/v1", "CronJob", "tick"), json!({"spec": spec})))
        .await
        .unwrap();
    // A run that it seems to have missed starts at once, so only the second is waited for.
    let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(2);
    namespace.admin.patch(&cron, "status", json!({"status": {"lastScheduleTime": earlier}})).await.unwrap();

    step_aside();
    eventually("two finished runs", async || {
        let jobs = namespace.admin.list(&job).await.unwrap();
        (jobs.iter().filter(|job| job["status"]["completionTime"].is_string()).count() >= 2).then_some(())
    })
    .await;
    quiet(&namespace).await;
}
