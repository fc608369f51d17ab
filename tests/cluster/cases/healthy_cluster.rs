//! The real controller manager and scheduler, driven through all the work that a cluster does on two nodes.
//! Neither the guard, under `enforce`, nor `scan` may find anything.

use serde_json::{Value, json};

use super::expect::{gone, line};
use crate::harness::{
    Actor, Controller, Kubelet, Namespace, Plane, Report, Running, eventually, eventually_eq,
    objects::{self, name, named, with, with_container},
};

const NODES: [&str; 2] = ["node-a", "node-b"];
const DRIVER: &str = "disks.example.test";

#[tokio::test]
async fn every_kind_of_workload_rollout_job_quota_volume_and_drain() {
    let plane = Plane::builder().controller_manager().scheduler().audit("RequestResponse").start().await;
    let guard = plane.guard().args(&["--mode=enforce"]).start().await;
    guard.extend_timeouts().await;
    let _kubelets = futures::future::join_all(NODES.map(|node| Kubelet::start(&plane, node))).await;
    let _attacher = start_attacher(&plane.service_account("default", "attacher").await);

    let stage = async |name| {
        let namespace = plane.namespace(name, "").await;
        let account = named("v1", "ServiceAccount", "default");
        eventually("the account that pods run as", async || namespace.admin.find(&account).await.unwrap())
            .await;
        namespace
    };
    tokio::join!(
        async { rollouts(&stage("rollouts").await).await },
        async { stateful_sets(&stage("stateful").await).await },
        async { jobs(&stage("jobs").await).await },
        async { quota(&stage("quota").await).await },
        async { one_volume_in_turn(&stage("volume").await).await },
        async { fixed_address(&stage("address").await).await },
    );
    drains(&stage("drain").await).await;
    let (admin, doomed) = (plane.admin().await, named("v1", "Namespace", "stateful"));
    admin.delete(&doomed).await.unwrap();
    gone(&admin, &doomed).await;

    let live = guard.current_report().await;
    let scan = plane.churnguard(&["scan", plane.audit_log().to_str().unwrap(), "-o", "json"]).await;
    let found =
        [live, Report::parse(&scan.ok())].map(|report| report.findings.iter().map(line).collect::<Vec<_>>());
    assert_eq!(found, [[""; 0]; 2], "the findings of the guard, and of scan");
    let metrics = guard.metrics().await;
    let count = |label, value| metrics.sum("churnguard_requests_total", &[(label, value)]);
    assert!(count("verdict", "changed") > 1000.0, "the guard should have seen all this");
    assert!(count("action", "rejected") + count("action", "absorbed") < 1.0, "{}", metrics.0);
}

fn any_pod() -> Value {
    named("v1", "Pod", "any")
}

fn replicas(workload: &Value, count: u64) -> Value {
    with(workload, json!({"spec": {"replicas": count}}))
}

/// Waits until all the pods that a workload wants are up to date and ready, and it has no others.
async fn rolled_out(actor: &Actor, workload: &Value) {
    eventually(&format!("{} to roll out", name(workload)), async || {
        let stored = actor.get(workload).await.unwrap();
        let status = &stored["status"];
        let (wanted, counts): (_, &[_]) = match stored["kind"].as_str().unwrap() {
            "DaemonSet" => (&json!(NODES.len()), &["updatedNumberScheduled", "numberReady"]),
            "Deployment" | "StatefulSet" => {
                (&stored["spec"]["replicas"], &["replicas", "updatedReplicas", "readyReplicas"])
            }
            _ => (&stored["spec"]["replicas"], &["replicas", "readyReplicas"]),
        };
        let all = counts.iter().all(|count| status[count].as_u64().unwrap_or(0) == wanted.as_u64().unwrap());
        (all && status["observedGeneration"] == stored["metadata"]["generation"]).then_some(())
    })
    .await;
}

async fn roll_out(actor: &Actor, workload: &Value) {
    actor.apply(workload).await.unwrap();
    rolled_out(actor, workload).await;
}

async fn releases(actor: &Actor, workload: &Value) {
    for version in 1..=4 {
        roll_out(actor, &with_container(workload, json!({"image": format!("example.test/app:{version}")})))
            .await;
    }
}

