//! The plain HTTP port: `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    middleware::map_request,
    response::Response,
    routing::any,
};
use hyper::StatusCode;
use tokio::sync::Mutex;

use super::{connections, control::Control, fault::Fault, metrics::Metrics, response};
use crate::{clock, engine::Engine, tls::Resolver};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the metrics port serves.
pub struct Monitor {
    pub engine: Arc<Engine>,
    pub metrics: Arc<Metrics>,
    pub control: Arc<Control>,
    pub certificate: Arc<Resolver>,
    /// One scrape at a time, so that many at once cost one thread.
    pub scraping: Arc<Mutex<()>>,
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> Response {
    let scraping = monitor.scraping.clone().lock_owned().await;
    // Off the threads that answer reviews.
    let scrape = tokio::task::spawn_blocking(move || {
        let _scraping = scraping;
        monitor.scrape()
    });
    match scrape.await {
        Ok(Ok(page)) => response::of_type(StatusCode::OK, OPEN_METRICS, page),
        _ => response::text(Fault::Internal.status(), Fault::Internal),
    }
}

async fn readiness(State(monitor): State<Arc<Monitor>>) -> Response {
    if monitor.control.readiness().now {
        response::text(StatusCode::OK, "ok")
    } else {
        response::text(StatusCode::SERVICE_UNAVAILABLE, "not ready")
    }
}

impl Monitor {
    pub fn router(self) -> Router {
        Router::new()
            .route("/metrics", any(metrics))
            .route("/healthz", any(async || response::text(StatusCode::OK, "ok")))
            .route("/readyz", any(readiness))
            .route_layer(map_request(async |request: Request| {
                connections::note_served(&request);
                request
            }))
            .fallback(async |request: Request| response::not_found(request))
            .with_state(Arc::new(self))
    }

    fn scrape(&self) -> Result<String, std::fmt::Error> {
        let metrics = &self.metrics;
        metrics.active.set(self.control.is_open().into());
        if let Some(identity) = self.certificate.current() {
            (metrics.certificate_expiry).set(identity.not_after().as_second());
        }
        metrics.set_gauges(&self.engine.gauges(clock::now()));
        metrics.set_dropped(self.engine.dropped());
        metrics.encode()
    }
}
