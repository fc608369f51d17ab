//! The CI gate: `check`, and `serve --check`.

use std::fs;

use serde_json::json;

use super::{assert_one_sentence, assert_says, running_check::Check};
use crate::harness::*;

#[tokio::test]
async fn case_a_fails_with_the_count_of_the_window_alone() {
    let ns = Namespace::shared("check-a", "").await;
    let operator = ns.controller("operator").await;
    faults::recreate_route(&operator, 4).await;

    let check = Check::start(ns.plane, &["-n", &ns.name, "-o", "json"]).await;
    faults::recreate_route(&operator, 2).await;
    let (ran, junit) = check.finish().await;

    assert_says(&ran, 1, &["watching while sh runs", "working"]);
    let found = Report::parse(&ran.stdout).findings;
    let found: Vec<_> = found.iter().map(|f| (&*f.kind, &f.controller, f.count)).collect();
    assert_eq!(found, [("recreate", &operator.name, 3)]);
    assert!(junit.contains(r#"failures="1""#) && junit.contains("ignition-server"), "{junit}");
}

#[tokio::test]
async fn case_b_fails_unless_a_filter_leaves_it_out() {
    let ns = Namespace::shared("check-b", "").await;
    let operator = ns.controller("operator").await;
    let (own, severe) = (
        ["--controller=check-b/operator", "--resource=Deployment"],
        ["--namespace=check-b", "--severity=high"],
    );
    let (own, severe) = tokio::join!(Check::start(ns.plane, &own), Check::start(ns.plane, &severe));
    faults::update_deployment(&operator, 6).await;
    let (own, severe) = tokio::join!(own.finish(), severe.finish());

    assert_says(&own.0, 1, &["no_op: deployments.apps", &operator.name, "defaulting"]);
    assert_says(&severe.0, 0, &["No churn found", "The filters left out"]);
}

#[tokio::test]
async fn cases_a_and_b_pass_once_fixed_though_their_findings_remain() {
    let ns = Namespace::shared("check-fixed", "").await;
    let operator = ns.controller("operator").await;
    faults::recreate_route(&operator, 3).await;
    faults::update_deployment(&operator, 6).await;

    let check = Check::start(ns.plane, &["-n", &ns.name]).await;
    for replicas in [1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2] {
        let route = objects::route("ignition-server");
        if operator.find(&route).await.unwrap().is_none() {
            operator.create(&route).await.unwrap();
        }
        let stored = operator.get(&objects::deployment("console")).await.unwrap();
        if stored["spec"]["replicas"] != replicas {
            operator.patch(&stored, "", json!({"spec": {"replicas": replicas}})).await.unwrap();
        }
    }
    let (ran, junit) = check.finish().await;

    assert_says(&ran, 0, &["No churn found", "reads (get, list and watch) are not watched"]);
    assert!(
        junit.contains(r#"tests="1""#) && !junit.contains("<failure") && !junit.contains("<error"),
        "{junit}"
    );
    assert_eq!(shared().await.guard.report().await.of(&operator.name).len(), 2);
}

#[tokio::test]
async fn a_timed_check_fails_while_a_loop_runs_and_passes_after_it() {
    let ns = Namespace::shared("check-timed", "").await;
    let operator = ns.controller("operator").await;
    let looping = Controller::new(&operator).every_ms(400);
    let looping =
        looping.run(async |actor, _| faults::recreate(&actor, &objects::route("loop")).await.map(drop));
    looping.reach(3).await;
    let timed = ["check", "--for=6s", "-n", &ns.name];
    assert_says(&ns.plane.churnguard(&timed).await, 1, &["watching for 6 s", "so far", "HIGH recreate"]);

    looping.stop().await;
    assert_says(&ns.plane.churnguard(&["check", "--for=1s", "-n", &ns.name]).await, 0, &["No churn found"]);
}

#[tokio::test]
async fn the_commands_own_failure_is_passed_on() {
    let plane = &shared().await.plane;
    let (failed, killed, missing) = tokio::join!(
        plane.churnguard(&["check", "--", "sh", "-c", "exit 7"]),
        plane.churnguard(&["check", "--", "sh", "-c", "kill -TERM $$"]),
        plane.churnguard(&["check", "--", "./no-such-program"]),
    );
    assert_says(&failed, 7, &["The command failed with exit code 7"]);
    assert_says(&killed, 143, &[]);
    assert_says(&missing, 2, &["cannot run ./no-such-program"]);
}

#[tokio::test]
async fn a_namespace_that_is_not_watched_never_passes() {
    let ns = Namespace::shared("check-off", "off").await;
    let check = async |name| ns.plane.churnguard(&["check", "--for=1s", "-n", name]).await;
    assert_one_sentence(&check("kube-system").await, "not called for the namespace kube-system");
    assert_one_sentence(&check("check-off").await, "off in the namespace check-off");
    assert_one_sentence(&check("kube-sys*").await, "not called for the namespace kube-system");
}

#[tokio::test]
async fn a_filter_that_cannot_match_never_passes() {
    let plane = &shared().await.plane;
    for (flag, cause) in [
        ("--resource=confgmap", "the nearest is configmaps"),
        ("--resource=Lease", "does not watch leases.coordination.k8s.io"),
        ("--resource=gadgets", "no such resource"),
        ("--kind=failing", "only `churnguard scan`"),
    ] {
        assert_one_sentence(&plane.churnguard(&["check", flag, "--", "true"]).await, cause);
    }
}

#[tokio::test]
async fn a_filter_passes_only_if_it_matches_something_that_was_seen() {
    let ns = Namespace::shared("check-seen", "").await;
    ns.controller("tidy-operator").await.create(&objects::config_map("settings", "")).await.unwrap();
    let check =
        async |flags: &[&str]| ns.plane.churnguard(&[&["check"], flags, &["--", "true"]].concat()).await;
    let (healthy, controller, namespace, resource) = tokio::join!(
        check(&["--controller=tidy-operator", "-n=check-seen", "--resource=cm,Job"]),
        check(&["--controller=tidy-operator,tidy-operatr"]),
        check(&["-n=check-seeen"]),
        check(&["-n=check-seen", "--resource=widgets.exmple.test"]),
    );
    assert_says(&healthy, 0, &["No churn found"]);
    assert_says(&controller, 2, &["--controller tidy-operatr", "The nearest is tidy-operator."]);
    let top = ns.plane.churnguard(&["top", "--controller=tidy-operatr"]).await;
    assert_says(&top, 0, &["Could not tell", "The nearest is tidy-operator."]);
    assert_says(&namespace, 2, &["The nearest is check-seen."]);
    assert_says(&resource, 2, &["The nearest is widgets.example.test."]);
}

#[tokio::test]
async fn a_namespace_that_is_turned_off_half_way_never_passes() {
    let ns = Namespace::shared("check-turned-off", "").await;
    let check = Check::start(ns.plane, &["-n", &ns.name]).await;
    ns.plane.kubectl(&["label", "--overwrite", "namespace", &ns.name, "churnguard.dev/mode=off"]).await.ok();
    assert_says(&check.finish().await.0, 2, &["off in the namespace"]);
}

#[tokio::test]
async fn sigterm_reaches_the_command_and_is_reported() {
    let dir = scratch("check");
    let script = "trap 'touch stopped; exit 0' TERM; touch started; while [ -e started ]; do sleep 0.2; done";
    let mut command = shared().await.plane.command(tools::churnguard());
    command.current_dir(&dir).args(["check", "--junit=junit.xml", "--", "sh", "-c", script]);
    let check = Process::spawn(&mut command, &dir.join("log"));
    eventually_eq("the command to start", true, async || dir.join("started").exists()).await;
    assert_eq!(check.stop().await.code(), Some(2), "{}", check.log());
    assert!(dir.join("stopped").exists());
    let junit = fs::read_to_string(dir.join("junit.xml")).unwrap();
    assert!(junit.contains("stopped by a signal"), "{junit}");
}

#[tokio::test]
async fn a_guard_that_is_absent_dies_or_restarts_half_way_never_passes() {
    let plane = Plane::start().await;
    let absent = plane.churnguard(&["check", "--", "echo", "ran"]).await;
    assert_one_sentence(&absent, "no guard is watching");

    let guard = plane.guard().start().await;
    let log = scratch("check").join("log");
    let timed = Process::spawn(plane.command(tools::churnguard()).args(["check", "--for=1h"]), &log);
    let (dies, restarts) = tokio::join!(Check::start(&plane, &[]), Check::start(&plane, &[]));
    eventually("the timed check to start", async || timed.log().contains("watching").then_some(())).await;
    guard.kill();

    let (ran, junit) = dies.finish().await;
    assert_says(&ran, 2, &["error: "]);
    assert!(!ran.stdout.contains("No churn") && junit.contains(r#"errors="1""#), "{ran:?}{junit}");
    let status = eventually("the timed check to give up early", async || timed.exited()).await;
    assert_eq!(status.code(), Some(2), "{}", timed.log());

    let _second = plane.guard().start().await;
    assert_says(&restarts.finish().await.0, 2, &["error: "]);
}

#[tokio::test]
async fn serve_gates_a_suite_by_itself() {
    let plane = Plane::start().await;
    let ns = plane.namespace("suite", "").await;
    let operator = ns.user("my-operator").await;
    let suite = async |work: Option<(&str, u64)>| {
        let guard = plane.guard().args(&["--check", "--controller=my-operator"]).start().await;
        if let Some((name, updates)) = work {
            let settings = objects::config_map(name, "same");
            operator.create(&settings).await.unwrap();
            for _ in 0..updates {
                faults::overwrite(&operator, &settings).await.unwrap();
            }
        }
        let code = guard.process.stop().await.code();
        let report = Report::parse(&fs::read_to_string(guard.dir.join("report.json")).unwrap());
        (code, report.findings.iter().map(|f| f.count).sum::<u64>())
    };
    assert_eq!(suite(None).await, (Some(2), 0), "a suite that sent nothing");
    assert_eq!(suite(Some(("fixed", 0))).await, (Some(0), 0));
    assert_eq!(suite(Some(("faulty", 5))).await, (Some(1), 5));
    assert_eq!(suite(Some(("faulty-again", 6))).await, (Some(1), 6), "an earlier run's counts");
    assert_eq!(suite(Some(("fixed-again", 0))).await, (Some(0), 0), "an earlier run's findings");

    for (flag, cause) in
        [("--resource=secrts", "the nearest is secrets"), ("-n=kube-system", "not called for the namespace")]
    {
        let guard = plane.guard().args(&["--check", flag]).spawn();
        let status = eventually("the refusal", async || guard.process.exited()).await;
        assert!(status.code() == Some(2) && guard.log().contains(cause), "{status}: {}", guard.log());
        let registered = ["get", "validatingwebhookconfigurations", "-o=name"];
        assert_eq!(plane.kubectl(&registered).await.ok(), "");
    }

    let opt_in = "{mode: 'off', rules: [{controller: my-operator, mode: audit}]}";
    for (name, flags, code, phrase) in [
        ("right", ["-n=suite", "--controller=my-operator"], 0, "No churn found"),
        ("controller", ["-n=suite", "--controller=my-operatr"], 2, "is my-operator."),
        ("namespace", ["-n=siute", "--resource=cm"], 2, "is suite."),
    ] {
        let guard = plane.guard().config(opt_in).args(&["--check"]).args(&flags).start().await;
        operator.create(&objects::config_map(name, "")).await.unwrap();
        assert_eq!(guard.process.stop().await.code(), Some(code), "{}", guard.log());
        assert!(guard.log().replace('\n', " ").contains(phrase), "{}", guard.log());
    }

    let guard = plane.guard().args(&["--check"]).start().await;
    operator.create(&objects::config_map("seen", "")).await.unwrap();
    let off = ["annotate", "validatingwebhookconfiguration/churnguard", "churnguard.dev/off=true"];
    plane.kubectl(&off).await.ok();
    eventually_eq("the guard's readiness", Some(503), async || {
        http_get(guard.metrics_addr(), "/readyz").await.map(|(status, _)| status)
    })
    .await;
    assert_eq!(guard.process.stop().await.code(), Some(2));
    assert!(guard.log().contains("not being called for part of the run"));
}
