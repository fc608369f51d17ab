//! Healthy software that repeats itself, and raises no finding.

use churnguard::report::{Cause, Severity};
use serde_json::{Value, json};

use crate::objects::{child_of, deployment, object, random_word, time, widget, with};
use crate::sim::{OPERATOR, OTHER, Sim};

type Version<'a> = &'a dyn Fn(u32) -> Value;

#[test]
fn releases_renewals_counters_and_slow_times_are_no_churn() {
    let status = |status: Value| with(&widget("a"), json!({"status": status}));
    let data = |data: Value| object("v1", "Secret", "a", json!({"data": data}));
    let table: [(&str, f64, Version<'_>); 10] = [
        ("a finalizer for each use", 60.0, &|n| {
            with(&widget("a"), json!({"metadata": {"finalizers": (n % 2 == 0).then_some(["in-use"])}}))
        }),
        ("releases", 180.0, &|n| deployment(json!({"image": format!("app:{n}"), "args": [random_word(n)]}))),
        ("a token", 600.0, &|n| data(json!({"token": random_word(n)}))),
        ("a short-lived token", 120.0, &|n| {
            data(json!({"token": random_word(n), "expires_at": random_word(n + 1)}))
        }),
        ("an offset", 15.0, &|n| object("v1", "ConfigMap", "a", json!({"data": {"offset": n.to_string()}}))),
        ("progress in status", 1.0, &|n| {
            status(json!({"done": n, "message": format!("copied {n} of 900 files")}))
        }),
        ("a percentage", 1.0, &|n| {
            status(json!({"message": format!("restoring ({}%)", f64::from(n) / 2.0)}))
        }),
        ("a status that flips at each reconcile", 30.0, &|n| status(json!({"ready": n % 2 == 0}))),
        ("a daily backup", 86_400.0, &|n| status(json!({"lastBackupTime": time(n)}))),
        ("a certificate", 60.0 * 86_400.0, &|n| status(json!({"notAfter": time(n)}))),
    ];
    for (what, pause, version) in table {
        let mut sim = Sim::enforcing();
        sim.create(&version(0));
        for n in 1..150 {
            assert_eq!(sim.wait(pause).update(&version(n)).notices, [], "{what}");
        }
    }
}

#[test]
fn a_controller_that_answers_each_change_is_not_blamed_for_it() {
    let mut sim = Sim::new("");
    sim.create(&widget("a"));
    for n in 0..150 {
        let asked = with(sim.get(&widget("a")).unwrap(), json!({"spec": {"on": n % 2 == 0}}));
        sim.wait(1.0).by(OTHER).update(&asked);
        let answer = json!({"metadata": {"annotations": {"last-handled": (n % 2).to_string()}}, "status": {"on": n % 2 == 0}});
        sim.by(OPERATOR).update(&with(&asked, answer));
    }
    assert_eq!(sim.only_finding().controller, OTHER);
}

#[test]
fn kubernetes_taking_turns_with_itself_is_no_churn() {
    let mut sim = Sim::new("");
    let budget = |n: u32| {
        object("policy/v1", "PodDisruptionBudget", "a", json!({"status": {"disruptionsAllowed": n % 2}}))
    };
    sim.plant(&budget(0));
    for n in 1..300 {
        sim.by(
            ["system:apiserver", "system:serviceaccount:kube-system:disruption-controller"][n as usize % 2]
        )
        .update(&budget(n));
    }
    for n in 1..300 {
        let revision =
            json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": n.to_string()}}});
        sim.by("system:serviceaccount:kube-system:deployment-controller").update(&with(&budget(1), revision));
    }
    let pod = object("v1", "Pod", "db-1", json!({"spec": {}}));
    for _ in 0..30 {
        sim.by("system:serviceaccount:kube-system:statefulset-controller").create(&pod);
        sim.by("system:node:a").delete(&pod);
    }
    assert_eq!(sim.findings(), []);
}

#[test]
fn a_person_who_deletes_what_is_put_back_gets_a_low_finding_of_their_own() {
    for healer in [OPERATOR, "system:serviceaccount:kube-system:root-ca-cert-publisher"] {
        let mut sim = Sim::enforcing();
        sim.plant(&widget("a"));
        for _ in 0..3 {
            sim.wait(5.0).by("alice").delete(&widget("a"));
            sim.by(healer).create(&widget("a"));
        }
        let finding = sim.only_finding();
        assert_eq!((&*finding.controller, finding.opponent.as_deref()), ("alice", Some(healer)));
        assert_eq!((finding.severity, finding.cause), (Severity::Low, Some(Cause::Deletion)));
    }
}

#[test]
fn runners_backups_and_one_restart_of_many_pods_are_no_replacements() {
    let generated =
        |n: u32| with(&widget(&format!("a-x{n:04}")), json!({"metadata": {"generateName": "a-"}}));
    for (what, at_deletion, ahead) in [
        ("finished", json!({"status": {"phase": "Succeeded"}}), 1),
        ("long-lived", json!({"metadata": {"creationTimestamp": "2026-12-01T00:00:00Z"}}), 1),
        ("restarted once", json!({}), 100),
    ] {
        let mut sim = Sim::new("");
        for n in 0..100 {
            sim.plant(&with(&generated(n), at_deletion.clone()));
            sim.wait(1.0).delete(&generated(n));
            sim.create(&generated(n + ahead));
        }
        assert_eq!(sim.findings(), [], "{what}");
    }
}

#[test]
fn the_steps_of_a_run_are_no_runaway() {
    for (api_version, kind) in
        [("v1", "Pod"), ("argoproj.io/v1alpha1", "Workflow"), ("tekton.dev/v1", "PipelineRun")]
    {
        let (mut sim, run) =
            (Sim::new(""), object(api_version, kind, "run", json!({"metadata": {"uid": "run"}, "spec": {}})));
        sim.create(&run);
        for n in 0..100 {
            sim.create(&child_of(
                &run,
                &object("v1", "Pod", &format!("run-{n}"), json!({"spec": {"step": "same"}})),
            ));
        }
        assert_eq!(sim.findings(), [], "{kind}");
    }
}
