//! What repeats add up to, and how findings age.

use churnguard::engine::{ObjectRef, Reference};
use churnguard::report::{Cause, FindingKind, Severity};
use serde_json::{Value, json};

use crate::objects::{deployment, object, widget, with};
use crate::sim::{OPERATOR, OTHER, Sim, is_rejected};

const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";

fn coloured(colour: impl Into<Value>) -> Value {
    with(&widget("a"), json!({"spec": {"colour": colour.into()}}))
}

fn started() -> Sim {
    let mut sim = Sim::enforcing();
    sim.create(&widget("a"));
    sim
}

#[test]
fn five_no_ops_are_a_finding_however_slow_unless_a_real_change_parts_them() {
    let mut sim = started();
    for n in 0..20 {
        if n % 5 == 4 {
            sim.update(&coloured(n))
        } else {
            sim.touch(&widget("a"))
        };
    }
    assert_eq!(sim.findings(), []);
    let raised =
        [(); 6].map(|()| sim.wait(7200.0).touch(&widget("a")).notices.iter().any(|notice| notice.raised));
    assert_eq!(raised, [false, false, false, false, true, false]);
    let finding = sim.wait(7200.0).only_finding();
    assert_eq!((finding.kind, finding.count, finding.ended), (FindingKind::NoOp, 6, false));
}

#[test]
fn warnings_are_rate_limited_and_a_person_is_warned_sooner() {
    let warned = |user| {
        let mut sim = started();
        (1..=40).filter(|_| sim.by(user).wait(2.0).touch(&widget("a")).warning.is_some()).collect::<Vec<_>>()
    };
    assert_eq!(warned(OPERATOR), [5, 35]);
    assert_eq!(warned("alice"), [2, 5, 35]);
}

#[test]
fn a_fight_names_both_sides_both_values_and_the_setting_that_ends_it() {
    let mut sim = Sim::enforcing();
    sim.by(ARGO).create(&deployment(json!({})));
    for round in 1..=3 {
        sim.by(OTHER).update(&deployment(json!({"image": "app@sha256:1"})));
        sim.by(ARGO).update(&deployment(json!({})));
        assert_eq!(sim.findings().len(), usize::from(round >= 2));
    }
    let fight = sim.only_finding();
    assert_eq!((fight.kind, fight.severity, fight.count), (FindingKind::Fight, Severity::High, 6));
    assert_eq!((&*fight.controller, fight.opponent.as_deref()), (ARGO, Some(OTHER)));
    assert_eq!(fight.fields, ["spec.template.spec.containers[name=app].image"]);
    assert_eq!((&*fight.values[0].value, &*fight.values[0].other), ("app:1", "app@sha256:1"));
    assert!(fight.advice.contains("RespectIgnoreDifferences"));
}

#[test]
fn field_managers_tell_apart_the_sides_of_one_user_over_an_added_and_removed_field() {
    let mut sim = started();
    for _ in 0..200 {
        sim.manager = Some("adder");
        sim.update(&with(&widget("a"), json!({"metadata": {"labels": {"team": "x"}}})));
        sim.manager = Some("remover");
        sim.update(&widget("a"));
    }
    let fight = sim.only_finding();
    assert_eq!(
        (fight.field_manager.as_deref(), fight.opponent_field_manager.as_deref()),
        (Some("remover"), Some("adder"))
    );
    assert_eq!(
        (&*fight.fields[0], &*fight.values[0].value, fight.count),
        ("metadata.labels.team", "absent", 400)
    );
}

#[test]
fn taking_turns_is_no_fight_unless_someone_restores_a_value() {
    let mut sim = started();
    for n in 0..40 {
        sim.by([OPERATOR, OTHER][n % 2]).update(&coloured(n));
    }
    for n in 0..40 {
        let refresh = (n % 2 == 0).then_some("hard");
        sim.by([OPERATOR, OTHER][n % 2]).update(&with(
            &coloured(39),
            json!({"metadata": {"annotations": {"a.io/refresh": refresh, "b": "c"}}}),
        ));
    }
    assert_eq!(sim.findings(), []);
}

#[test]
fn three_writers_can_fight_and_a_passer_by_does_not_count() {
    let mut sim = started();
    for n in 0..30 {
        sim.by([OPERATOR, OTHER, ARGO][n % 3]).update(&coloured(n % 3));
    }
    let fights = sim.findings();
    assert!(
        fights.len() == 3 && fights.iter().all(|fight| fight.kind == FindingKind::Fight),
        "one for each pair"
    );
    sim.by("alice").update(&coloured("green"));
    assert_eq!(sim.findings(), fights);
}

