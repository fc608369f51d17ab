//! The plain HTTP port: `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use hyper::{Request, StatusCode, body::Incoming};
use tokio::sync::Mutex;

use super::{
    Control, Fault, Metrics,
    port::{self, Response, Site},
};
use crate::{clock, engine::Engine, tls::Resolver};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the metrics port serves.
#[derive(Clone)]
pub struct Monitor {
    pub engine: Arc<Engine>,
    pub metrics: Arc<Metrics>,
    pub control: Arc<Control>,
    pub certificate: Arc<Resolver>,
    /// One scrape at a time, so that many at once cost one thread.
    pub turn: Arc<Mutex<()>>,
}

#[derive(Debug, Clone, Copy)]
pub enum Page {
    Metrics,
    Health,
    Readiness,
}

impl Site for Monitor {
    type Route = Page;

    fn route(&self, path: &str) -> Option<Page> {
        match path {
            "/metrics" => Some(Page::Metrics),
            "/healthz" => Some(Page::Health),
            "/readyz" => Some(Page::Readiness),
            _ => None,
        }
    }

    async fn respond(&self, page: Page, _: Request<Incoming>) -> Response {
        match page {
            Page::Readiness if !self.control.readiness().now => {
                port::text(StatusCode::SERVICE_UNAVAILABLE, "not ready")
            }
            Page::Health | Page::Readiness => port::text(StatusCode::OK, "ok"),
            Page::Metrics => {
                let (monitor, turn) = (self.clone(), self.turn.clone().lock_owned().await);
                // Off the threads that answer reviews.
                let scrape = tokio::task::spawn_blocking(move || {
                    let _turn = turn;
                    monitor.scrape()
                });
                match scrape.await {
                    Ok(Ok(page)) => port::response(StatusCode::OK, OPEN_METRICS, page.into()),
                    _ => port::text(Fault::Internal.status(), Fault::Internal),
                }
            }
        }
    }
}

impl Monitor {
    fn scrape(&self) -> Result<String, std::fmt::Error> {
        let metrics = &self.metrics;
        metrics.active.set(self.control.is_open().into());
        if let Some(identity) = self.certificate.current() {
            (metrics.certificate_expiry).set(identity.not_after().as_second());
        }
        metrics.set_gauges(&self.engine.gauges(clock::now()));
        metrics.encode()
    }
}
