//! How much traffic `enforce` takes away, with the default thresholds and in real time: about two minutes.
//!
//! Each faulty controller runs twice at once on one real API server, in an audited and an enforced namespace.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should say so loudly")]

use std::time::Duration;

use churnguard_harness::{Controller, Namespace, Style, faults, objects, shared};

/// Recreations in a minute, by a controller that requeues after `period_ms` and backs off on errors.
async fn recreations(mode: &str, period_ms: u64) -> u64 {
    let namespace = Namespace::shared(&format!("recreate-{period_ms}-{mode}"), mode).await;
    let operator = namespace.controller("operator").await;
    let controller = Controller::new(&operator).every_ms(period_ms).run(async |operator, _| {
        faults::recreate(&operator, &objects::route("ignition-server")).await.map(drop)
    });
    tokio::time::sleep(Duration::from_mins(1)).await;
    controller.stop().await;
    operator.succeeded("DELETE")
}

/// UPDATEs sent in two minutes, rejected ones included, by a controller that sends 20 no-ops a second.
async fn no_ops(mode: &str) -> u64 {
    let namespace = Namespace::shared(&format!("no-op-{mode}"), mode).await;
    let operator = namespace.controller("operator").await;
    operator.create(&objects::deployment("console")).await.unwrap();
    let controller = Controller::new(&operator).every_ms(50).run(async |operator, _| {
        faults::overwrite(&operator, &objects::deployment("console")).await.map(drop)
    });
    tokio::time::sleep(Duration::from_mins(2)).await;
    controller.stop().await;
    operator.succeeded("PUT") + operator.rejections()
}

/// Writes stored in a minute, by a controller that moves a time in status 5 times a second.
async fn stored_timestamps(mode: &str) -> u64 {
    let namespace = Namespace::shared(&format!("timestamp-{mode}"), mode).await;
    let operator = namespace.controller("operator").await;
    operator.create(&objects::widget("kafka")).await.unwrap();
    let controller = Controller::new(&operator).every_ms(200).run(async |operator, tick| {
        let status = faults::ready_at(&objects::widget("kafka"), tick);
        faults::write(&operator, Style::Put, "status", &status).await.map(drop)
    });
    tokio::time::sleep(Duration::from_mins(1)).await;
    controller.stop().await - shared().await.guard.metrics().await.actions(&operator.name, "absorbed")
}

async fn compare(what: &str, count: impl AsyncFn(&str) -> u64) {
    let (audit, enforce) = tokio::join!(count("audit"), count("enforce"));
    let fewer = 100.0 * (1.0 - enforce as f64 / audit as f64);
    println!("{what:<48} audit {audit:>5}   enforce {enforce:>4}   {fewer:.1}% fewer");
}

#[tokio::main]
async fn main() {
    tokio::join!(
        compare("recreations in a minute, at 5 a second", async |mode| { recreations(mode, 200).await }),
        compare("recreations in a minute, at 20 a second", async |mode| { recreations(mode, 50).await }),
        compare("no-op requests in two minutes, at 20 a second", no_ops),
        compare("stored timestamps in a minute, at 5 a second", stored_timestamps)
    );
}