#[test]
fn a_setting_is_fought_over_even_if_its_name_sounds_like_a_trigger() {
    let mut sim = started();
    for n in 0..4 {
        let annotations = json!({"a.io/force-ssl-redirect": (n % 2 == 0).to_string()});
        sim.by([OPERATOR, OTHER][n % 2])
            .update(&with(&widget("a"), json!({"metadata": {"annotations": annotations}})));
    }
    assert_eq!(sim.only_finding().kind, FindingKind::Fight);
}

#[test]
fn undoing_a_rollout_or_sharing_finalizers_is_no_fight_but_stripping_one_is() {
    let held = |finalizers: &[&str]| with(&coloured(0), json!({"metadata": {"finalizers": finalizers}}));
    let mut sim = started();
    for n in [1, 0, 2, 0] {
        sim.manager = Some(if n == 0 { "kubectl" } else { "kubectl-set" });
        sim.by("alice").update(&coloured(n));
    }
    sim.manager = None;
    for _ in 0..2 {
        for (user, finalizers) in
            [(OPERATOR, &["a"][..]), (OTHER, &["a", "b"]), (OPERATOR, &["b"]), (OTHER, &["c"])]
        {
            sim.by(user).update(&held(finalizers));
        }
    }
    assert_eq!(sim.findings(), []);
    sim.by(OPERATOR).update(&held(&["c", "a"]));
    sim.by(OTHER).update(&held(&["c"]));
    assert_eq!(sim.only_finding().fields, ["metadata.finalizers"]);
}

#[test]
fn hot_is_raised_at_its_thresholds_and_spares_replicas() {
    let raised_at = |write: &dyn Fn(usize) -> Value| {
        let mut sim = Sim::enforcing();
        sim.create(&write(0));
        let nth = (1..300).find(|&n| !sim.wait(1.0).update(&write(n)).notices.is_empty())?;
        let finding = sim.only_finding();
        assert_eq!((finding.kind, finding.count), (FindingKind::Hot, nth as u64));
        Some((nth, finding.cause?))
    };
    assert_eq!(raised_at(&|n| coloured(n)), Some((100, Cause::Rewrite)));
    assert_eq!(
        raised_at(&|n| coloured([json!(""), Value::Null][n % 2].clone())),
        Some((6, Cause::BackAndForth))
    );
    assert_eq!(raised_at(&|n| coloured(["a\nb\nc", "b\na\nc", "c\nb\na"][n % 3])), Some((6, Cause::Order)));
    assert_eq!(raised_at(&|n| with(&widget("a"), json!({"status": {"n": n}}))), None);
    assert_eq!(raised_at(&|n| with(&widget("a"), json!({"spec": {"replicas": n % 2}}))), None);
}

#[test]
fn the_servers_retry_of_one_write_counts_once() {
    let mut sim = started();
    let old = sim.get(&widget("a")).unwrap().clone();
    for n in 0..200 {
        sim.admit(Some(&old), Some(&mut with(&old, json!({"spec": {"colour": n}}))));
    }
    assert_eq!(sim.findings(), []);
}

#[test]
fn runaway_needs_identical_children_beyond_what_the_owner_asks_for() {
    let count = |asks: Value, child: &dyn Fn(u32) -> Value| {
        let mut sim = Sim::new("");
        if !asks.is_null() {
            sim.create(&with(&widget("parent"), json!({"metadata": {"uid": "p"}, "spec": asks})));
        }
        let reference =
            json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "parent", "uid": "p"});
        for n in 0..60 {
            sim.wait(1.0).create(&with(&child(n), json!({"metadata": {"ownerReferences": [reference]}})));
        }
        sim.findings().pop().map(|finding| (finding.kind, finding.owner.unwrap(), finding.count))
    };
    let generated =
        |n: u32| with(&widget(&format!("c-x{n:04}")), json!({"metadata": {"generateName": "c-"}}));
    let runaway = |count| Some((FindingKind::Runaway, "Widget/parent".to_owned(), count));
    assert_eq!(count(json!({}), &generated), runaway(59));
    assert_eq!(count(json!({"replicas": 10}), &generated), runaway(50));
    assert_eq!(count(json!({"replicas": 60}), &generated), None);
    assert_eq!(count(json!({"groups": [{"replicas": 30}, {"maxReplicas": 30}]}), &generated), None);
    assert_eq!(count(Value::Null, &generated), runaway(60), "the owner was never written");
    assert_eq!(count(json!({}), &|n| with(&generated(n), json!({"spec": {"shard": n}}))), None);
    assert_eq!(count(json!({}), &|n| widget(&format!("tenant-{n}"))), None);
}

