//! What `churnguard trace` adds to a write, and its memory while a huge list passes. See docs/performance.md.

#![allow(clippy::unwrap_used, reason = "a broken benchmark stops")]

use std::path::PathBuf;
use std::time::Instant;

use bytes::Bytes;
use churnguard_harness::table::{self, Target, micros, percentile};
use churnguard_harness::webhook::{Fill, Template};
use churnguard_harness::{Actor, Plane, Process, eventually, objects, scratch, tools};
use http_body_util::BodyExt;
use hyper::Request;
use serde_json::{Value, json};

const WRITE_BYTES: usize = 17_000;
const ROUNDS: usize = 2000;
/// JSON spells each `<` in six bytes, so etcd need not hold 500 MB.
const OBJECTS: usize = 3000;
const BRACKETS: usize = 28_000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let plane = Plane::start().await;
    latency(&plane).await;
    memory(&plane).await;
}

async fn start(plane: &Plane) -> (Process, Actor) {
    let dir = scratch("trace");
    let process =
        Process::spawn(plane.command(tools::churnguard()).arg("trace").env("TMPDIR", &dir), &dir.join("log"));
    let printed = async || process.log().lines().map(PathBuf::from).find(|path| path.is_file());
    let client = Actor::connect(&eventually("the kubeconfig", printed).await, "operator").await;
    (process, client)
}

async fn send(client: &Actor, method: &str, path: &str, media_type: &str, body: Bytes) -> kube::client::Body {
    let request = Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", media_type)
        .header("accept", media_type);
    let response = client.client().send(request.body(body.into()).unwrap()).await.unwrap();
    assert_eq!(response.status(), 200);
    response.into_body()
}

/// The same no-op PUT goes directly and through the proxy in turn, so that other load falls on both.
async fn latency(plane: &Plane) {
    let (direct, (_process, traced)) = (plane.admin().await, start(plane).await);
    let mut object: Value =
        serde_json::from_str(&Template::deployment(WRITE_BYTES).fill(Fill::default())).unwrap();
    object["metadata"] = json!({"name": "app"});
    direct.create(&object).await.unwrap();
    let path = "/apis/apps/v1/namespaces/default/deployments/app";

    table::heading("trace: latency added to a no-op PUT", "direct");
    for (name, media_type) in
        [("JSON", "application/json"), ("protobuf", "application/vnd.kubernetes.protobuf")]
    {
        let body = send(&direct, "GET", path, media_type, Bytes::new()).await.collect_bytes().await.unwrap();
        let mut latencies = [vec![], vec![]];
        for _ in 0..ROUNDS {
            for (client, latencies) in [&direct, &traced].into_iter().zip(&mut latencies) {
                let started = Instant::now();
                send(client, "PUT", path, media_type, body.clone()).await.collect_bytes().await.unwrap();
                latencies.push(micros(started.elapsed()));
            }
        }
        let [direct, traced] = latencies.map(|mut all| percentile(&mut all, 50));
        let what = format!("median, {:.1} KB of {name}", body.len() as f64 / 1e3);
        table::row(&what, "µs", traced - direct, Some(direct), Target::Absolute(500.0));
    }
}

async fn memory(plane: &Plane) {
    let admin = plane.namespace("large", "").await.admin;
    for index in 0..OBJECTS {
        let object = objects::config_map(&format!("map-{index}"), &"<".repeat(BRACKETS));
        let labels = json!({"metadata": {"labels": {"fifth": (index % 5).to_string()}}});
        admin.create(&objects::with(&object, labels)).await.unwrap();
    }
    table::heading("trace: peak memory through a list", "a fifth");
    for (what, query) in [("in one response", ""), ("in pages of 25", "limit=25")] {
        let (_, a_fifth) = list(plane, &format!("{query}&labelSelector=fifth=0")).await;
        let (bytes, whole) = list(plane, query).await;
        table::row(
            &format!("{} MB {what}", bytes / 1_000_000),
            "MiB",
            whole,
            Some(a_fifth),
            Target::TimesBaseline(1.5),
        );
    }
}

/// Reads a list through a new proxy. Gives its length in bytes, and the proxy's peak memory.
async fn list(plane: &Plane, query: &str) -> (usize, f64) {
    let (process, client) = start(plane).await;
    let (mut bytes, mut next) = (0, Some(String::new()));
    while let Some(token) = next {
        let path = format!("/api/v1/namespaces/large/configmaps?{query}&continue={token}");
        let mut body = send(&client, "GET", &path, "application/json", Bytes::new()).await;
        let mut head = Vec::new();
        while let Some(frame) = body.frame().await {
            let data = frame.unwrap().into_data().unwrap();
            bytes += data.len();
            head.extend(data.iter().take(1024 - head.len()));
        }
        let head = String::from_utf8(head).unwrap();
        next = head.split_once(r#""continue":""#).map(|(_, rest)| rest.split('"').next().unwrap().to_owned());
    }
    (bytes, process.peak_mib())
}
