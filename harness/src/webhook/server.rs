//! A webhook process with no cluster behind it, and what it costs.

use std::{fs, net::SocketAddr, path::PathBuf, process::Command, time::Duration};

use serde_json::Value;

use super::{Client, Endpoint};
use crate::{Metrics, Process, eventually, http_get, scratch, tools};

pub struct Server {
    pub process: Process,
    /// Its working folder, with the certificate in `certs/`.
    pub dir: PathBuf,
    pub endpoint: Endpoint,
    pub metrics: SocketAddr,
}

impl Server {
    /// `churnguard serve` on free ports.
    pub fn command(args: &[&str]) -> Command {
        let mut command = Command::new(tools::churnguard());
        command.args(["serve", "--cert-dir=certs"]);
        command.args(["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]);
        command.args(args);
        command
    }

    pub async fn start(args: &[&str]) -> Self {
        Self::run(Self::command(args), scratch("server")).await
    }

    /// Starts with `config.yaml` holding this text.
    pub async fn configured(config: &str) -> Self {
        let dir = scratch("server");
        fs::write(dir.join("config.yaml"), config).unwrap();
        Self::run(Self::command(&["--config=config.yaml"]), dir).await
    }

    /// Runs a command that logs `listening` and `ready` as `serve` does.
    pub async fn run(mut command: Command, dir: PathBuf) -> Self {
        let process = Process::spawn(command.current_dir(&dir), &dir.join("log"));
        logged(&process, "ready").await;
        let listening = logged(&process, "listening").await;
        let address = |key: &str| listening[key].as_str().unwrap().parse().unwrap();
        let certificate = fs::read(dir.join("certs/tls.crt")).unwrap();
        Self {
            endpoint: Endpoint::new(address("webhook"), &certificate),
            metrics: address("metrics"),
            process,
            dir,
        }
    }

    pub fn connect(&self) -> Client {
        self.endpoint.connect()
    }

    pub async fn metrics(&self) -> Metrics {
        Metrics(http_get(self.metrics, "/metrics").await.unwrap().1)
    }

    /// A whole-numbered metric, summed over the series with these labels.
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        let name = format!("churnguard_{name}");
        self.metrics().await.sum(&name, labels) as u64
    }

    /// Waits for a log line with this message.
    pub async fn logged(&self, message: &str) -> Value {
        logged(&self.process, message).await
    }

    /// The log lines with this message so far.
    pub fn lines(&self, message: &str) -> Vec<Value> {
        lines(&self.process, message)
    }

    /// The CPU time of all its threads, user and system, from the scheduler's own count.
    pub fn cpu(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.pid())).unwrap();
        let nanos = threads.filter_map(|thread| {
            let stat = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
            stat.split(' ').next()?.parse::<u64>().ok()
        });
        Duration::from_nanos(nanos.sum())
    }
}

fn lines(process: &Process, message: &str) -> Vec<Value> {
    let log = process.log();
    let lines = log.lines().flat_map(serde_json::from_str::<Value>);
    lines.filter(|line| line["message"] == message).collect()
}

async fn logged(process: &Process, message: &str) -> Value {
    eventually(message, async || {
        lines(process, message).pop().or_else(|| {
            process.assert_running();
            None
        })
    })
    .await
}
