//! Whatever happens to the guard, no write fails, it comes back by itself, and reports keep their counts.

use std::process::Command;

use rustix::process::Signal;

use crate::{harness::*, node::*, steady::Steady};

/// An installed guard with a finding on record, under steady writes.
struct Scene {
    node: Node,
    steady: Steady,
    operator: Actor,
    recreations: u64,
}

impl Scene {
    async fn set() -> Self {
        let node = Node::installed().await;
        let steady = Steady::start(&node).await;
        let operator = node.controller("counted", "audit").await;
        let recreations = node.recreations(&operator).await;
        let mut scene = Self { node, steady, operator, recreations };
        if recreations == 0 {
            scene.churn().await;
            scene.expect_counts().await;
        }
        scene
    }

    /// Re-creates a new Route three times.
    async fn churn(&mut self) {
        let route = objects::route(&format!("route-{}", jiff::Timestamp::now().as_millisecond()));
        for _ in 0..=3 {
            faults::recreate(&self.operator, &route).await.unwrap();
        }
        self.recreations += 3;
    }

    async fn expect_counts(&self) {
        let reported = async || self.node.recreations(&self.operator).await;
        eventually_eq("the reported recreations", self.recreations, reported).await;
    }

    /// Waits for the guard to work again, and checks that it counts on from where it was.
    async fn recover(&mut self) {
        self.steady.await_guarded(true).await;
        self.churn().await;
        self.expect_counts().await;
    }

    async fn end(mut self, fault: &str) {
        self.recover().await;
        self.steady.expect_no_failure(fault).await;
    }
}

#[tokio::test]
async fn a_rolling_restart() {
    let mut scene = Scene::set().await;
    // Not yet reported, so it is the handover that must save these.
    scene.churn().await;
    kubectl("rollout restart deployment/churnguard").await;
    scene.node.await_rollout().await;
    scene.end("rolling restart").await;
}

#[tokio::test]
async fn all_pods_gone() {
    let scene = Scene::set().await;
    kubectl("scale deployment/churnguard --replicas 0").await;
    scene.node.await_rollout().await;
    scene.steady.await_guarded(false).await;
    kubectl("scale deployment/churnguard --replicas 2").await;
    scene.end("all pods gone, and started again").await;
}

#[tokio::test]
async fn the_active_pod_frozen() {
    let mut scene = Scene::set().await;
    let frozen = scene.node.active_pod().await;
    signal(&frozen, Signal::STOP);
    scene.recover().await;
    let successor = scene.node.active_pod().await;
    assert_ne!(objects::name(&successor), objects::name(&frozen));

    // Woken, it must neither take the Service back nor write its stale counts.
    signal(&frozen, Signal::CONT);
    let active = async || scene.node.metrics(&frozen).await.sum("churnguard_active", &[]);
    eventually_eq("the woken replica's churnguard_active", 0.0, active).await;
    let selected = async || objects::name(&scene.node.active_pod().await).to_owned();
    eventually_eq("the selected pod", objects::name(&successor), selected).await;
    scene.end("active pod frozen").await;
}

#[tokio::test]
async fn the_active_pod_killed() {
    let scene = Scene::set().await;
    let pod = scene.node.active_pod().await;
    signal(&pod, Signal::KILL);
    scene.node.admin.delete(&pod).await.unwrap();
    scene.end("active pod killed").await;
}

#[tokio::test]
async fn the_api_server_restarted() {
    let mut scene = Scene::set().await;
    scene.node.kill_api_server();
    scene.recover().await;
    // While it is down or starting, the API server fails writes by itself. None may be our doing.
    let mut failures = scene.steady.finish("API server restarted").await;
    assert!(failures.iter().any(|failure| failure.code == 0));
    failures.retain(|failure| failure.message.contains("webhook") || failure.message.contains("churnguard"));
    assert!(failures.is_empty(), "{failures:#?}");
}

