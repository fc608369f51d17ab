//! Kinds of churn from public bug reports, each at several paces.

use churnguard::report::{Cause, Finding, FindingKind, Severity};
use serde_json::{Value, json};

use crate::objects::{child_of, deployment, object, random_word, time, widget, with};
use crate::sim::{OPERATOR, Sim};

/// The one finding after `count` updates, `pause` seconds apart.
#[track_caller]
fn after_updates(count: u32, pause: f64, version: impl Fn(u32) -> Value) -> Finding {
    let mut sim = Sim::new("");
    sim.create(&version(0));
    sim.subresource = if version(0)["status"].is_null() { "" } else { "status" };
    for n in 1..=count {
        sim.wait(pause).update(&version(n));
    }
    sim.only_finding()
}

fn summary(finding: &Finding) -> String {
    let cause = finding.cause.map_or("-", Cause::as_str);
    format!("{} {} {cause} {}", finding.severity, finding.kind, finding.fields.join(" "))
        .trim_end()
        .to_owned()
}

fn with_status(status: Value) -> Value {
    let mut widget = widget("a");
    widget["status"] = status;
    widget
}

#[test]
fn a_loop_in_status_is_hot() {
    let failing = |n| {
        let message = format!("cannot create: status code: 400, request id: {}", random_word(n));
        with_status(
            json!({"conditions": [{"type": "Synced", "status": "False", "reason": "Error", "message": message}]}),
        )
    };
    let states = |count: u32| {
        move |n: u32| with_status(json!({"state": (["Loading", "Failed", "Pending"][(n % count) as usize])}))
    };
    let shuffled = |n: u32| {
        with_status(json!({"nodes": (0..5).map(|it| (it * (n % 4 + 1) + n) % 5).collect::<Vec<_>>()}))
    };
    for pause in [0.33, 1.0, 5.0] {
        assert_eq!(
            summary(&after_updates(110, pause, failing)),
            "medium hot message status.conditions[type=Synced].message"
        );
        assert_eq!(summary(&after_updates(110, pause, states(2))), "medium hot back_and_forth status.state");
        assert_eq!(summary(&after_updates(110, pause, states(3))), "medium hot back_and_forth status.state");
        assert_eq!(summary(&after_updates(110, pause, shuffled)), "medium hot order status.nodes");
    }
}

#[test]
fn a_fresh_value_that_is_kept_up_is_hot_at_any_pace_above_ten_an_hour() {
    let salted = |n| object("v1", "Secret", "a", json!({"data": {"password": random_word(n)}}));
    let counted = |n: u32| {
        with(
            &deployment(json!({})),
            json!({"spec": {"template": {"metadata": {"annotations": {"generation": n.to_string()}}}}}),
        )
    };
    for (count, pause) in [(70, 10.0), (50, 15.0), (35, 120.0), (35, 330.0)] {
        assert_eq!(summary(&after_updates(count, pause, salted)), "medium hot rewrite data.password");
        let finding = after_updates(count, pause, counted);
        assert_eq!(summary(&finding), "high hot rewrite spec.template.metadata.annotations.generation");
        assert_eq!((finding.count, finding.cost.rollouts), (count.into(), count.into()));
    }
    let retagged = |n| deployment(json!({"image": format!("app:{n}")}));
    assert_eq!(after_updates(100, 10.0, retagged).severity, Severity::High, "nobody releases that often");
}

#[test]
fn a_refresh_time_is_low_unless_it_drives_its_own_loop() {
    let refreshed = |n| with_status(json!({"refreshTime": time(n)}));
    assert_eq!(summary(&after_updates(300, 15.0, refreshed)), "low cosmetic timestamp status.refreshTime");
    assert_eq!(after_updates(300, 1.0, refreshed).severity, Severity::Medium);
}

#[test]
fn two_sources_that_claim_one_deployment_are_named_as_such() {
    let finding = after_updates(10, 300.0, |n| deployment(json!({"image": format!("app:{}", n % 2)})));
    assert!(
        finding.severity == Severity::High && finding.advice.contains("two sources claim"),
        "{finding:?}"
    );
    assert!(finding.advice.contains("restarts the pods"));
    let custom =
        after_updates(10, 300.0, |n| with(&widget("a"), json!({"spec": {"template": {"text": n % 2}}})));
    assert!(custom.severity == Severity::Medium && !custom.advice.contains("pods"), "{custom:?}");
}

#[test]
fn empty_labels_that_are_stored_each_time_are_cosmetic() {
    let mut sim = Sim::new("");
    for _ in 0..7 {
        sim.plant(&widget("a"));
        sim.update(&with(&widget("a"), json!({"metadata": {"labels": {}}})));
    }
    assert_eq!(summary(&sim.only_finding()), "medium cosmetic spelling metadata.labels");
}

#[test]
fn advice_on_a_no_op_names_only_the_causes_that_its_kind_allows() {
    let config_map = object("v1", "ConfigMap", "a", json!({"data": {"a": "b"}}));
    for (object, blames_defaulting) in
        [(deployment(json!({})), true), (config_map, false), (widget("a"), false)]
    {
        let advice = after_updates(5, 1.0, |_| object.clone()).advice;
        assert_eq!(
            (advice.contains("defaulting"), advice.contains("protocol")),
            (blames_defaulting, blames_defaulting)
        );
        assert!(advice.contains("mutating webhook") && advice.contains("churnguard trace"), "{advice}");
    }
}