async fn rollouts(namespace: &Namespace<'_>) {
    let pipeline = namespace.controller("pipeline").await;
    pipeline.create(&objects::service("web")).await.unwrap();
    let web = replicas(&objects::deployment("web"), 6);
    releases(&pipeline, &web).await;
    for command in ["undo", "restart"] {
        namespace.kubectl(&namespace.admin, &["rollout", command, "deployment/web"]).await.ok();
        rolled_out(&pipeline, &web).await;
    }
    let all_at_once = json!({"spec": {"replicas": 2, "strategy": {"type": "Recreate"}}});
    releases(&pipeline, &with(&objects::deployment("all-at-once"), all_at_once)).await;
    releases(&pipeline, &objects::workload("DaemonSet", "agent")).await;

    let old_style = json!({"spec": {"selector": {"app": "old"}, "template": objects::template("old")}});
    for workload in [
        with(&named("v1", "ReplicationController", "old"), old_style),
        objects::workload("ReplicaSet", "bare"),
    ] {
        for count in [25, 0, 3] {
            roll_out(&pipeline, &replicas(&workload, count)).await;
        }
    }

    // With no metrics to go by, it still keeps to its minimum.
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "all-at-once"});
    let spec = json!({"spec": {"minReplicas": 4, "maxReplicas": 8, "scaleTargetRef": target}});
    pipeline.create(&with(&named("autoscaling/v2", "HorizontalPodAutoscaler", "web"), spec)).await.unwrap();
    let scaled = objects::deployment("all-at-once");
    eventually_eq("replicas", 4, async || {
        pipeline.get(&scaled).await.unwrap()["status"]["readyReplicas"].clone()
    })
    .await;
}

/// A disk that must be attached, for claims of the class to bind to.
fn volume(name: &str, class: &str) -> Value {
    let spec = json!({
        "storageClassName": class, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": DRIVER, "volumeHandle": name},
    });
    with(&named("v1", "PersistentVolume", name), json!({"spec": spec}))
}

