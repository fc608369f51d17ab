//! The findings of a trace, and the old objects that it learns from the client's own reads.

use http_body_util::BodyExt;
use serde_json::json;

use super::{PROTOBUF, Tracing, body_of, send};
use crate::harness::*;

#[tokio::test]
async fn recreations_cosmetic_writes_and_failures_are_found() {
    let (_namespace, tracing, operator) = Tracing::in_namespace("trace-kinds").await;
    faults::recreate_route(&operator, 3).await;
    operator.create(&objects::widget("clock")).await.unwrap();
    for tick in 0..=6 {
        let ready = faults::ready_at(&objects::widget("clock"), tick);
        operator.update(Style::MergePatch, "status", &ready).await.unwrap();
    }
    let exists = objects::config_map("exists", "x");
    operator.create(&exists).await.unwrap();
    for _ in 0..25 {
        assert_eq!(operator.create(&exists).await.unwrap_err().code, 409);
    }
    let ended = tracing.stop().await;
    let expected = [
        "cosmetic x6 by operator on widgets.example.test clock",
        "failing x25 by operator on configmaps exists",
        "recreate x3 by operator on routes.route.openshift.io ignition-server",
    ];
    assert_eq!(ended.summaries(), expected);
    assert_eq!(ended.code, Some(1));
}

#[tokio::test]
async fn real_changes_under_a_watch_and_dry_runs_are_quiet() {
    let (_namespace, tracing, operator) = Tracing::in_namespace("trace-quiet").await;
    let watch =
        send(&operator, "GET /api/v1/namespaces/trace-quiet/configmaps?watch=1&resourceVersion=0", &[], "")
            .await;
    let reading = tokio::spawn(watch.into_body().collect_bytes());
    operator.create(&objects::config_map("busy", "")).await.unwrap();
    let dry = operator.clone().dry_running();
    for count in 0..30 {
        let changed = objects::config_map("busy", &count.to_string());
        operator.update(Style::MergePatch, "", &changed).await.unwrap();
        dry.replace(&changed).await.unwrap();
        dry.delete(&changed).await.unwrap();
    }
    let ended = tracing.stop().await;
    ended.assert_quiet();
    assert!(!ended.printed.contains("could not be compared"), "{}", ended.printed);
    reading.abort();
}

#[tokio::test]
async fn a_list_supplies_the_old_object_also_in_gzip_and_across_namespaces() {
    let (namespace, tracing, operator) = Tracing::in_namespace("trace-lists").await;
    for (name, accept) in [("listed-as-json", "application/json"), ("listed-as-protobuf", PROTOBUF)] {
        // The API server compresses from 128 KiB.
        let large = objects::config_map(name, &"x".repeat(140_000));
        namespace.admin.create(&large).await.unwrap();
        let list = format!("GET /api/v1/configmaps?fieldSelector=metadata.name={name}");
        let response = send(&operator, &list, &[("accept", accept), ("accept-encoding", "gzip")], "").await;
        assert_eq!(response.headers()["content-encoding"], "gzip");
        body_of(response).await;
        for _ in 0..5 {
            operator.patch(&large, "", json!({})).await.unwrap();
        }
    }
    let expected = ["no_op x10 by operator on configmaps listed-as-json,listed-as-protobuf"];
    assert_eq!(tracing.stop().await.summaries(), expected);
}

#[tokio::test]
async fn a_watch_shows_what_others_changed_and_deleted() {
    for (name, accept) in [("trace-watch-json", "application/json"), ("trace-watch-protobuf", PROTOBUF)] {
        let (namespace, tracing, operator) = Tracing::in_namespace(name).await;
        let watch = format!("GET /api/v1/namespaces/{name}/secrets?watch=true&resourceVersion=0");
        let mut events = send(&operator, &watch, &[("accept", accept)], "").await.into_body();
        // Each marker is a later event, so once it has come, so has all that went before.
        let mut markers = 0;
        let mut catch_up = async || {
            markers += 1;
            let (marker, mut seen) = (format!("marker-{markers}"), String::new());
            namespace.admin.create(&objects::secret(&marker, "")).await.unwrap();
            while !seen.contains(&marker) {
                seen += &String::from_utf8_lossy(
                    &events.frame().await.expect(&seen).unwrap().into_data().unwrap(),
                );
            }
        };
        let (shared, healed) = (objects::secret("shared", "x"), objects::secret("healed", "x"));
        operator.create(&shared).await.unwrap();
        operator.create(&healed).await.unwrap();
        for count in 0..5 {
            namespace
                .admin
                .patch(&shared, "", json!({"metadata": {"labels": {"n": count.to_string()}}}))
                .await
                .unwrap();
            namespace.admin.delete(&healed).await.unwrap();
            catch_up().await;
            operator.patch(&shared, "", json!({})).await.unwrap();
            operator.create(&healed).await.unwrap();
        }
        let ended = tracing.stop().await;
        let [no_op, recreate] = &ended.summaries()[..] else { panic!("{}", ended.printed) };
        assert_eq!(no_op, "no_op x5 by operator on secrets shared");
        assert!(
            recreate.starts_with("recreate x5") && ended.printed.contains("another client"),
            "{}",
            ended.printed
        );
    }
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_passed_on_and_rules_out_quiet() {
    let (namespace, tracing, operator) = Tracing::in_namespace("trace-unreadable").await;
    let post = "POST /api/v1/namespaces/trace-unreadable/configmaps";
    for (content_type, body) in [
        ("application/json", "{\"kind\":".to_owned()),
        ("application/json", "[".repeat(100_000)),
        ("application/yaml", "a: [".repeat(1000)),
        (PROTOBUF, "k8s\0\u{7f}".to_owned()),
        ("application/x-unknown", "?".to_owned()),
    ] {
        let answer = async |actor| {
            let (head, body) =
                send(actor, post, &[("content-type", content_type)], body.clone()).await.into_parts();
            (head.status, body.collect_bytes().await.unwrap())
        };
        assert_eq!(answer(&operator).await, answer(&namespace.admin).await);
    }
    let ended = tracing.stop().await;
    assert!(ended.printed.contains("5 writes went unexamined"), "{}", ended.printed);
    assert_eq!(ended.code, Some(2));
}