#[test]
fn a_finding_ends_expires_and_survives_a_restart() {
    let mut sim = started();
    for _ in 0..5 {
        sim.wait(1.0).touch(&widget("a"));
    }
    let revisions = sim.engine.revisions(sim.now);
    sim.wait(299.0);
    assert_eq!(sim.engine.revisions(sim.now), revisions, "nothing is published while nothing happens");
    sim.wait(300.0);
    let report = sim.engine.report(sim.now);

    let mut next = started();
    next.now = sim.now;
    next.engine.restore(report.clone(), next.now);
    assert_eq!(next.engine.report(next.now), report);
    for _ in 0..5 {
        next.touch(&widget("a"));
    }
    let finding = next.only_finding();
    assert_eq!(
        (finding.count, finding.object_count, finding.first_seen),
        (10, 1, report.findings[0].first_seen)
    );
    assert_eq!(next.engine.report(next.now).controllers[0].totals.no_op, 10);

    assert!(sim.wait(2.0).only_finding().ended);
    sim.wait(86400.0);
    assert_eq!(sim.engine.report(sim.now), churnguard::report::Report::default());
}

#[test]
fn deleting_a_called_service_warns_and_dangles_until_mended() {
    let reference = |service_exists| Reference {
        from: ObjectRef { kind: "APIService".to_owned(), name: "v1.a.io".to_owned(), ..ObjectRef::default() },
        resource: "apiservices.apiregistration.k8s.io".to_owned(),
        field: "spec.service".to_owned(),
        service_namespace: "shop".to_owned(),
        service_name: "api".to_owned(),
        service_exists,
    };
    let (mut sim, service) = (Sim::new(""), object("v1", "Service", "api", json!({})));
    sim.create(&service);
    sim.engine.set_references(vec![reference(true)], sim.now);
    assert!(sim.delete(&service).warning.unwrap().contains("APIService v1.a.io"));
    let notices = [0.0, 4.9, 0.2, 1.0].map(|seconds| {
        sim.wait(seconds);
        sim.engine.set_references(vec![reference(false)], sim.now).notices.len()
    });
    assert_eq!(notices, [0, 0, 1, 0], "an uninstall gets five seconds");
    let finding = sim.wait(200_000.0).only_finding();
    assert_eq!((finding.kind, &*finding.controller, finding.ended), (FindingKind::Dangling, OPERATOR, false));
    assert!(finding.advice.ends_with("kubectl delete apiservice v1.a.io"));
    sim.engine.set_references(Vec::new(), sim.now);
    assert!(sim.only_finding().ended);
}

#[test]
fn a_rule_silences_a_dangling_reference() {
    let reference = Reference {
        from: ObjectRef { name: "v1.a.io".to_owned(), ..ObjectRef::default() },
        resource: "apiservices.apiregistration.k8s.io".to_owned(),
        field: "spec.service".to_owned(),
        service_namespace: "shop".to_owned(),
        service_name: "api".to_owned(),
        service_exists: false,
    };
    for (rule, findings) in
        [("resource: apiservices", 0), ("namespace: shop", 0), ("kind: dangling", 0), ("name: other", 1)]
    {
        let mut sim = Sim::new(&format!("rules: [{{{rule}, mode: off}}]"));
        sim.engine.set_references(vec![reference.clone()], sim.now);
        sim.wait(6.0);
        sim.engine.check_references(sim.now);
        assert_eq!(sim.findings().len(), findings, "{rule}");
    }
}

#[test]
fn a_rule_silences_one_kind_or_one_field_and_leaves_the_rest_watched() {
    let found = |rule: &str| {
        let mut sim = Sim::new(&format!("{{mode: strict, rules: [{{{rule}, mode: off}}]}}"));
        sim.create(&widget("a"));
        let was_rejected =
            (0..5).map(|_| is_rejected(&sim.touch(&widget("a")))).fold(false, |any, it| any | it);
        for n in 0..10 {
            sim.update(&with(&coloured(n % 2), json!({"spec": {"ports": [{"name": "web", "port": n % 2}]}})));
        }
        let findings = sim
            .findings()
            .into_iter()
            .map(|finding| format!("{} {}", finding.kind, finding.fields.join(" ")));
        (findings.collect::<Vec<_>>().join("; "), was_rejected)
    };
    assert_eq!(found("kind: no_op"), ("hot spec.colour spec.ports[name=web].port".to_owned(), false));
    assert_eq!(found("field: spec.ports"), ("hot spec.colour; no_op ".to_owned(), true));
    assert_eq!(found("field: 'spec.*', kind: hot").0, "no_op ");
    assert_eq!(found("field: spec.col").0, "hot spec.colour spec.ports[name=web].port; no_op ");
}
