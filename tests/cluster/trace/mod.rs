//! `churnguard trace`, between real clients and a real API server.

mod clients;
mod command;
mod credentials;
mod findings;
mod protobuf;
mod suspects;
mod traffic;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use bytes::Bytes;
use hyper::{Request, Response};
use serde_json::Value;

use crate::harness::*;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// A `trace --check` with no command, which a test writes through.
struct Tracing {
    process: Process,
    kubeconfig: PathBuf,
    report: PathBuf,
}

/// How one ended.
struct Ended {
    code: Option<i32>,
    findings: Vec<Finding>,
    /// All that it printed, with each run of white space as one space.
    printed: String,
}

impl Tracing {
    async fn start(kubeconfig: &Path, args: &[&str]) -> Self {
        let dir = scratch("trace");
        let report = dir.join("report.json");
        let mut command = Command::new(tools::churnguard());
        command.args(["trace", "--check", "--report"]).arg(&report).args(args);
        let process =
            Process::spawn(command.env("KUBECONFIG", kubeconfig).env("TMPDIR", &dir), &dir.join("log"));
        let kubeconfig = eventually("the path of the kubeconfig", async || {
            process.assert_running();
            process.log().lines().map(PathBuf::from).find(|path| path.is_file())
        })
        .await;
        Self { process, kubeconfig, report }
    }

    /// A new namespace, a trace with the admin's rights, and the client `operator` behind it.
    async fn in_namespace(name: &str) -> (Namespace<'static>, Self, Actor) {
        let namespace = Namespace::shared(name, "").await;
        let tracing = Self::start(namespace.plane.kubeconfig(), &[]).await;
        let operator = tracing.client("operator").await.within(name);
        (namespace, tracing, operator)
    }

    async fn client(&self, name: &str) -> Actor {
        Actor::connect(&self.kubeconfig, name).await
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", scratch("home"));
        command
    }

    async fn stop(self) -> Ended {
        let code = self.process.stop().await.code();
        let findings = Report::parse(&fs::read_to_string(self.report).unwrap()).findings;
        Ended { code, findings, printed: self.process.log().split_whitespace().collect::<Vec<_>>().join(" ") }
    }
}

impl Ended {
    /// Each finding as `no_op x6 by operator on secrets a`, sorted.
    fn summaries(&self) -> Vec<String> {
        let summary = |it: &Finding| {
            format!(
                "{} x{} by {} on {} {}",
                it.kind,
                it.count,
                it.controller,
                it.resource,
                it.objects.join(",")
            )
        };
        let mut all: Vec<_> = self.findings.iter().map(summary).collect();
        all.sort();
        all
    }

    /// The suspects of the one finding on this object.
    #[track_caller]
    fn suspects(&self, object: &str) -> &Value {
        let finding = self.findings.iter().find(|finding| finding.objects.iter().any(|name| name == object));
        &finding.unwrap_or_else(|| panic!("no finding on {object}: {}", self.printed)).rest["suspects"]
    }

    #[track_caller]
    fn assert_quiet(&self) {
        assert_eq!((self.summaries(), self.code), (vec![], Some(0)), "{}", self.printed);
    }
}

/// Sends any bytes as the client `operator`, and gives the response before its body has come.
async fn send(
    actor: &Actor,
    line: &str,
    headers: &[(&str, &str)],
    body: impl Into<Bytes>,
) -> Response<kube::client::Body> {
    let (method, path) = line.split_once(' ').unwrap();
    let request =
        Request::builder().method(method).uri(path).header("user-agent", "operator/v0.0.0 (linux/amd64)");
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    actor.client().send(request.body(body.into().into()).unwrap()).await.unwrap()
}

/// The body of a response that must be a success.
async fn body_of(response: Response<kube::client::Body>) -> Bytes {
    let (head, body) = response.into_parts();
    let body = body.collect_bytes().await.unwrap();
    assert!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body));
    body
}
