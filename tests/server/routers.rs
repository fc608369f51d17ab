//! The two routers, called with no socket.

use std::sync::Arc;

use axum::{Router, body::Body};
use churnguard::server::Monitor;
use churnguard_harness::webhook::{Answer, sample};
use http_body_util::BodyExt;
use hyper::Request;
use tower::ServiceExt;

use crate::in_process;

async fn call(router: &Router, method: &str, path: &str, body: impl Into<Body>) -> Answer {
    let request = Request::builder().method(method).uri(path).body(body.into()).unwrap();
    let (head, body) = router.clone().oneshot(request).await.unwrap().into_parts();
    let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    Answer { status: head.status.as_u16(), body }
}

#[tokio::test]
async fn reviews_are_served_only_at_the_token() {
    let webhook = in_process::webhook("");
    webhook.control.open(Some("c0ffee"));
    let (router, review) = (webhook.router(), sample("no-op-update"));
    for path in [
        "/",
        "/validate",
        "/validate/",
        "/validate/c0ffe",
        "/validate/c0ffef",
        "/validate/c0ffee/",
        "/validate/%630ffee",
        "/validate/%ff",
        "/validatec0ffee",
        "/validate?c0ffee",
        "/metrics",
    ] {
        for method in ["POST", "GET"] {
            assert_eq!(call(&router, method, path, review.clone()).await.status, 404, "{method} {path}");
        }
    }
    assert_eq!(call(&router, "GET", "/validate/c0ffee", "").await.status, 405);
    let mutated = call(&router, "POST", "/mutate/c0ffee", review.clone()).await.response();
    assert_eq!((&mutated["allowed"], mutated.get("auditAnnotations")), (&true.into(), None));
    let validated = call(&router, "POST", "/validate/c0ffee?timeout=1s", review).await.response();
    assert_eq!(validated["auditAnnotations"]["verdict"], "no_op");
}

#[tokio::test]
async fn a_review_that_cannot_be_read_is_allowed() {
    let webhook = in_process::webhook("");
    webhook.control.open(None);
    let (router, review) = (webhook.router(), sample("no-op-update"));
    let cut_short = review[..400].to_owned();
    let not_utf8 = [&review.as_bytes()[..400], b"\xff\xfe"].concat();
    let too_large = review + &" ".repeat(17 << 20);
    for body in [Body::from(cut_short), not_utf8.into(), too_large.into()] {
        let response = call(&router, "POST", "/validate", body).await.response();
        assert_eq!(response["allowed"], true);
        assert_eq!(response["auditAnnotations"]["verdict"], "unexamined");
    }
}

#[tokio::test]
async fn the_monitor_serves_health_readiness_and_metrics_and_no_reviews() {
    let webhook = in_process::webhook("");
    let monitor = Monitor {
        engine: webhook.engine,
        metrics: webhook.metrics,
        control: webhook.control.clone(),
        certificate: Arc::default(),
        scraping: Arc::default(),
    };
    let router = monitor.router();
    for (path, status) in [("/healthz", 200), ("/readyz", 503), ("/validate", 404), ("/", 404)] {
        assert_eq!(call(&router, "GET", path, "").await.status, status, "{path}");
    }
    webhook.control.set_ready(true);
    assert_eq!(call(&router, "GET", "/readyz", "").await.status, 200);
    assert!(call(&router, "GET", "/metrics", "").await.body.contains("churnguard_build_info"));
}
