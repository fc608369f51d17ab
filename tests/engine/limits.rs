//! Floods, full memories and input past the limits.

use churnguard::compare::{Json, MAX_DEPTH};
use churnguard::engine::{Operation, Outcome, RequestDetails, Target, Write, Writer, incarnation_key};
use churnguard::report::{FindingKind, Verdict};
use serde_json::json;

use crate::objects::{deployment, time, widget, with};
use crate::sim::{OPERATOR, OTHER, Sim};

#[test]
fn a_flood_between_each_delete_and_its_create_does_not_hide_the_loop() {
    let mut sim = Sim::new("memoryMiB: 1");
    sim.create(&widget("a"));
    let verdicts = [0, 1, 2, 3].map(|cycle| {
        sim.by(OPERATOR).delete(&widget("a"));
        for n in 0..4000 {
            sim.by(OTHER).admit(Some(&widget(&format!("flood-{cycle}-{n}"))), None);
        }
        sim.by(OPERATOR).create(&widget("a")).verdict
    });
    // The flood evicts the first tombstone, and from then on the name is kept.
    assert_eq!(verdicts, [Verdict::Changed, Verdict::Recreate, Verdict::Recreate, Verdict::Recreate]);
}

#[test]
fn churn_that_goes_round_more_objects_than_fit_is_still_found() {
    let labelled = |name: &str, round: u32| {
        with(&widget(name), json!({"metadata": {"labels": {"side": (round % 2).to_string()}}}))
    };
    for kind in [FindingKind::NoOp, FindingKind::Cosmetic, FindingKind::Fight, FindingKind::Recreate] {
        let mut sim = Sim::new("memoryMiB: 1");
        for round in 0..7 {
            for name in (0..1000).map(|n| format!("object-{n}")) {
                let stamped =
                    with(&widget(&name), json!({"metadata": {"annotations": {"seen": time(round)}}}));
                match kind {
                    _ if round == 0 => sim.plant(&stamped),
                    FindingKind::NoOp => drop(sim.touch(&stamped)),
                    FindingKind::Cosmetic => drop(sim.update(&stamped)),
                    FindingKind::Fight => drop(
                        sim.by([OPERATOR, OTHER][usize::from(round % 2 == 0)])
                            .update(&labelled(&name, round)),
                    ),
                    _ => drop(sim.recreate(&widget(&name))),
                }
            }
        }
        assert_eq!(sim.findings().first().map(|finding| finding.kind), Some(kind));
    }
}

#[test]
fn what_is_too_deep_or_no_object_is_allowed_unexamined() {
    let nested = |leaf: u8| (0..MAX_DEPTH).fold(json!(leaf), |inner, _| json!([inner]));
    for body in [
        json!({"spec": nested(1)}),
        json!({"metadata": "text"}),
        json!({"metadata": {"name": "n".repeat(2000)}}),
    ] {
        let object = with(&widget("a"), body);
        let decision = Sim::new("mode: strict").admit(Some(&object), Some(&mut object.clone()));
        assert_eq!((decision.verdict, decision.outcome), (Verdict::Unexamined, Outcome::Allowed));
    }
}

#[test]
fn nesting_hidden_behind_strings_does_not_overflow_the_stack() {
    use churnguard::compare::{Difference, Digester, Kind, Meta, Outline, Stage};
    let text = |leaf| {
        format!(r#"{{"metadata":{{}},"spec":{}{leaf}{}}}"#, r#"["]]",1,"#.repeat(1000), "]".repeat(1000))
    };
    let (old, new, digester) = (text(1), text(2), Digester::new([0; 16]));
    let (old, new, meta) = (Json::parse(&old).unwrap(), Json::parse(&new).unwrap(), Meta::default());
    let difference =
        Difference::between((&old, &meta), (&new, &meta), (Kind::Custom, "", Stage::Validating), &digester);
    assert_eq!(difference.verdict(), Verdict::Changed);
    let outline = Outline::of(&old, &meta, Kind::Custom, &digester);
    assert_eq!(outline.compare(&new, &meta, Kind::Custom, &digester).differing, ["spec"]);
}

#[test]
fn a_shuffled_list_of_ten_thousand_is_cosmetic() {
    let shuffled = |step: u32| {
        deployment(
            json!({"env": (0..10_000).map(|n| json!({"name": format!("V{}", n * step % 10_000)})).collect::<Vec<_>>()}),
        )
    };
    let mut sim = Sim::new("");
    sim.create(&shuffled(1));
    assert_eq!(sim.update(&shuffled(7919)).verdict, Verdict::Cosmetic);
}

#[test]
fn finished_objects_and_deleted_namespaces_are_forgotten_and_their_findings_stay() {
    let mut sim = Sim::new("");
    let elsewhere = with(&widget("c"), json!({"metadata": {"namespace": "other"}}));
    for object in [&widget("a"), &widget("b"), &elsewhere] {
        sim.plant(object);
        for _ in 0..5 {
            sim.touch(object);
        }
    }
    let findings = sim.findings();
    let all = sim.engine.forget(|_| false);
    let a =
        Target { group: "example.com", resource: "widgets", namespace: "shop", name: "a", subresource: "" };
    let without_a =
        sim.engine.forget(|object| [a.key(), incarnation_key(a.key(), "uid-1")].contains(&object));
    sim.engine.remove_namespace("other");
    // An object has its count and its run, and a namespace its scope.
    assert_eq!([all - without_a, without_a - sim.engine.forget(|_| false)], [2, 3]);
    assert_eq!(sim.findings(), findings);
}

/// A no-op on each of `count` objects, which are spread over `namespaces`.
fn resync(sim: &Sim, count: u32, namespaces: u32) {
    for n in 0..count {
        let (text, namespace) =
            (format!(r#"{{"metadata":{{"name":"o{n}"}}}}"#), format!("n{}", n % namespaces));
        let object = Json::parse(&text).unwrap();
        let write = Write {
            writer: Writer { user: OTHER, ..Writer::default() },
            target: Target { resource: "configmaps", namespace: &namespace, ..Target::default() },
            operation: Operation::Update { old: object.clone(), new: object },
            dry_run: false,
            details: RequestDetails::default(),
        };
        sim.engine.decide(&write, sim.now);
    }
}

#[test]
fn a_resync_of_a_hundred_thousand_objects_is_counted_exactly() {
    let mut sim = Sim::new("thresholds: {findings: {noOp: 2}}");
    for _ in 0..2 {
        resync(sim.wait(600.0), 100_000, 1000);
    }
    let findings = sim.findings();
    assert_eq!(findings.len(), 1000);
    assert!(findings.iter().all(|finding| (finding.object_count, finding.count) == (100, 200)));
    assert!(sim.engine.dropped().is_empty());
}

#[test]
fn a_flood_of_low_findings_spares_a_high_one_and_the_loss_is_counted() {
    let mut sim = Sim::new("{memoryMiB: 1, thresholds: {findings: {noOp: 1}}}");
    sim.create(&widget("a"));
    for _ in 0..2 {
        sim.recreate(&widget("a"));
    }
    assert!(sim.engine.dropped().is_empty());
    resync(sim.wait(60.0), 3000, 3000);
    let (findings, dropped) = (sim.findings(), sim.engine.dropped());
    assert_eq!(findings[0].kind, FindingKind::Recreate);
    assert_eq!(findings.len() as u64 + dropped.findings, 3001);
    assert!(findings.len() < 600 && dropped.last >= Some(sim.now.wall), "{} {dropped:?}", findings.len());
}
