//! `top` and `report`, and what all the commands share.

use std::{os::unix::fs::symlink, process::Command};

use futures::{StreamExt, stream};
use serde_json::json;

use super::{assert_one_sentence, assert_says};
use crate::harness::*;

const COMMANDS: [&str; 4] = ["top", "report", "check", "doctor"];

#[tokio::test]
async fn case_16_one_loop_in_200_namespaces_is_one_problem() {
    let plane = Plane::start().await;
    plane.install_custom_kinds().await;
    let guard = plane.guard().start().await;
    let account = |n: u32, name: &str| format!("system:serviceaccount:hosted-{n}:{name}");
    let host = async |n| {
        let ns = plane.namespace(&format!("hosted-{n}"), "").await;
        faults::recreate_route(&ns.user(&account(n, "control-plane-operator")).await, 2).await;
        let healthy = ns.user(&account(n, "etcd-operator")).await;
        healthy.create(&objects::config_map("settings", "a")).await.unwrap();
    };
    stream::iter(0..200).for_each_concurrent(4, host).await;

    let metrics = guard.metrics().await;
    for n in 0..200 {
        assert_eq!(metrics.verdicts(&account(n, "control-plane-operator"), "recreate"), 2);
    }
    let total = async || guard.report().await.findings.iter().map(|f| f.count).sum::<u64>();
    eventually_eq("all reports", 400, total).await;

    let top = plane.churnguard(&["top", "--no-headers"]).await;
    assert_says(&top, 0, &["*/control-plane-operator high 400", "recreate routes in 200 namespaces"]);
    assert_eq!(top.stdout.lines().count(), 1, "{}", top.stdout);
    let pattern = "system:serviceaccount:*:control-plane-operator";
    let report = plane.churnguard(&["report", "--controller", pattern]).await;
    assert_says(&report, 0, &["1 problem: 1 high", pattern, "200 namespaces", "400 times"]);
    let one = plane.churnguard(&["top", "-n", "hosted-7"]).await;
    assert_says(&one, 0, &["hosted-7/control-plane-operator high 2", "left out 199 findings"]);
}

#[tokio::test]
async fn hostile_names_and_keys_stay_text_in_every_format() {
    let ns = Namespace::shared("show-hostile", "").await;
    let key = "<script>]]>\x1b[2J\u{202e}\u{ffff}";
    let (one, other) =
        (ns.user("<img src=x>&eve").await.managing_as("one"), ns.user("bob").await.managing_as("other"));
    let widget = |value: u32| objects::with(&objects::widget("w"), json!({"spec": {key: value}}));
    one.create(&widget(1)).await.unwrap();
    for _ in 0..4 {
        faults::overwrite(&other, &widget(2)).await.unwrap();
        faults::overwrite(&one, &widget(1)).await.unwrap();
    }
    let guard = &shared().await.guard;
    eventually("the fight", async || guard.report().await.within(&ns.name).pop()).await;

    for format in ["text", "json", "yaml", "markdown", "html", "junit"] {
        let shown = ns.plane.churnguard(&["report", "-n", &ns.name, "-o", format]).await.ok();
        assert!(shown.contains("&eve") || shown.contains("&amp;eve"), "{shown}");
        assert!(shown.contains("[2J") && !shown.contains(['\x1b', '\u{202e}', '\u{ffff}']), "{shown}");
        if ["html", "junit"].contains(&format) {
            assert!(!shown.contains("<img") && !shown.contains("]]>"), "{shown}");
        }
    }
}

#[tokio::test]
async fn no_permission_is_one_sentence() {
    let ns = Namespace::shared("show-forbidden", "").await;
    let nobody = ns.plane.powerless(&ns.name, "nobody").await;
    let kubeconfig = format!("--kubeconfig={}", nobody.kubeconfig.display());
    for command in COMMANDS {
        assert_one_sentence(&ns.plane.churnguard(&[command, &kubeconfig]).await, "no permission to");
    }
}

#[tokio::test]
async fn no_cluster_is_one_sentence() {
    for name in COMMANDS {
        let mut command = Command::new(tools::churnguard());
        command.env_clear().env("HOME", scratch("home")).arg(name);
        assert_one_sentence(&run(command).await, "no cluster is configured");
    }
}

#[tokio::test]
async fn it_works_as_a_kubectl_plugin() {
    let ns = Namespace::shared("show-plugin", "").await;
    faults::recreate_route(&ns.controller("operator").await, 2).await;
    let bin = scratch("bin");
    symlink(tools::churnguard(), bin.join("kubectl-churnguard")).unwrap();
    let kubectl = async |args: &[&str]| {
        let mut command = ns.plane.command(tools::kubernetes("kubectl"));
        command.env("PATH", &bin).arg("churnguard").args(args);
        run(command).await
    };
    assert_says(&kubectl(&["top", "--help"]).await, 0, &["Usage: kubectl churnguard top"]);
    eventually("the operator's row", async || {
        let top = kubectl(&["top", "--context=test", "-n", &ns.name]).await.ok();
        top.contains("show-plugin/operator").then_some(())
    })
    .await;
}

#[tokio::test]
async fn bash_completes_commands_and_formats() {
    let script = r#"source <("$0" completions bash)
        try() { COMP_WORDS=(churnguard "$@"); COMP_CWORD=$#; _churnguard churnguard "${@: -1}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"; }
        try doc; try report -o mark"#;
    let mut bash = Command::new("bash");
    bash.args(["-c", script]).arg(tools::churnguard());
    assert_eq!(run(bash).await.ok(), "doctor\nmarkdown\n");
}
