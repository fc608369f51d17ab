//! The field behind a no-op, in every encoding and every kind of write.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{PROTOBUF, Tracing, body_of, send};
use crate::harness::*;

const PROTOCOL: &str = "spec.template.spec.containers[name=app].ports[name=http].protocol";
const MEMORY: &str = "spec.template.spec.containers[name=app].resources.limits.memory";

/// A paused Deployment that leaves out a port's protocol, and spells its memory its own way.
fn wanted(name: &str) -> Value {
    let container = json!({"ports": [{"name": "http", "containerPort": 80}], "resources": {"limits": {"memory": "2048Mi"}}});
    objects::with(
        &objects::with_container(&objects::deployment(name), container),
        json!({"spec": {"paused": true}}),
    )
}

/// Creates it, and waits for the Deployment controller's last write to it.
async fn settle(namespace: &Namespace<'_>, name: &str) {
    namespace.admin.create(&wanted(name)).await.unwrap();
    eventually("the Deployment's status", async || {
        let stored = namespace.admin.get(&wanted(name)).await.unwrap();
        (stored["status"]["observedGeneration"] == 1 && stored["status"]["conditions"][1].is_object())
            .then_some(())
    })
    .await;
}

fn respelled() -> Value {
    json!({"field": MEMORY, "mismatch": "respelled", "sent": "2048Mi", "stored": "2Gi"})
}

fn left_out() -> Value {
    json!({"field": PROTOCOL, "mismatch": "left_out", "stored": "TCP"})
}

/// A field of protobuf that holds a string or a message.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let (content, mut encoded) = (parts.concat(), vec![number << 3 | 2]);
    prost::encode_length_delimiter(content.len(), &mut encoded).unwrap();
    [encoded, content].concat()
}

/// [`wanted`] as a Go client sends it, with `""` for the protocol, and a field that no server knows.
fn wanted_in_protobuf(name: &str) -> Bytes {
    let text = |number, text: &str| field(number, &[text.as_bytes()]);
    let labels = |number| field(number, &[&text(1, "app"), &text(2, name)]);
    let (port_80, paused, unknown) = (b"\x18\x50", b"\x38\x01", b"\xf8\x07\x01");
    let port = field(6, &[&text(1, "http"), port_80, &text(4, ""), unknown]);
    let limits = field(1, &[&text(1, "memory"), &field(2, &[&text(1, "2048Mi")])]);
    let container =
        field(2, &[&text(1, "app"), &text(2, "example.test/app:1"), &port, &field(8, &[&limits])]);
    let template = field(3, &[&field(1, &[&labels(11)]), &field(2, &[&container])]);
    let spec = field(2, &[&field(2, &[&labels(1)]), &template, paused]);
    let kind = field(1, &[&text(1, "apps/v1"), &text(2, "Deployment")]);
    [b"k8s\0".to_vec(), kind, field(2, &[&field(1, &[&text(1, name)]), &spec])].concat().into()
}

#[tokio::test]
async fn a_put_in_protobuf_names_the_default_and_the_quantity() {
    let (namespace, tracing, operator) = Tracing::in_namespace("trace-put").await;
    let path = "/apis/apps/v1/namespaces/trace-put/deployments/router";
    let headers = [("content-type", PROTOBUF), ("accept", PROTOBUF)];
    settle(&namespace, "router").await;
    body_of(send(&operator, &format!("GET {path}"), &headers, "").await).await;
    for _ in 0..6 {
        body_of(send(&operator, &format!("PUT {path}"), &headers, wanted_in_protobuf("router")).await).await;
    }
    let ended = tracing.stop().await;
    assert_eq!(ended.summaries(), ["no_op x6 by operator on deployments.apps router"]);
    assert_eq!(ended.suspects("router").as_array().unwrap()[..2], [respelled(), left_out()]);
    assert_eq!(ended.code, Some(1));
}

