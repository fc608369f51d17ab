//! Real clients through the proxy: kubectl, helm, kube-controller-manager and kopf.

use serde_json::json;

use super::Tracing;
use crate::harness::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::test]
async fn kubectl_and_helm_work_and_all_their_writes_are_read() {
    let (namespace, tracing, _) = Tracing::in_namespace("trace-tools").await;
    let chart = format!("{ROOT}/tests/cluster/cases/hooked-chart");
    for (program, args) in [
        ("kubectl", &["create", "deployment", "plain", "--image=example.test/web"][..]),
        ("kubectl", &["scale", "deployment", "plain", "--replicas=0"]),
        ("kubectl", &["create", "secret", "generic", "key", "--from-literal=a=b"]),
        ("kubectl", &["delete", "secret", "key"]),
        ("helm", &["install", "release", &chart]),
        ("helm", &["upgrade", "release", &chart]),
        ("helm", &["uninstall", "release"]),
    ] {
        let mut command = tracing.command(tools::kubernetes(program));
        command.arg("--namespace=trace-tools").args(args);
        run(command).await.ok();
    }
    assert_eq!(namespace.admin.get(&objects::deployment("plain")).await.unwrap()["spec"]["replicas"], 0);
    tracing.stop().await.assert_quiet();
}

#[tokio::test]
async fn kube_controller_manager_rolls_out_a_deployment_and_raises_no_finding() {
    let plane = Plane::start().await;
    let tracing = Tracing::start(plane.kubeconfig(), &[]).await;
    let mut command = tracing.command(tools::kubernetes("kube-controller-manager"));
    command.arg("--kubeconfig").arg(&tracing.kubeconfig).args(["--secure-port=0", "--leader-elect=false"]);
    command.arg("--controllers=deployment,replicaset,serviceaccount,endpoint,endpointslice,garbagecollector");
    let manager = Process::spawn(&mut command, &scratch("manager").join("log"));

    let admin = plane.admin().await;
    admin.create(&objects::service("web")).await.unwrap();
    let pod = objects::named("v1", "Pod", "any");
    for image in ["example.test/web:1", "example.test/web:2"] {
        let deployment = objects::with_container(&objects::deployment("web"), json!({"image": image}));
        admin.apply(&objects::with(&deployment, json!({"spec": {"replicas": 3}}))).await.unwrap();
        eventually("the rollout", async || {
            manager.assert_running();
            let pods = admin.list(&pod).await.unwrap();
            for pod in pods.iter().filter(|pod| pod["status"]["phase"] != "Running") {
                // There is no kubelet to say so.
                let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
                admin.patch(pod, "status", json!({"status": ready})).await.ok();
            }
            (pods.len() == 3 && pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == image))
                .then_some(())
        })
        .await;
    }
    manager.kill();
    // It speaks protobuf, and a write that could not be read would make the exit code 2.
    let ended = tracing.stop().await;
    ended.assert_quiet();
    assert!(!ended.printed.contains("of 0 writes"), "{}", ended.printed);
}

#[tokio::test]
async fn a_kopf_operator_is_told_its_quantity() {
    let (namespace, tracing, _) = Tracing::in_namespace("trace-kopf").await;
    let mut template = objects::with(
        &objects::named("v1", "PodTemplate", "shop"),
        json!({"template": objects::template("shop")}),
    );
    template["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "2048Mi"}});
    namespace.admin.create(&template).await.unwrap();
    namespace.admin.create(&objects::widget("shop")).await.unwrap();

    let mut command = tracing.command(tools::kopf());
    command.args(["run", "--standalone", "--namespace=trace-kopf"]).env("PYTHONDONTWRITEBYTECODE", "1");
    command.arg(format!("{ROOT}/tests/cluster/trace/memory_operator.py"));
    let kopf = Process::spawn(&mut command, &scratch("kopf").join("log"));
    eventually("a reconcile", async || {
        kopf.assert_running();
        kopf.log().contains("reconciled shop").then_some(())
    })
    .await;
    kopf.kill();

    let ended = tracing.stop().await;
    assert_eq!(ended.summaries(), ["no_op x5 by OpenAPI-Generator on podtemplates shop"]);
    let expected = json!([{"field": "template.spec.containers[name=app].resources.limits.memory", "mismatch": "respelled", "sent": "2048Mi", "stored": "2Gi"}]);
    assert_eq!(ended.suspects("shop"), &expected);
}
