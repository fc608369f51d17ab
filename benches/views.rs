//! Times `top` and `report` on 500 controllers with 50 findings each, through a real API server.
//!
//! No two findings can be grouped, which is the most work. The baseline only fetches the same list.

#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

use std::time::{Duration, Instant};

use churnguard::cluster::ChurnReport;
use churnguard::report::{Cause, Finding, FindingKind, Severity};
use churnguard_harness::{Plane, Ran, Report};
use jiff::Timestamp;
use serde_json::{Value, json};

const CONTROLLERS: u64 = 500;
const FINDINGS_EACH: u64 = 50;
const RUNS: usize = 7;
const LIST: &str = "/apis/churnguard.dev/v1alpha1/churnreports?resourceVersion=0";

fn stored_report(index: u64) -> Value {
    let controller = format!("system:serviceaccount:team-{index}:operator-{index}");
    let finding = |n: u64| Finding {
        kind: FindingKind::Cosmetic,
        severity: Severity::Medium,
        cause: Some(Cause::Timestamp),
        controller: controller.clone(),
        field_manager: Some(format!("operator-{index}")),
        resource: format!("kind{n}s.example.com"),
        namespace: format!("team-{index}"),
        objects: vec![format!("first-{n}"), format!("second-{n}")],
        object_count: 2,
        count: 5 + (index * 7919 + n * 104_729) % 50_000,
        rate_per_minute: 12.5,
        first_seen: Timestamp::now(),
        last_seen: Timestamp::now(),
        fields: vec!["status.conditions[type=Ready].lastTransitionTime".into()],
        advice:
            "Set lastTransitionTime only when the condition's status changes, as `meta.SetStatusCondition` \
                 does, and skip the write when nothing else differs."
                .into(),
        ..Finding::default()
    };
    json!({
        "apiVersion": "churnguard.dev/v1alpha1", "kind": "ChurnReport",
        "metadata": {"name": ChurnReport::name_for(&controller)},
        "controller": controller,
        "findings": (0..FINDINGS_EACH).map(finding).collect::<Vec<_>>(),
    })
}

async fn time(what: &str, run: impl AsyncFn() -> Ran) {
    let (mut times, mut bytes) = (Vec::<Duration>::new(), 0);
    for _ in 0..RUNS {
        let start = Instant::now();
        bytes = run().await.ok().len();
        times.push(start.elapsed());
    }
    times.sort();
    let (median, slowest) = (times[RUNS / 2].as_millis(), times[RUNS - 1].as_millis());
    println!("{what:32} {median:6} ms {slowest:6} ms {:8} KB", bytes / 1000);
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let plane = Plane::start().await;
    // It leaves the CRD behind. Running, it would expire reports that it did not make.
    plane.guard().start().await.stop().await;
    let admin = plane.admin().await;
    for index in 0..CONTROLLERS {
        admin.create(&stored_report(index)).await.unwrap();
    }
    let read = Report::parse(&plane.churnguard(&["report", "-o", "json"]).await.ok());
    assert_eq!(read.findings.len() as u64, CONTROLLERS * FINDINGS_EACH);

    println!("{CONTROLLERS} controllers, {FINDINGS_EACH} findings each; target: under 1,000 ms");
    println!("{:32} {:>9} {:>9} {:>11}", "", "median", "slowest", "output");
    time("baseline: kubectl get --raw", async || plane.kubectl(&["get", "--raw", LIST]).await).await;
    time("top", async || plane.churnguard(&["top"]).await).await;
    for format in ["text", "json", "markdown", "html", "junit"] {
        time(&format!("report -o {format}"), async || plane.churnguard(&["report", "-o", format]).await)
            .await;
    }
}