#[tokio::test]
async fn every_kind_of_update_in_json_and_yaml_names_them_too() {
    let (namespace, tracing, operator) = Tracing::in_namespace("trace-patches").await;
    let names = ["put", "merge", "strategic", "json-patch", "apply", "yaml"];
    futures::future::join_all(names.map(|name| settle(&namespace, name))).await;
    let patch = async |name: &str, query: &str, content_type: &str, body: String| {
        let line = format!("PATCH /apis/apps/v1/namespaces/trace-patches/deployments/{name}{query}");
        body_of(send(&operator, &line, &[("content-type", content_type)], body).await).await;
    };
    let container = "/spec/template/spec/containers/0";
    let operations = json!([
        {"op": "remove", "path": format!("{container}/ports/0/protocol")},
        {"op": "replace", "path": format!("{container}/resources/limits/memory"), "value": "2048Mi"},
    ]);
    let yaml = "\u{feff}# limits\r\napiVersion: apps/v1\r\nkind: Deployment\r\n\r\nspec:\r\n  template:\r\n    spec:\r\n      \
        containers:\r\n      - name: app\r\n        resources: {limits: {memory: 2048Mi}}\r\n";
    // An apply is stored at first, since it takes ownership.
    for _ in 0..7 {
        faults::overwrite(&operator, &wanted("put")).await.unwrap();
        operator.update(Style::MergePatch, "", &wanted("merge")).await.unwrap();
        operator
            .clone()
            .managing_as("strategic")
            .update(Style::StrategicPatch, "", &wanted("strategic"))
            .await
            .unwrap();
        operator.clone().managing_as("apply").apply(&wanted("apply")).await.unwrap();
        patch("json-patch", "", "application/json-patch+json", operations.to_string()).await;
        patch("yaml", "?fieldManager=yaml&force=true", "application/apply-patch+yaml", yaml.into()).await;
    }

    let ended = tracing.stop().await;
    for name in ["put", "merge", "json-patch"] {
        assert_eq!(ended.suspects(name).as_array().unwrap()[..2], [respelled(), left_out()], "{name}");
    }
    for name in ["strategic", "apply", "yaml"] {
        assert_eq!(ended.suspects(name), &json!([respelled()]), "{name}");
    }
    assert!(ended.findings.iter().any(|finding| finding.fields == [MEMORY, PROTOCOL]));
    assert!(ended.printed.contains("sent as 2048Mi, stored as 2Gi"), "{}", ended.printed);
}

#[tokio::test]
async fn a_write_of_what_is_stored_is_called_unconditional() {
    let (_namespace, tracing, operator) = Tracing::in_namespace("trace-unconditional").await;
    operator.create(&objects::widget("same")).await.unwrap();
    for _ in 0..5 {
        operator.update(Style::MergePatch, "", &objects::widget("same")).await.unwrap();
    }
    let ended = tracing.stop().await;
    assert_eq!(ended.summaries(), ["no_op x5 by operator on widgets.example.test same"]);
    assert_eq!(ended.suspects("same"), &json!([]));
    assert!(ended.printed.contains("unconditional"), "{}", ended.printed);
}

#[tokio::test]
async fn values_are_shown_only_on_request_and_a_secrets_never() {
    // The server ignores a field that a ConfigMap does not have.
    let config_map =
        objects::with(&objects::config_map("map", "x"), json!({"token": "in-a-map", "pin": 90_817_263}));
    let secret = objects::secret("secret", "in-a-secret");
    for (name, args, shown) in [("trace-hidden", &[][..], false), ("trace-shown", &["--show-values"], true)] {
        let namespace = Namespace::shared(name, "").await;
        let tracing = Tracing::start(namespace.plane.kubeconfig(), args).await;
        let operator = tracing.client("operator").await.within(name);
        for object in [&config_map, &secret] {
            operator.create(object).await.unwrap();
            for _ in 0..5 {
                operator.replace(object).await.unwrap();
            }
        }
        let ended = tracing.stop().await;
        let all = format!("{} {:?}", ended.printed, ended.findings);
        assert_eq!(ended.suspects("secret")[0], json!({"field": "stringData", "mismatch": "dropped"}));
        assert_eq!((all.contains("in-a-map"), all.contains("90817263")), (shown, shown), "{all}");
        assert!(!all.contains("in-a-secret") && !all.contains("aW4tYS1zZWNyZXQ"), "{all}");
    }
}
