//! Well-formed reviews: their answers, their counts and their log lines.

use std::{fs, sync::Arc, thread};

use base64::{Engine, engine::general_purpose::STANDARD};
use churnguard_harness::webhook::{Fill, Kind, Server, Template, Traffic, padded_no_op, review, sample};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};

const OPERATOR: &str = "system:serviceaccount:shop:web-operator";

#[tokio::test]
async fn the_sample_no_op_is_allowed_counted_and_logged_once() {
    let server = Server::start(&["--report=report.json"]).await;
    let mut client = server.connect();
    let no_op = sample("no-op-update");
    for _ in 0..12 {
        assert!(client.post("/mutate", &no_op).response()["patch"].is_null());
        let answer = client.validate(&no_op);
        let response = answer.response();
        assert!(answer.body.contains(r#""apiVersion":"admission.k8s.io/v1""#));
        assert_eq!(response["uid"], "1d9a4c70-6b2e-4f15-8c3d-7e5f0a9b2c41");
        assert_eq!(response["allowed"], true);
        assert_eq!(response["auditAnnotations"]["verdict"], "no_op");
    }
    let labels = [
        ("controller", OPERATOR),
        ("resource", "deployments.apps"),
        ("verdict", "no_op"),
        ("action", "allowed"),
    ];
    assert_eq!(server.metric("requests_total", &labels).await, 12);
    assert_eq!(server.logged("finding").await["controller"], OPERATOR);
    let kind = [("kind", "no_op")];
    assert_eq!(server.metric("findings", &kind).await, 1);
    assert_eq!(server.metric("findings_raised_total", &kind).await, 1);

    assert!(server.process.stop().await.success());
    assert_eq!(server.lines("finding").len(), 1);
    let report: Value = serde_json::from_slice(&fs::read(server.dir.join("report.json")).unwrap()).unwrap();
    assert_eq!(report["findings"][0]["count"], 12);
}

#[tokio::test]
async fn the_sample_recreation_is_annotated() {
    let server = Server::start(&[]).await;
    let mut client = server.connect();
    client.validate(sample("delete")).response();
    let response = client.post("/mutate", sample("create")).response();
    assert_eq!(response["patchType"], "JSONPatch");
    let patch = STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
    let patch: json_patch::Patch = serde_json::from_slice(&patch).unwrap();
    let mut create: Value = serde_json::from_str(&sample("create")).unwrap();
    let object = &mut create["request"]["object"];
    json_patch::patch(object, &patch).unwrap();
    assert_eq!(object["metadata"]["annotations"], json!({"churnguard.dev/recreated": "1"}));
    client.validate(create.to_string()).response();
    let labels = [("verdict", "recreate"), ("action", "annotated")];
    assert_eq!(server.metric("requests_total", &labels).await, 1);
}

#[tokio::test]
async fn a_rejection_is_a_429_that_invites_no_retry() {
    let server = Server::start(&["--mode=strict"]).await;
    let response = server.connect().validate(sample("no-op-update")).response();
    assert_eq!(response["allowed"], false);
    assert_eq!(response["status"]["code"], 429);
    assert!(response["status"]["details"].is_null());
    let message = response["status"]["message"].as_str().unwrap();
    assert!(message.contains("churnguard"), "{message}");
}

#[tokio::test]
async fn the_probe_is_answered_by_name_and_dry_runs_leave_no_trace() {
    let mut command = Server::command(&["--mode=strict"]);
    command.env("POD_NAME", "guard-0");
    let server = Server::run(command, churnguard_harness::scratch("server")).await;
    let dry = |name| sample(name).replace(r#""dryRun": false"#, r#""dryRun": true"#);
    let mut client = server.connect();
    assert_eq!(client.validate(dry("no-op-update")).response()["allowed"], true);
    let probe =
        dry("create").replace("route.openshift.io", "churnguard.dev").replace("routes", "churnreports");
    let version = env!("CARGO_PKG_VERSION");
    let warning = format!("churnguard probe: version={version} mode=strict replica=guard-0");
    assert_eq!(client.validate(probe).response()["warnings"], json!([warning]));
    assert_eq!(server.metric("requests_total", &[]).await, 0);
}

#[tokio::test]
async fn http2_is_served() {
    let server = Server::start(&[]).await;
    let address = server.endpoint.address;
    let mut tls = (*server.endpoint.tls).clone();
    tls.alpn_protocols = vec![b"h2".to_vec()];
    let socket = tokio::net::TcpStream::connect(address).await.unwrap();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(tls));
    let stream = connector.connect("localhost".try_into().unwrap(), socket);
    let stream = stream.await.unwrap();
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);

    let calls = (0..8).map(|_| {
        let body = Full::new(bytes::Bytes::from(padded_no_op(300_000)));
        let request = hyper::Request::post(format!("https://{address}/validate")).body(body);
        let mut sender = sender.clone();
        async move {
            let response = sender.send_request(request.unwrap()).await.unwrap();
            response.collect().await.unwrap().to_bytes()
        }
    });
    for body in futures::future::join_all(calls).await {
        let answer: Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(answer["response"]["auditAnnotations"]["verdict"], "no_op");
    }
}

#[tokio::test]
async fn racing_reviews_of_one_object_are_each_counted() {
    let server = Server::start(&["--report=report.json"]).await;
    let no_op = sample("no-op-update");
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let mut client = server.connect();
                for _ in 0..50 {
                    assert_eq!(client.validate(&no_op).response()["allowed"], true);
                }
            });
        }
    });
    assert_eq!(server.metrics().await.verdicts(OPERATOR, "no_op"), 800);
    server.logged("finding").await;
    server.process.stop().await;
    assert_eq!(server.lines("finding").len(), 1);
    let report = fs::read_to_string(server.dir.join("report.json")).unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["findings"][0]["count"], 800);
}

