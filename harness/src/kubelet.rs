//! Stands in for a node's kubelet: it runs no container, and writes what a kubelet would if it did.

use std::collections::HashSet;

use futures::StreamExt;
use hyper::Method;
use kube::{
    Api,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    Actor, Controller, Plane, Running, Style, eventually,
    objects::{self, named, with},
};

/// Keeps a node ready until it is dropped.
///
/// A pod that would be restarted becomes ready. Any other succeeds, or fails if its image is [`Self::FAILING_IMAGE`].
pub struct Kubelet {
    _pods: JoinSet<()>,
    _heartbeat: Running,
}

impl Kubelet {
    pub const FAILING_IMAGE: &str = "example.test/failing:1";

    /// Registers the node, and waits until pods can be scheduled to it. The plane needs its controller manager.
    pub async fn start(plane: &Plane, name: &str) -> Self {
        let kubelet = plane.user(&format!("system:node:{name}")).await.managing_as("kubelet");
        let room = json!({"cpu": "64", "memory": "256Gi", "pods": "250"});
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": jiff::Timestamp::now()});
        let node = json!({
            "metadata": {
                "labels": {"kubernetes.io/hostname": name},
                "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
            },
            "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
        });
        let node = kubelet.create(&with(&named("v1", "Node", name), node)).await.unwrap();

        let lease = named("coordination.k8s.io/v1", "Lease", name);
        let heartbeat = Controller::new(&kubelet.clone().within("kube-node-lease")).every_ms(10_000);
        let heartbeat = heartbeat.run(move |kubelet, _| {
            let now = format!("{:.6}", jiff::Timestamp::now());
            let renewed = with(&lease, json!({"spec": {"leaseDurationSeconds": 40, "renewTime": now}}));
            async move { kubelet.apply(&renewed).await.map(drop) }
        });
        let mut pods = JoinSet::new();
        pods.spawn(run_pods(kubelet.clone(), name.to_owned()));
        eventually("the node's taint to come off", async || {
            kubelet.get(&node).await.unwrap()["spec"]["taints"].is_null().then_some(())
        })
        .await;
        Self { _pods: pods, _heartbeat: heartbeat }
    }
}

async fn run_pods(kubelet: Actor, node: String) {
    let any = named("v1", "Pod", "any");
    let api = Api::<DynamicObject>::all_with(kubelet.client(), &kubelet.locate(&any).0);
    let on_node = watcher::Config::default().fields(&format!("spec.nodeName={node}"));
    let mut events = watcher(api, on_node).default_backoff().applied_objects().boxed();
    let (mut started, mut removed) = (HashSet::new(), HashSet::new());
    while let Some(event) = events.next().await {
        let Ok(pod) = event else { continue };
        let pod = with(&any, json!(pod));
        let uid = objects::uid(&pod).to_owned();
        // A write fails if the pod has gone meanwhile, and then there is nothing left to do.
        if pod["metadata"]["deletionTimestamp"].is_string() {
            if removed.insert(uid) {
                remove(&kubelet, &pod).await;
            }
        } else if started.insert(uid) {
            let _ = report(&kubelet, &pod, first_phase(&pod), started.len()).await;
        }
    }
}

fn first_phase(pod: &Value) -> &'static str {
    match (&pod["spec"]["restartPolicy"], &pod["spec"]["containers"][0]["image"]) {
        (policy, _) if policy == "Always" => "Running",
        (_, image) if image == Kubelet::FAILING_IMAGE => "Failed",
        _ => "Succeeded",
    }
}

async fn report(kubelet: &Actor, pod: &Value, phase: &str, serial: usize) -> super::Outcome {
    let status = if phase == "Running" { "True" } else { "False" };
    let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": jiff::Timestamp::now()});
    let ip = pod["status"]["podIP"].as_str().map(str::to_owned);
    let ip = ip.unwrap_or_else(|| format!("10.244.{}.{}", serial / 250, 1 + serial % 250));
    let metadata = &pod["metadata"];
    let patch = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"], "uid": metadata["uid"]},
        "status": {"phase": phase, "podIP": ip, "podIPs": [{"ip": ip}], "conditions": [ready]},
    });
    kubelet.update(Style::StrategicPatch, "status", &patch).await
}

async fn remove(kubelet: &Actor, pod: &Value) {
    if pod["status"]["phase"] == "Running" {
        let _ = report(kubelet, pod, "Succeeded", 0).await;
    }
    let namespace = pod["metadata"]["namespace"].as_str().unwrap();
    let path = format!("/api/v1/namespaces/{namespace}/pods/{}", objects::name(pod));
    let at_once = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": objects::uid(pod)}});
    let _ = kubelet.write(Method::DELETE, &path, "application/json", &at_once).await;
}