#[tokio::test]
async fn the_configurations_deleted() {
    let scene = Scene::set().await;
    kubectl(&format!("delete {CONFIGURATIONS} churnguard --wait=false")).await;
    scene.end("webhook configurations deleted").await;
}

#[tokio::test]
async fn the_emergency_switch_outlasts_an_upgrade_and_a_new_active_pod() {
    let scene = Scene::set().await;
    let switch = "annotate validatingwebhookconfiguration churnguard churnguard.dev/off";
    kubectl(&format!("{switch}=true")).await;
    scene.steady.await_guarded(false).await;

    scene.node.install("").await;
    replace_the_active_pod(&scene.node).await;
    scene.steady.await_guarded(false).await;
    assert!(!has_rules_beyond_the_probe().await);

    kubectl(&format!("{switch}-")).await;
    scene.end("turned off and on").await;
}

#[tokio::test]
async fn the_emergency_script_in_the_docs_needs_no_help_from_the_guard() {
    let scene = Scene::set().await;
    let mut blocks = include_str!("../../docs/install.md").split("```");
    let script = blocks.find(|block| block.contains("objectSelector")).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script.trim_start_matches("sh")]);
    run(shell).await.ok();
    scene.steady.await_guarded(false).await;

    replace_the_active_pod(&scene.node).await;
    scene.steady.await_guarded(false).await;

    kubectl(&format!("delete {CONFIGURATIONS} churnguard --wait=false")).await;
    scene.end("turned off by selector, and on").await;
}

#[tokio::test]
async fn the_port_firewalled() {
    let scene = Scene::set().await;
    let firewall = Firewall::raise();
    let narrowed = async || (!has_rules_beyond_the_probe().await).then_some(());
    eventually("the guard to withdraw its rules", narrowed).await;
    scene.steady.await_guarded(false).await;
    assert_ne!(attempt("churnguard doctor").await.code, Some(0));
    drop(firewall);
    scene.end("port firewalled, and opened again").await;
}

#[tokio::test]
async fn upgrading_to_enforce_with_helm() {
    let mut scene = Scene::set().await;
    scene.churn().await;
    scene.node.install("--set mode=enforce").await;
    scene.node.await_rollout().await;
    scene.recover().await;
    scene.steady.expect_no_failure("helm upgrade").await;

    let operator = scene.node.controller("enforced", "").await;
    faults::recreate_route(&operator, 3).await;
    let refusal = operator.delete(&objects::route("ignition-server")).await;
    assert!(refusal.unwrap_err().is_rejection());
    scene.node.uninstall().await;
}

/// Returns once the successor has had a whole round of the Lease in which to register.
async fn replace_the_active_pod(node: &Node) {
    let old = node.active_pod().await;
    kubectl(&format!("delete pod {}", objects::name(&old))).await;
    node.active_pod().await;
    let renewed = async || get("lease churnguard").await["spec"]["renewTime"].take();
    for _ in 0..2 {
        let last = renewed().await;
        eventually("a renewal", async || (renewed().await != last).then_some(())).await;
    }
}

async fn has_rules_beyond_the_probe() -> bool {
    let resources = "jsonpath={.items[*].webhooks[*].rules[*].resources[*]}";
    let resources = kubectl(&format!("get {CONFIGURATIONS} churnguard -o {resources}")).await;
    resources.split_whitespace().any(|resource| resource != "churnreports")
}

/// Drops what the API server sends to the webhook's port, within the node's own network namespace.
struct Firewall;

impl Firewall {
    fn raise() -> Self {
        nft("table ip firewall { chain out { type filter hook output priority 0; tcp dport 8443 drop; }; }");
        Self
    }
}

impl Drop for Firewall {
    fn drop(&mut self) {
        nft("delete table ip firewall");
    }
}

fn nft(command: &str) {
    assert!(Command::new("nft").arg(command).status().unwrap().success());
}
