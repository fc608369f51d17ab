//! The real `churnguard serve`, registered with a plane.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    time::Instant,
};

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::Value;

use super::{
    Actor, Metrics, Port, Process, Report, eventually, http_get, objects, run, scratch, step_aside, tools,
};

pub struct GuardBuilder {
    kubeconfig: PathBuf,
    config: Option<String>,
    args: Vec<String>,
}

impl GuardBuilder {
    pub fn new(kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.into(), config: None, args: Vec::new() }
    }

    /// The text of the configuration file.
    pub fn config(mut self, text: &str) -> Self {
        self.config = Some(text.into());
        self
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    /// Starts the guard without waiting for it, for tests in which it should fail.
    pub fn spawn(self) -> Guard {
        let dir = scratch("guard");
        let metrics = Port::reserve();
        let mut command = Command::new(tools::churnguard());
        command.current_dir(&dir).arg("serve").arg("--kubeconfig").arg(&self.kubeconfig);
        command.args(["--listen=127.0.0.1:0", "--cert-dir=certs", "--report=report.json"]);
        command.arg(format!("--metrics-listen={}", metrics.addr())).args(&self.args);
        if let Some(text) = &self.config {
            fs::write(dir.join("config.yaml"), text).unwrap();
            command.arg("--config=config.yaml");
        }
        let process = Process::spawn(&mut command, &dir.join("churnguard.log"));
        Guard { process, dir, kubeconfig: self.kubeconfig, metrics, latest: tokio::sync::Mutex::default() }
    }

    /// Starts the guard and waits for its ready line, which says that the API server calls it.
    pub async fn start(self) -> Guard {
        let guard = self.spawn();
        eventually("the guard's ready line", async || {
            guard.process.assert_running();
            guard.log().contains(r#""message":"ready""#).then_some(())
        })
        .await;
        guard
    }
}

/// A running guard. Dropping it kills it, which leaves its webhooks registered.
pub struct Guard {
    pub process: Process,
    /// Its working folder, with `certs/`, `config.yaml` and, once it has stopped, `report.json`.
    pub dir: PathBuf,
    kubeconfig: PathBuf,
    metrics: Port,
    latest: tokio::sync::Mutex<Option<(Instant, Report)>>,
}

impl Guard {
    pub fn metrics_addr(&self) -> SocketAddr {
        self.metrics.addr()
    }

    pub async fn metrics(&self) -> Metrics {
        let scrape = http_get(self.metrics.addr(), "/metrics").await;
        Metrics(scrape.unwrap_or_else(|| panic!("the guard serves no metrics:\n{}", self.log())).1)
    }

    /// All that it has printed, on both outputs.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Replaces the configuration file in one step. The guard must have been started with one.
    pub fn reconfigure(&self, text: &str) {
        let next = self.dir.join("config.next");
        fs::write(&next, text).unwrap();
        fs::rename(next, self.dir.join("config.yaml")).unwrap();
    }

    /// What `churnguard report -o json` prints now, which trails the guard's memory by some seconds.
    /// Tests that ask at the same time share one run of the command.
    pub async fn report(&self) -> Report {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some((started, report)) = &*latest
            && *started >= asked
        {
            return report.clone();
        }
        let started = Instant::now();
        let mut command = Command::new(tools::churnguard());
        command.args(["report", "-o", "json", "--kubeconfig"]).arg(&self.kubeconfig);
        let report = Report::parse(&run(command).await.ok());
        latest.insert((started, report)).1.clone()
    }

    /// As [`Self::report`], once the guard's Lease says that the reports hold every write up to now.
    pub async fn current_report(&self) -> Report {
        step_aside();
        let now = Timestamp::now();
        let admin = Actor::connect(&self.kubeconfig, "admin").await.within("default");
        let lease = objects::named("coordination.k8s.io/v1", "Lease", "churnguard");
        eventually("the reports to catch up", async || {
            self.process.assert_running();
            let lease = admin.get(&lease).await.ok()?;
            let heartbeat = lease["metadata"]["annotations"]["churnguard.dev/heartbeat"].as_str()?;
            let heartbeat: Value = serde_json::from_str(heartbeat).unwrap();
            let reported_until: Timestamp = heartbeat["reportedUntil"].as_str()?.parse().unwrap();
            (reported_until >= now).then_some(())
        })
        .await;
        self.report().await
    }

    /// Sends SIGTERM, checks that it ends well, and returns what it wrote for `--report`.
    pub async fn stop(&self) -> Report {
        let status: ExitStatus = self.process.stop().await;
        assert!(status.success(), "the guard ended with {status}:\n{}", self.log());
        Report::parse(&fs::read_to_string(self.dir.join("report.json")).unwrap())
    }

    /// Raises its webhooks' timeout from 1 s to 30, an edit that the guard leaves alone. On a busy machine
    /// the API server would otherwise now and then go ahead without the answer, and exact counts would be off.
    pub async fn extend_timeouts(&self) {
        let admin = Actor::connect(&self.kubeconfig, "admin").await;
        for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
            let named = objects::named("admissionregistration.k8s.io/v1", kind, "churnguard");
            eventually("the timeouts to be edited", async || {
                let mut stored = admin.get(&named).await.unwrap();
                for webhook in stored["webhooks"].as_array_mut().unwrap() {
                    webhook["timeoutSeconds"] = 30.into();
                }
                admin.replace(&stored).await.ok()
            })
            .await;
        }
    }

    pub fn kill(&self) {
        self.process.kill();
    }

    /// Makes it hang: its port stays open and nothing answers.
    pub fn freeze(&self) {
        self.process.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.process.signal(Signal::CONT);
    }
}