fn claim(class: &str) -> Value {
    json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

fn any_attachment() -> Value {
    named("storage.k8s.io/v1", "VolumeAttachment", "any")
}

/// Stands in for a CSI driver's attacher.
fn start_attacher(attacher: &Actor) -> Running {
    Controller::new(attacher).every_ms(300).run(async |attacher, _| {
        for attachment in attacher.list(&any_attachment()).await? {
            if attachment["status"]["attached"] != true {
                attacher.patch(&attachment, "status", json!({"status": {"attached": true}})).await?;
            }
        }
        Ok(())
    })
}

async fn stateful_sets(namespace: &Namespace<'_>) {
    let pipeline = namespace.controller("pipeline").await;
    let late =
        json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    pipeline.create(&with(&named("storage.k8s.io/v1", "StorageClass", "late"), late)).await.unwrap();
    for index in 0..2 {
        pipeline.create(&volume(&format!("database-{index}"), "late")).await.unwrap();
    }
    pipeline
        .create(&with(&objects::service("database"), json!({"spec": {"clusterIP": "None"}})))
        .await
        .unwrap();
    let claims = json!([{"metadata": {"name": "data"}, "spec": claim("late")}]);
    let spec = json!({"spec": {"serviceName": "database", "replicas": 2, "volumeClaimTemplates": claims}});
    let database = with(&objects::workload("StatefulSet", "database"), spec);
    roll_out(&pipeline, &database).await;
    for count in [1, 2].repeat(5) {
        pipeline.patch(&database, "scale", json!({"spec": {"replicas": count}})).await.unwrap();
        rolled_out(&pipeline, &database).await;
    }
    let parallel =
        json!({"spec": {"serviceName": "cache", "replicas": 3, "podManagementPolicy": "Parallel"}});
    releases(&pipeline, &with(&objects::workload("StatefulSet", "cache"), parallel)).await;
}

async fn jobs(namespace: &Namespace<'_>) {
    let pipeline = namespace.controller("pipeline").await;
    let job = |name, spec| with(&objects::job(name), json!({"spec": spec}));
    let failing =
        with_container(&job("failing", json!({"backoffLimit": 1})), json!({"image": Kubelet::FAILING_IMAGE}));
    let jobs = [
        (job("queue", json!({"completions": 30, "parallelism": 5})), "Complete"),
        (
            job("indexed", json!({"completions": 30, "parallelism": 10, "completionMode": "Indexed"})),
            "Complete",
        ),
        (job("held", json!({"suspend": true})), "Suspended"),
        (failing, "Failed"),
    ];
    let reaches = async |job: &Value, condition: &str| {
        eventually(&format!("{} to be {condition}", name(job)), async || {
            let stored = pipeline.get(job).await.unwrap();
            stored["status"]["conditions"].as_array()?.iter().any(|it| it["type"] == condition).then_some(())
        })
        .await;
    };
    for (job, _) in &jobs {
        pipeline.create(job).await.unwrap();
    }
    let every_minute = json!({"schedule": "* * * * *", "jobTemplate": {"spec": objects::job("any")["spec"]}});
    pipeline
        .create(&with(&named("batch/v1", "CronJob", "tick"), json!({"spec": every_minute})))
        .await
        .unwrap();
    for (job, condition) in &jobs {
        reaches(job, condition).await;
    }
    let held = &jobs[2].0;
    pipeline
        .patch(held, "", json!({"spec": {"suspend": false, "ttlSecondsAfterFinished": 0}}))
        .await
        .unwrap();
    gone(&pipeline, held).await;
}

async fn quota(namespace: &Namespace<'_>) {
    let pipeline = namespace.controller("pipeline").await;
    let quota =
        |pods: &str| with(&named("v1", "ResourceQuota", "pods"), json!({"spec": {"hard": {"pods": pods}}}));
    let allow = async |pods| {
        pipeline.apply(&quota(pods)).await.unwrap();
        let hard = async || pipeline.get(&quota(pods)).await.unwrap()["status"]["hard"]["pods"].clone();
        eventually_eq("the quota", pods, hard).await;
    };
    let limits = json!({"spec": {"limits": [{"type": "Container", "default": {"cpu": "100m"}}]}});
    pipeline.create(&with(&named("v1", "LimitRange", "defaults"), limits)).await.unwrap();
    allow("4").await;
    let web = replicas(&objects::deployment("web"), 5);
    pipeline.apply(&web).await.unwrap();
    eventually_eq("pods", 4, async || pipeline.list(&any_pod()).await.unwrap().len()).await;
    allow("50").await;
    releases(&pipeline, &with(&web, json!({"metadata": {"labels": {"quota": "raised"}}}))).await;
}

async fn one_volume_in_turn(namespace: &Namespace<'_>) {
    let pipeline = namespace.controller("pipeline").await;
    pipeline.create(&volume("scratch", "scratch")).await.unwrap();
    let data = with(&named("v1", "PersistentVolumeClaim", "data"), json!({"spec": claim("scratch")}));
    pipeline.create(&data).await.unwrap();
    let attached = async || {
        let attachments = pipeline.list(&any_attachment()).await.unwrap();
        let ours = |it: &&Value| it["spec"]["source"]["persistentVolumeName"] == "scratch";
        attachments.iter().filter(ours).map(|it| it["status"]["attached"] == true).collect::<Vec<_>>()
    };
    eventually_eq("the claim", "Bound", async || {
        pipeline.get(&data).await.unwrap()["status"]["phase"].clone()
    })
    .await;
    for step in ["fetch", "build", "lint", "test", "pack", "publish"] {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let pod = with(&objects::template(step), json!({"spec": {"nodeName": NODES[0], "volumes": volumes}}));
        let pod = pipeline.create(&with(&named("v1", "Pod", step), pod)).await.unwrap();
        eventually_eq("attachments", [true], attached).await;
        pipeline.delete(&pod).await.unwrap();
        eventually_eq("attachments", [true; 0], attached).await;
    }
    pipeline.delete(&data).await.unwrap();
    gone(&pipeline, &data).await;
}

async fn fixed_address(namespace: &Namespace<'_>) {
    let pipeline = namespace.controller("pipeline").await;
    // Each release differs, so the Service is no recreation. Its IPAddress and Endpoints come back the same.
    for release in 1..=6 {
        let fixed = json!({"metadata": {"annotations": {"release": release.to_string()}}, "spec": {"clusterIP": "10.96.0.53"}});
        let service = pipeline.create(&with(&objects::service("dns"), fixed)).await.unwrap();
        let endpoints = named("v1", "Endpoints", "dns");
        eventually("the Service's Endpoints", async || pipeline.find(&endpoints).await.unwrap()).await;
        pipeline.delete(&service).await.unwrap();
        gone(&pipeline, &endpoints).await;
    }
}

async fn drains(namespace: &Namespace<'_>) {
    let pipeline = namespace.controller("pipeline").await;
    let web = replicas(&objects::deployment("guarded"), 3);
    let budget = json!({"spec": {"maxUnavailable": 1, "selector": web["spec"]["selector"]}});
    pipeline.create(&with(&named("policy/v1", "PodDisruptionBudget", "guarded"), budget)).await.unwrap();
    pipeline.create(&objects::service("guarded")).await.unwrap();
    roll_out(&pipeline, &web).await;
    for node in NODES {
        namespace
            .kubectl(&namespace.admin, &["drain", node, "--ignore-daemonsets", "--timeout=120s"])
            .await
            .ok();
        namespace.kubectl(&namespace.admin, &["uncordon", node]).await.ok();
        rolled_out(&pipeline, &web).await;
    }
}
