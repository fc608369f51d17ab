//! The wrapped command: its environment, its exit code and its signals.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::*;

const REACH: &str = "kubectl get --raw /version >/dev/null";

fn trace(plane: &Plane, flags: &[&str], script: &str) -> Command {
    let mut command = plane.sandboxed(tools::churnguard());
    command.arg("trace").args(flags).args(["--", "sh", "-c", script]);
    command
}

#[tokio::test]
async fn the_exit_code_is_the_commands_and_then_the_gates() {
    let namespace = Namespace::shared("trace-exit", "").await;
    namespace.admin.create(&objects::config_map("same", "x")).await.unwrap();
    let one_write = "kubectl -n trace-exit patch configmap same -p '{}'";
    let churn = &format!("for _ in 1 2 3 4 5; do {one_write}; done");
    for (flags, script, code, said) in [
        (&[][..], "exit 7", 7, "No request came through"),
        (&[], "kill -KILL $$", 137, ""),
        (&["--check"], "exit 7", 7, "exit code 7"),
        (&["--check"], "true", 2, "No request came through"),
        (&["--check"], REACH, 0, "No churn"),
        (&["--check"], churn, 1, "no_op"),
        (&["--check", "--controller=kubctl"], one_write, 2, "kubectl"),
    ] {
        let ran = run(trace(namespace.plane, flags, script)).await;
        assert_eq!(ran.code, Some(code), "{script}: {ran:?}");
        assert!(ran.stdout.contains(said), "{script}: {ran:?}");
    }
}

#[tokio::test]
async fn standard_output_holds_the_report_alone_unless_that_is_text() {
    let plane = &shared().await.plane;
    let mut command = trace(plane, &["-o", "json"], r#"echo "$KUBECONFIG ${KUBERNETES_SERVICE_HOST-unset}""#);
    command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    let ran = run(command).await;
    assert!(Report::parse(&ran.stdout).findings.is_empty());
    let kubeconfig = ran.stderr.lines().find_map(|line| line.strip_suffix(" unset")).unwrap();
    assert!(kubeconfig.ends_with(".kubeconfig") && !fs::exists(kubeconfig).unwrap());
}

#[tokio::test]
async fn a_signal_reaches_the_command_which_can_still_use_the_proxy() {
    let plane = &shared().await.plane;
    let script = format!("trap '{REACH} && exit 9' TERM INT HUP; echo waiting; while sleep 0.05; do :; done");
    // An operator never ends by itself, so with --check the way in which it is stopped is no failure.
    for (signal, flags, code) in
        [(Signal::TERM, &[][..], 9), (Signal::HUP, &[], 9), (Signal::INT, &["--check"], 0)]
    {
        let dir = scratch("signal");
        let process = Process::spawn(trace(plane, flags, &script).env("TMPDIR", &dir), &dir.join("log"));
        eventually("the command to start", async || process.log().contains("waiting\n").then_some(())).await;
        process.signal(signal);
        let status = eventually("the trace to end", async || process.exited()).await;
        assert_eq!(status.code(), Some(code), "{}", process.log());
        assert_eq!(fs::read_dir(dir).unwrap().count(), 1, "only the log stays");
    }
}

#[tokio::test]
async fn a_command_that_cannot_start_is_named() {
    let ran = shared().await.plane.churnguard(&["trace", "--", "./no-such-operator"]).await;
    assert_eq!(ran.code, Some(2));
    assert!(ran.stderr.contains("cannot run ./no-such-operator"), "{ran:?}");
}
