//! Times `top` and `report` through a real API server: on a small report, and on 500 controllers with 50 findings each.
//!
//! No two findings can be grouped, and each has all of its evidence, which is the most work. `kubectl get --raw` only
//! fetches the same list.

#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

use std::time::{Duration, Instant};

use churnguard::cluster::ChurnReport;
use churnguard::report::{Cause, Finding, FindingKind, RecentWrite, Severity, Timeline, UnderEnforce};
use churnguard_harness::{Plane, Ran, Report, scratch, table};
use jiff::Timestamp;
use serde_json::{Value, json};

/// Controllers, and findings of each.
const SIZES: [(u64, u64); 2] = [(5, 2), (500, 50)];
const FIELD: &str = "status.conditions[type=Ready].lastTransitionTime";
const RUNS: usize = 7;
const LIST: &str = "/apis/churnguard.dev/v1alpha1/churnreports?resourceVersion=0";

fn stored_report(index: u64, findings: u64) -> Value {
    let controller = format!("system:serviceaccount:team-{index}:operator-{index}");
    let (now, hour_ago) = (Timestamp::now(), Timestamp::now() - Duration::from_mins(59));
    let write = RecentWrite {
        time: now,
        verb: "update".into(),
        writer: controller.clone(),
        object: "first".into(),
        fields: vec![FIELD.into()],
        audit_id: None,
    };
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
        first_seen: hour_ago,
        last_seen: now,
        active_since: Some(hour_ago),
        fields: vec![FIELD.into()],
        recent: vec![write.clone(); 5],
        timeline: Timeline {
            start: hour_ago,
            step_seconds: 60,
            counts: (0..60).map(|step| 10 + step % 7).collect(),
        },
        under_enforce: Some(UnderEnforce::Absorbed),
        under_enforce_reason: "Only the time inside a condition moves, and nobody needs that.".into(),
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
        "findings": (0..findings).map(finding).collect::<Vec<_>>(),
    })
}

async fn time(what: &str, run: impl AsyncFn() -> Ran) {
    let (mut times, mut bytes) = (Vec::<Duration>::new(), 0);
    let cpu_before = table::cpu_of_children();
    for _ in 0..RUNS {
        let start = Instant::now();
        bytes = run().await.ok().len();
        times.push(start.elapsed());
    }
    times.sort();
    let (median, slowest) = (times[RUNS / 2].as_millis(), times[RUNS - 1].as_millis());
    let cpu = (table::cpu_of_children() - cpu_before) * 1000.0 / RUNS as f64;
    println!("{what:32} {median:6} ms {slowest:6} ms {cpu:6.0} ms {:8} KB", bytes / 1000);
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let plane = Plane::start().await;
    // It leaves the CRD behind. Running, it would expire reports that it did not make.
    plane.guard().start().await.stop().await;
    let admin = plane.admin().await;
    for (controllers, findings) in SIZES {
        plane.kubectl(&["delete", "churnreports", "--all"]).await.ok();
        for index in 0..controllers {
            admin.create(&stored_report(index, findings)).await.unwrap();
        }
        let json = plane.churnguard(&["report", "-o", "json"]).await.ok();
        assert_eq!(Report::parse(&json).findings.len() as u64, controllers * findings);
        let baseline = scratch("views").join("baseline.json");
        std::fs::write(&baseline, json).unwrap();

        println!("\n{controllers} controllers, {findings} findings each");
        println!("{:32} {:>9} {:>9} {:>9} {:>11}", "", "median", "slowest", "mean CPU", "output");
        time("kubectl get --raw", async || plane.kubectl(&["get", "--raw", LIST]).await).await;
        let formats =
            ["text", "json", "yaml", "markdown", "html", "junit"].map(|format| format!("report -o {format}"));
        for line in ["top", "top -o wide"].into_iter().chain(formats.iter().map(String::as_str)) {
            time(line, async || plane.churnguard(&line.split(' ').collect::<Vec<_>>()).await).await;
        }
        let flag = format!("--baseline={}", baseline.display());
        time("report --baseline", async || plane.churnguard(&["report", &flag]).await).await;
    }
}
