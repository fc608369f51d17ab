//! What passes through is unchanged: errors, upgrades, and the loss of the API server.

use std::fs;

use serde_json::{Value, json};

use super::{Tracing, send};
use crate::harness::*;

#[tokio::test]
async fn a_rejection_arrives_once_with_its_status_and_warnings() {
    let namespace = Namespace::shared("trace-rejected", "strict").await;
    let account = namespace.controller("operator").await;
    let tracing = Tracing::start(&account.kubeconfig, &[]).await;
    let operator = tracing.client("operator").await.within("trace-rejected");
    let object = objects::with(&objects::config_map("same", "x"), json!({"misspelt": 1}));
    operator.create(&object).await.unwrap();
    assert!(operator.warnings()[0].contains("misspelt"));
    assert!(operator.replace(&object).await.unwrap_err().is_rejection());
    assert_eq!(shared().await.guard.metrics().await.verdicts(&account.name, "no_op"), 1);
}

#[tokio::test]
async fn a_cluster_that_cannot_be_reached_is_a_502_and_no_quiet_run() {
    let (closed, path) = (Port::reserve(), scratch("closed").join("kubeconfig"));
    let mut kubeconfig: Value =
        serde_json::from_slice(&fs::read(shared().await.plane.kubeconfig()).unwrap()).unwrap();
    kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://{}", closed.addr()).into();
    fs::write(&path, kubeconfig.to_string()).unwrap();
    let tracing = Tracing::start(&path, &[]).await;
    assert_eq!(send(&tracing.client("operator").await, "GET /version", &[], "").await.status(), 502);
    let ended = tracing.stop().await;
    assert!(ended.printed.contains("cannot reach the cluster: Connection refused"), "{}", ended.printed);
    assert_eq!(ended.code, Some(2));
}

/// The API server serves a watch over a WebSocket by itself. `exec` needs a kubelet, and is in tests/pods.
#[tokio::test]
async fn an_upgraded_connection_carries_bytes_both_ways() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (namespace, _tracing, operator) = Tracing::in_namespace("trace-upgrade").await;
    let headers = [
        ("connection", "Upgrade"),
        ("upgrade", "websocket"),
        ("origin", "https://127.0.0.1"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
    ];
    let response = send(
        &operator,
        "GET /api/v1/namespaces/trace-upgrade/secrets?watch=1&resourceVersion=0",
        &headers,
        "",
    )
    .await;
    assert_eq!(response.status(), 101);
    let mut socket = hyper_util::rt::TokioIo::new(hyper::upgrade::on(response).await.unwrap());
    // A masked ping, whose text comes back in a pong.
    socket.write_all(b"\x89\x84\0\0\0\0echo").await.unwrap();
    socket.flush().await.unwrap();
    namespace.admin.create(&objects::secret("seen-in-the-tunnel", "")).await.unwrap();
    let mut seen = Vec::new();
    while !["echo", "seen-in-the-tunnel"].iter().all(|text| String::from_utf8_lossy(&seen).contains(text)) {
        assert_ne!(socket.read_buf(&mut seen).await.unwrap(), 0);
    }
}
