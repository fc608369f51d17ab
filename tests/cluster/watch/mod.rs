//! `churnguard watch`, run by a user who has only the role `view`.

mod breaks;
mod cases;
mod healthy;
mod one_object;
mod relay;
mod rights;
mod whole_cluster;

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::objects::{self, named, with};
use crate::harness::{
    Actor, Finding, Namespace, Plane, Process, Ran, Report, Style, eventually, faults, run, scratch, tools,
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Adds a group's custom resources to the role `view`, as an operator's manifests do.
async fn add_to_view(plane: &Plane, group: &str) {
    let role = json!({
        "metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
        "rules": [{"apiGroups": [group], "resources": ["*"], "verbs": ["get", "list", "watch"]}],
    });
    let role = with(&named(RBAC, "ClusterRole", &format!("view-{group}")), role);
    plane.admin().await.apply(&role).await.unwrap();
}

/// Gives a service account a cluster role: everywhere with a `ClusterRoleBinding`, or in the granter's
/// namespace with a `RoleBinding`.
async fn grant(granter: &Actor, binding: &str, role: &str, account: &Actor) {
    let subjects = json!([{"kind": "User", "name": account.name}]);
    let spec = json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects});
    granter.create(&with(&named(RBAC, binding, &format!("{role}:{}", account.name)), spec)).await.unwrap();
}

async fn may_list(actor: &Actor, like: &Value) {
    eventually("the right to list", async || actor.list(like).await.ok()).await;
}

/// An account with the role `view` across the cluster, and nothing else.
async fn viewer(namespace: &Namespace<'_>) -> Actor {
    let viewer = namespace.plane.powerless(&namespace.name, "viewer").await;
    grant(&namespace.admin, "ClusterRoleBinding", "view", &viewer).await;
    for sample in [objects::widget("any"), objects::route("any"), objects::deployment_config("any")] {
        add_to_view(namespace.plane, sample["apiVersion"].as_str().unwrap().trim_end_matches("/v1")).await;
        may_list(&viewer, &sample).await;
    }
    viewer
}

/// A copy of the actor's kubeconfig, edited.
fn kubeconfig_with(actor: &Actor, edit: impl FnOnce(&mut Value)) -> PathBuf {
    let mut config: Value = serde_json::from_slice(&fs::read(&actor.kubeconfig).unwrap()).unwrap();
    edit(&mut config);
    let path = scratch("watch").join("kubeconfig");
    fs::write(&path, config.to_string()).unwrap();
    path
}

fn churnguard(kubeconfig: &Path, args: &str) -> Command {
    let mut command = Command::new(tools::churnguard());
    command.args(args.split_whitespace()).env("KUBECONFIG", kubeconfig);
    command
}

/// Runs a command that ends by itself.
async fn run_as(actor: &Actor, args: &str) -> Ran {
    run(churnguard(&actor.kubeconfig, args)).await
}

/// Wrapped text on one line.
fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(unwrapped(text).contains(part), "expected {part:?} in:\n{text}");
}

/// A running `watch --check -o json`.
struct Watching(Process);

struct Ended {
    code: Option<i32>,
    findings: Vec<Finding>,
    printed: String,
}

impl Watching {
    /// Returns once all its watches are open.
    async fn start(kubeconfig: &Path, args: &str) -> Self {
        let mut command = churnguard(kubeconfig, &format!("watch --check -o json {args}"));
        let watching = Self(Process::spawn(&mut command, &scratch("watch").join("log")));
        watching.prints("churnguard: watching").await;
        watching
    }

    /// Watches one namespace as a new viewer.
    async fn in_namespace(namespace: &Namespace<'_>, args: &str) -> Self {
        Self::start(&viewer(namespace).await.kubeconfig, &format!("-n {} {args}", namespace.name)).await
    }

    async fn prints(&self, part: &str) {
        self.prints_times(part, 1).await;
    }

    async fn prints_times(&self, part: &str, times: usize) {
        eventually(&format!("watch to print {part:?} {times} times"), async || {
            self.0.assert_running();
            (unwrapped(&self.0.log()).matches(part).count() >= times).then_some(())
        })
        .await;
    }

    /// Presses Ctrl-C.
    async fn stop(self) -> Ended {
        self.0.signal(Signal::INT);
        let status = eventually("watch to end", async || self.0.exited()).await;
        let printed = self.0.log();
        let report = &printed[printed.find("\n{").unwrap_or_else(|| panic!("no report in:\n{printed}"))..];
        Ended { code: status.code(), findings: Report::parse(report).findings, printed }
    }
}

impl Ended {
    #[track_caller]
    fn assert(&self, code: i32, part: &str) {
        assert_eq!(self.code, Some(code), "{}", self.printed);
        assert_says(&self.printed, part);
    }

    #[track_caller]
    fn only_finding(&self) -> &Finding {
        assert_eq!((self.code, self.findings.len()), (Some(1), 1), "{}", self.printed);
        &self.findings[0]
    }
}

/// One status write for each tick. They differ only in a condition's time.
async fn move_transition_time(operator: &Actor, object: &Value, ticks: RangeInclusive<u64>) {
    for tick in ticks {
        let status = faults::ready_at(object, tick);
        operator.update(Style::MergePatch, "status", &status).await.unwrap();
    }
}
