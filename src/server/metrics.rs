//! Every metric, with its name and help text.

use std::{fmt, sync::Arc, time::Duration};

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use tokio::sync::mpsc;

use super::{fault::Fault, series::Requests};
use crate::{
    compare::Stage,
    engine::{Gauges, Notice},
    report::{Dropped, Finding, FindingKind, Severity},
};

const DURATION_BUCKETS: [f64; 11] =
    [0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.025, 0.1, 0.5, 1.0];

type Labelled<M, const N: usize> = Family<[(&'static str, &'static str); N], M>;

/// Clones of the public handles count into the same series.
pub struct Metrics {
    pub probe_success: Gauge,
    pub cluster_write_errors: Counter,
    pub config_reloaded: Gauge,
    pub certificate_reloaded: Gauge,
    pub(super) connections: Gauge,
    pub(super) refused: Refused,
    pub requests: Requests,
    pub(super) active: Gauge,
    breakers_open: Gauge,
    pub(super) certificate_expiry: Gauge,
    findings: Labelled<Gauge, 2>,
    findings_raised: Labelled<Counter, 2>,
    unexamined: Labelled<Counter, 1>,
    memory_dropped: Labelled<Counter, 1>,
    notices_dropped: Counter,
    mutate_duration: Histogram,
    validate_duration: Histogram,
    registry: Registry,
}

/// Callers that got no AdmissionReview back.
pub(super) struct Refused {
    pub(super) handshake: Counter,
    pub(super) not_found: Counter,
    pub(super) unreadable: Counter,
}

impl Metrics {
    pub fn new() -> Arc<Self> {
        let mut registry = Registry::with_prefix("churnguard");
        macro_rules! register {
            ($name:literal, $help:literal) => {
                register!($name, $help, Default::default())
            };
            ($name:literal, $help:literal, $metric:expr) => {
                add(&mut registry, $name, $help, $metric)
            };
        }
        let build: Labelled<Gauge, 1> = register!("build_info", "Always 1");
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        build.get_or_create(&version).set(1);
        let refused: Labelled<Counter, 1> = register!("refused", "Calls that got no review back");
        let refused = |cause| refused.get_or_create_owned(&[("cause", cause)]);
        let duration: Family<_, _, fn() -> Histogram> = register!(
            "review_duration_seconds",
            "Time from a review's headers to its answer",
            Family::new_with_constructor((|| Histogram::new(DURATION_BUCKETS)) as fn() -> _)
        );
        let metrics = Self {
            requests: register!("requests", "Reviews at the validating stage"),
            findings: register!("findings", "Findings that have not ended"),
            findings_raised: register!("findings_raised", "Findings raised"),
            breakers_open: register!("breakers_open", "Breakers that reject or absorb now"),
            unexamined: register!("unexamined", "Reviews allowed without being examined"),
            memory_dropped: register!("memory_dropped", "Findings and histories lost to a full memory"),
            connections: register!("connections", "Open connections to the webhook"),
            active: register!("active", "Whether this replica takes reviews"),
            probe_success: register!("probe_success", "Whether the API server's probe arrives"),
            certificate_expiry: register!(
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires"
            ),
            certificate_reloaded: register!(
                "certificate_last_reload_successful",
                "Whether the certificate files, as they are now, are in use"
            ),
            config_reloaded: register!(
                "config_last_reload_successful",
                "Whether the configuration file, as it is now, is in use"
            ),
            notices_dropped: register!("notices_dropped", "Log lines and Events left out"),
            cluster_write_errors: register!(
                "cluster_write_errors",
                "The guard's own writes to the API server that failed"
            ),
            refused: Refused {
                handshake: refused("handshake"),
                not_found: refused("not_found"),
                unreadable: refused("unreadable"),
            },
            mutate_duration: duration.get_or_create_owned(&[("stage", "mutate")]),
            validate_duration: duration.get_or_create_owned(&[("stage", "validate")]),
            registry,
        };
        metrics.config_reloaded.set(1);
        metrics.certificate_reloaded.set(1);
        // `increase()` misses the first step of a series that does not start at zero.
        for cause in Fault::CAUSES {
            metrics.unexamined.get_or_create_owned(&[("cause", cause)]);
        }
        for labels in finding_classes().map(finding_labels) {
            metrics.findings_raised.get_or_create_owned(&labels);
        }
        Arc::new(metrics)
    }

    /// Sends a notice if there is room, and counts it as dropped if there is none.
    pub fn pass_on(&self, notice: Notice, to: &mpsc::Sender<Notice>) {
        if let Err(mpsc::error::TrySendError::Full(_)) = to.try_send(notice) {
            self.notices_dropped.inc();
        }
    }

    pub fn count_raised(&self, finding: &Finding) {
        let labels = finding_labels((finding.kind, finding.severity));
        self.findings_raised.get_or_create(&labels).inc();
    }

    pub(super) fn set_gauges(&self, gauges: &Gauges) {
        let set = |gauge: &Gauge, count: usize| gauge.set(count.try_into().unwrap_or(i64::MAX));
        set(&self.breakers_open, gauges.open_breakers);
        for class in finding_classes() {
            let count = gauges.findings.get(&class).copied().unwrap_or_default();
            set(&self.findings.get_or_create(&finding_labels(class)), count);
        }
    }

    /// The engine keeps the totals, and scrapes come one at a time.
    pub(super) fn set_dropped(&self, dropped: Dropped) {
        for (what, total) in [("findings", dropped.findings), ("histories", dropped.histories)] {
            let counter = self.memory_dropped.get_or_create(&[("what", what)]);
            counter.inc_by(total.saturating_sub(counter.get()));
        }
    }

    pub(super) fn count_fault(&self, fault: Fault) {
        let labels = [("cause", fault.cause())];
        self.unexamined.get_or_create(&labels).inc();
    }

    pub(super) fn time(&self, stage: Stage, took: Duration) {
        let histogram = match stage {
            Stage::Mutating => &self.mutate_duration,
            Stage::Validating => &self.validate_duration,
        };
        histogram.observe(took.as_secs_f64());
    }

    pub(super) fn encode(&self) -> Result<String, fmt::Error> {
        let mut page = String::new();
        text::encode(&mut page, &self.registry)?;
        Ok(page)
    }
}

fn add<M>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M
where
    M: prometheus_client::registry::Metric + Clone,
{
    registry.register(name, help, metric.clone());
    metric
}

fn finding_labels((kind, severity): (FindingKind, Severity)) -> [(&'static str, &'static str); 2] {
    [("kind", kind.as_str()), ("severity", severity.as_str())]
}

fn finding_classes() -> impl Iterator<Item = (FindingKind, Severity)> {
    let of_kind = |&kind| Severity::ALL.iter().map(move |&severity| (kind, severity));
    FindingKind::ALL.iter().flat_map(of_kind)
}