#[tokio::test]
async fn the_metrics_name_the_culprits_among_many_healthy_writers() {
    let server = Server::start(&[]).await;
    let mut client = server.connect();
    let route = Template::widget(900);
    let fill = |key, uid| Some(Fill { key, uid, ..Fill::default() });
    for key in 1000..3400 {
        client.validate(review(&route, &format!("healthy-{key}"), None, fill(key, key)));
    }
    let culprit = |key| format!("system:serviceaccount:hosted-{key}:operator");
    for key in 0..200 {
        client.validate(review(&route, &culprit(key), fill(key, key * 2), None));
        client.validate(review(&route, &culprit(key), None, fill(key, key * 2 + 1)));
    }
    let metrics = server.metrics().await;
    for key in 0..200 {
        assert_eq!(metrics.verdicts(&culprit(key), "recreate"), 1);
    }
    assert!(metrics.verdicts("other", "changed") > 0);
    assert_eq!(server.metric("requests_total", &[]).await, 2800);
}

#[tokio::test]
async fn a_user_name_cannot_break_out_of_its_label() {
    let server = Server::start(&[]).await;
    let user = json!("eve\"} 1\\\nforged_metric 1").to_string();
    let review = sample("no-op-update").replace(&format!("\"{OPERATOR}\""), &user);
    server.connect().validate(review).response();
    let page = server.metrics().await.0;
    assert!(page.contains(r#"{controller="eve\"} 1\\",resource="#), "{page}");
    assert!(!page.contains("\nforged_metric"));
}

#[tokio::test]
async fn every_sort_of_write_to_every_kind_gets_its_verdict() {
    let traffic = Traffic::new(6000);
    let server = Server::start(&[]).await;
    let mut client = server.connect();
    let mut verdict = |review: String| {
        let response = client.validate(review).response();
        let verdict = response["auditAnnotations"]["verdict"].as_str();
        verdict.unwrap_or("changed").to_owned()
    };
    for (n, kind) in (0..20).zip(Kind::ALL.into_iter().cycle()) {
        assert_eq!(verdict(traffic.review(kind, n)), kind.verdict(), "{n}");
        assert_eq!(verdict(traffic.recreation(100 + n, false)), "changed", "{n}");
        assert_eq!(verdict(traffic.recreation(100 + n, true)), "recreate", "{n}");
    }
}
