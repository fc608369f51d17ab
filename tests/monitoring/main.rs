//! The dashboard and the alert rules, on a real Prometheus that scrapes the real guard.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

use std::{fmt::Write as _, fs, process::Command};

use churnguard_harness::{
    Guard, Plane, Port, Process, eventually, faults, http_get, objects, run, scratch, tools,
};
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ALERTS: &str = include_str!("../../manifests/chart/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../manifests/chart/files/dashboard.json");

/// Each alert's name and expression.
fn alerts() -> Vec<(String, String)> {
    let file: Value = serde_saphyr::from_str(ALERTS).unwrap();
    let rules = file["groups"][0]["rules"].as_array().unwrap().iter();
    rules.map(|rule| (text(&rule["alert"]), text(&rule["expr"]))).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

#[tokio::test]
async fn alerts_fire_when_they_should_and_only_then() {
    let mut promtool = Command::new(tools::installed("prometheus", "promtool"));
    promtool.current_dir(ROOT).args(["test", "rules", "tests/monitoring/alerts.test.yaml"]);
    run(promtool).await.ok();
}

#[test]
fn every_alert_has_a_test_and_a_runbook_entry() {
    for (name, _) in alerts() {
        assert!(include_str!("alerts.test.yaml").contains(&format!("- alertname: {name}\n")), "{name}");
        assert!(include_str!("../../docs/monitoring.md").contains(&format!("### {name}\n")), "{name}");
    }
}

struct Prometheus {
    process: Process,
    port: Port,
}

impl Prometheus {
    fn scraping(guard: &Guard) -> Self {
        let (dir, port) = (scratch("prometheus"), Port::reserve());
        let config = json!({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "1s"},
            "rule_files": [format!("{ROOT}/manifests/chart/files/alerts.yaml")],
            "scrape_configs": [{"job_name": "guard", "static_configs": [{"targets": [guard.metrics_addr()]}]}],
        });
        fs::write(dir.join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new(tools::installed("prometheus", "prometheus"));
        command.current_dir(&dir).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={}", port.addr()));
        Self { process: Process::spawn(&mut command, &dir.join("prometheus.log")), port }
    }

    /// Waits until the query gives a number, and returns its series.
    async fn series(&self, query: &str) -> Vec<Value> {
        let mut path = "/api/v1/query?query=".to_owned();
        query.bytes().for_each(|byte| write!(path, "%{byte:02X}").unwrap());
        eventually(query, async || {
            self.process.assert_running();
            let (status, body) = http_get(self.port.addr(), &path).await?;
            assert!(matches!(status, 200 | 503), "{query}: {body}");
            let answer: Value = serde_json::from_str(&body).ok()?;
            let series = answer["data"]["result"].as_array()?;
            series.iter().any(|one| one["value"][1] != "NaN").then(|| series.clone())
        })
        .await
    }
}

#[tokio::test]
async fn every_panel_has_data_and_every_alert_reads_series_that_exist() {
    let plane = Plane::start().await;
    let guard = plane.guard().start().await;
    let prometheus = Prometheus::scraping(&guard);
    let operator = plane.namespace("shop", "").await.controller("operator").await;
    let churn = churnguard_harness::Controller::new(&operator).every_ms(200);
    let _churn =
        churn.run(async |actor, _| faults::recreate(&actor, &objects::secret("key", "same")).await.map(drop));

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let variables =
                [("$__rate_interval", "1m"), ("$__range", "3h"), ("$controller", ".*"), ("$resource", ".*")];
            let query = variables
                .iter()
                .fold(text(&target["expr"]), |query, (name, value)| query.replace(name, value));
            let series = prometheus.series(&query).await;
            for label in text(&target["legendFormat"]).split("{{").skip(1) {
                let label = label.split("}}").next().unwrap();
                assert!(series[0]["metric"][label].is_string(), "{query} gives no {label}");
            }
            if panel["title"] == "Worst offenders" {
                let worst =
                    json!({"controller": operator.name, "resource": "secrets", "verdict": "recreate"});
                assert_eq!(series[0]["metric"], worst);
            }
        }
    }

    for (_, expression) in alerts() {
        let words = expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for metric in words.filter(|word| word.starts_with("churnguard_")) {
            prometheus.series(metric).await;
        }
    }
    prometheus.series(r#"ALERTS{alertname="ChurnguardSevereFinding", kind="recreate"}"#).await;
    let healthy = "Down|NotCalled|SeveralActive|Certificate.*|ConfigReloadFailed|WritesUnexamined";
    prometheus.series(&format!(r#"absent(ALERTS{{alertname=~"Churnguard({healthy})"}})"#)).await;
}
