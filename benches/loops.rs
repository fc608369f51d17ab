//! How much traffic `enforce` takes away, with the default thresholds and in real time: ten minutes.
//!
//! Each faulty controller runs twice at once on one real API server, in an audited and an enforced namespace.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should say so loudly")]

use std::time::Duration;

use churnguard_harness::{Actor, Controller, Namespace, Outcome, Style, faults, objects, shared};
use serde_json::Value;

/// Long enough for many rounds of rejections, and for the long pass that follows five minutes of them.
const SPAN: Duration = Duration::from_mins(10);

/// Creates `object`, and runs a controller that requeues after `period_ms` and backs off on errors.
async fn run<F>(
    name: &str,
    mode: &str,
    (object, period_ms): (Value, u64),
    reconcile: impl Fn(Actor, u64) -> F + Send + 'static,
) -> Actor
where
    F: Future<Output = Outcome<()>> + Send,
{
    let namespace = Namespace::shared(&format!("{name}-{period_ms}-{mode}"), mode).await;
    let operator = namespace.controller("operator").await;
    operator.create(&object).await.unwrap();
    let controller = Controller::new(&operator).every_ms(period_ms).run(reconcile);
    tokio::time::sleep(SPAN).await;
    controller.stop().await;
    operator
}

async fn recreations(mode: &str, period_ms: u64) -> u64 {
    let route = || objects::route("ignition-server");
    let reconcile = move |operator, _| async move { faults::recreate(&operator, &route()).await.map(drop) };
    run("recreate", mode, (route(), period_ms), reconcile).await.succeeded("DELETE")
}

/// Rejected ones are included, since they cost the API server as much.
async fn no_ops(mode: &str) -> u64 {
    let console = || objects::deployment("console");
    let reconcile =
        move |operator, _| async move { faults::overwrite(&operator, &console()).await.map(drop) };
    let operator = run("no-op", mode, (console(), 100), reconcile).await;
    operator.succeeded("PUT") + operator.rejections()
}

async fn stored_timestamps(mode: &str) -> u64 {
    let kafka = |tick| faults::ready_at(&objects::widget("kafka"), tick);
    let reconcile = move |operator, tick| async move {
        faults::write(&operator, Style::Put, "status", &kafka(tick)).await.map(drop)
    };
    let operator = run("timestamp", mode, (kafka(0), 200), reconcile).await;
    operator.succeeded("PUT") - shared().await.guard.metrics().await.actions(&operator.name, "absorbed")
}

async fn compare(what: &str, count: impl AsyncFn(&str) -> u64) {
    let (audit, enforce) = tokio::join!(count("audit"), count("enforce"));
    let fewer = 100.0 * (1.0 - enforce as f64 / audit as f64);
    println!("{what:<40} audit {audit:>5}   enforce {enforce:>4}   {fewer:.1}% fewer");
}

#[tokio::main]
async fn main() {
    tokio::join!(
        compare("recreations, at 5 a second", async |mode| { recreations(mode, 200).await }),
        compare("recreations, at one every 4 s", async |mode| { recreations(mode, 4000).await }),
        compare("no-op requests, at 10 a second", no_ops),
        compare("stored timestamps, at 5 a second", stored_timestamps)
    );
}