/// The one finding after each version in turn is deleted, and the next created.
#[track_caller]
fn after_replacing(count: u32, pause: f64, version: impl Fn(u32) -> Value) -> String {
    let mut sim = Sim::new("");
    sim.create(&version(0));
    for n in 1..=count {
        sim.wait(pause).delete(&version(n - 1));
        sim.create(&version(n));
    }
    summary(&sim.only_finding())
}

#[test]
fn what_is_cosmetic_does_not_hide_a_recreation_and_nor_does_its_pace() {
    let noted =
        |value: String| with(&widget("a"), json!({"metadata": {"annotations": {"a.io/last-sync": value}}}));
    let versions: [&dyn Fn(u32) -> Value; 7] = [
        &|_| widget("a"),
        &|n| noted(time(n)),
        &|n| noted(format!("2027-01-02T15:49:0{n}.181460")),
        &|n| noted((1_800_000_000 + n).to_string()),
        &|n| noted(json!({"by": "me", "at": time(n)}).to_string()),
        &|n| deployment(json!({"resources": {"limits": {"memory": (["2Gi", "2048Mi"][n as usize % 2])}}})),
        &|n| with(&widget("a"), json!({"apiVersion": format!("example.com/v{}", n % 2 + 1)})),
    ];
    for version in versions {
        for pause in [35.0, 36_000.0] {
            assert_eq!(after_replacing(3, pause, version), "high recreate -", "{}", version(0));
        }
    }
}

#[test]
fn a_twin_under_a_new_name_is_a_replacement() {
    let generated =
        |n: u32| with(&widget(&format!("a-x{n:04}")), json!({"metadata": {"generateName": "a-"}}));
    let versions: [&dyn Fn(u32) -> Value; 2] = [&generated, &|n| widget(&format!("a-{n}"))];
    for version in versions {
        for pause in [0.5, 5.0, 120.0] {
            assert_eq!(after_replacing(40, pause, version), "high hot replacement metadata.name");
        }
    }
}

#[test]
fn numbered_children_that_differ_by_a_fresh_value_are_a_runaway() {
    let values: [&dyn Fn(u32) -> Value; 3] =
        [&|_| json!("same"), &|n| json!(random_word(n)), &|n| json!(random_word(n)[..4])];
    for (value, prunes) in values.into_iter().zip([false, true, false]) {
        let mut sim = Sim::new("");
        let certificate = with(&widget("cert"), json!({"metadata": {"uid": "cert"}}));
        let request = |n| {
            child_of(
                &certificate,
                &object(
                    "example.com/v1",
                    "Request",
                    &format!("cert-{n}"),
                    json!({"spec": {"request": value(n)}}),
                ),
            )
        };
        sim.create(&certificate);
        for n in 1..40 {
            sim.wait(0.5).create(&request(n));
            if prunes && n > 1 {
                sim.delete(&request(n - 1));
            }
        }
        let finding = sim.only_finding();
        assert_eq!(
            (finding.kind, finding.owner.as_deref(), &*finding.controller),
            (FindingKind::Runaway, Some("Widget/cert"), OPERATOR)
        );
        assert!(finding.advice.contains("no back-off"));
    }
}

#[test]
fn pods_that_fail_at_once_are_a_runaway_unless_only_some_of_many_do() {
    for (replicas, failures, is_runaway) in [(1, 250, true), (200, 50, false)] {
        let mut sim = Sim::new("");
        let set = object(
            "apps/v1",
            "ReplicaSet",
            "web",
            json!({"metadata": {"uid": "set"}, "spec": {"replicas": replicas}}),
        );
        sim.create(&set);
        for n in 0..failures {
            let pod = child_of(
                &set,
                &object("v1", "Pod", &format!("web-x{n:04}"), json!({"metadata": {"generateName": "web-"}})),
            );
            sim.subresource = "";
            sim.wait(0.12).by("system:serviceaccount:kube-system:replicaset-controller").create(&pod);
            sim.subresource = "status";
            sim.by("system:node:a").update(&with(&pod, json!({"status": {"phase": "Failed"}})));
        }
        let found: Vec<_> =
            sim.findings().into_iter().map(|finding| (finding.cause, finding.owner)).collect();
        assert_eq!(
            found,
            Vec::from_iter(is_runaway.then(|| (Some(Cause::FailedPods), Some("ReplicaSet/web".to_owned()))))
        );
    }
}

#[test]
fn other_shapes_of_a_loop_on_a_message_or_a_time_are_found() {
    let shapes: [(&dyn Fn(u32) -> Value, f64); 5] = [
        (&|n| with_status(json!({"errors": [format!("denied {}", random_word(n))]})), 1.0),
        (&|n| with_status(json!({"message": format!("0/3 reachable, request {}", random_word(n))})), 1.0),
        (&|n| with_status(json!({"message": format!("request {}", random_word(n))})), 60.0),
        (&|n| with_status(json!({"lastSyncTime": 1_800_000_000 + n})), 1.0),
        (&|n| with(&widget("a"), json!({"metadata": {"annotations": {"a.io/refreshed-at": time(n)}}})), 1.0),
    ];
    for (version, pause) in shapes {
        assert_eq!(after_updates(110, pause, version).count, 110, "{}", version(0));
    }
}

#[test]
fn a_patch_that_the_server_retries_against_the_next_version_counts_once() {
    let (mut sim, version) = (Sim::new(""), |n: u32| deployment(json!({"image": format!("app:{}", n % 2)})));
    for n in 0..9 {
        for _ in 0..2 {
            sim.plant(&version(n));
            sim.update(&version(n + 1));
        }
    }
    assert_eq!(sim.only_finding().cost.rollouts, 9);
}
