//! Ending cosmetic loops, and never at the cost of a meaningful change.

use churnguard::engine::Outcome;
use churnguard::report::{Cause, Severity, Verdict};
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::objects::{any_json, deployment, env, ready_at, time, widget, with};
use crate::sim::{Sim, seeded};

fn writing_status() -> Sim {
    let mut sim = Sim::enforcing();
    sim.create(&ready_at(0));
    sim.subresource = "status";
    sim
}

#[test]
fn a_time_is_absorbed_after_ten_and_never_gets_staler_than_ten_seconds() {
    let mut sim = writing_status();
    let stored =
        (1..=600).filter(|&second| sim.wait(1.0).update(&ready_at(second)).outcome == Outcome::Allowed);
    assert_eq!(stored.collect::<Vec<_>>(), (1..10).chain((10..=600).step_by(10)).collect::<Vec<_>>());
    let finding = sim.only_finding();
    assert_eq!((finding.count, finding.absorbed, finding.cause), (600, 531, Some(Cause::Timestamp)));
    assert_eq!(finding.fields, ["status.conditions[type=Ready].lastTransitionTime"]);
}

#[test]
fn only_the_paths_that_opened_the_breaker_are_absorbed() {
    let status = |second, backup| with(&ready_at(second), json!({"status": {"lastBackup": time(backup)}}));
    let mut sim = writing_status();
    assert!((1..20).any(|second| sim.update(&status(second, 0)).outcome == Outcome::Absorbed));
    assert_eq!(sim.update(&status(50, 1)).outcome, Outcome::Allowed);
    assert_eq!(sim.get(&widget("a")).unwrap()["status"], status(50, 1)["status"]);
}

#[test]
fn a_shuffle_is_absorbed_for_an_hour_and_reported_at_once() {
    let mut sim = Sim::enforcing();
    sim.create(&deployment(env("ABC")));
    for order in ["BAC", "CAB", "ACB"] {
        assert_eq!(sim.update(&deployment(env(order))).outcome, Outcome::Allowed);
    }
    let decision = sim.wait(3590.0).update(&deployment(env("CBA")));
    assert_eq!((decision.verdict, decision.outcome), (Verdict::Cosmetic, Outcome::Absorbed));
    let finding = sim.only_finding();
    assert_eq!((finding.count, finding.severity), (4, Severity::High));
    sim.manager = Some("kubectl-edit");
    assert_eq!(sim.update(&deployment(env("CBA"))).outcome, Outcome::Allowed);
    sim.manager = None;
    assert_eq!(sim.wait(11.0).update(&deployment(env("ABC"))).outcome, Outcome::Allowed);
}

#[test]
fn audit_mode_a_lock_and_spelling_are_never_absorbed() {
    let lock = |n| {
        with(
            &widget("a"),
            json!({"metadata": {"annotations": {"leader": json!({"renewTime": time(n)}).to_string()}}}),
        )
    };
    let spelt =
        |n| with(&widget("a"), json!({"spec": {"list": if n % 2 == 0 { json!([]) } else { Value::Null }}}));
    let writes: [(_, &dyn Fn(u32) -> Value); 3] =
        [("mode: audit", &ready_at), ("mode: strict", &lock), ("mode: strict", &spelt)];
    for (config, write) in writes {
        let mut sim = Sim::new(config);
        sim.create(&write(0));
        for n in 1..50 {
            let decision = sim.update(&write(n));
            assert_eq!((decision.verdict, decision.outcome), (Verdict::Cosmetic, Outcome::Allowed));
        }
    }
}

#[test]
fn a_time_outside_a_condition_and_order_in_a_custom_resource_are_always_stored() {
    let backed_up = |n| with(&widget("a"), json!({"status": {"lastBackupTime": time(n)}}));
    let custom = |field: &'static str| {
        move |n: u32| {
            let items =
                if n.is_multiple_of(2) { ["a", "b"] } else { ["b", "a"] }.map(|name| json!({"name": name}));
            with(&widget("a"), json!({"spec": {"containers": [{"name": "c", field: items}]}}))
        }
    };
    let writes: [&dyn Fn(u32) -> Value; 3] = [&backed_up, &custom("ports"), &custom("env")];
    for write in writes {
        let mut sim = Sim::new("mode: strict");
        sim.create(&write(0));
        assert!((1..50).all(|n| sim.wait(0.3).update(&write(n)).outcome == Outcome::Allowed));
    }
}

#[test]
fn kubernetes_is_never_absorbed() {
    let mut sim = writing_status();
    assert!((1..50).all(|n| sim.by("system:node:worker-1").update(&ready_at(n)).outcome == Outcome::Allowed));
}

/// The JSON Pointers of all that is below `pointer`, and of itself.
fn pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(key, value)| pointers(value, format!("{pointer}/{key}"), all));
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| pointers(item, format!("{pointer}/{index}"), all)),
        _ => {}
    }
    all.push(pointer);
}

/// Makes a change that means something wherever it is made.
fn alter(value: &mut Value, way: u8) {
    match (&mut *value, way) {
        (Value::Object(members), 0) => drop(members.insert("new".to_owned(), json!({}))),
        (Value::Array(items), 0) => items.push(items.first().cloned().unwrap_or(json!(0))),
        (Value::Array(items), 1) if !items.is_empty() => drop(items.remove(0)),
        (Value::String(text), 0) => text.push('!'),
        (Value::Bool(flag), 0) => *flag = !*flag,
        (Value::Array(_), 1) | (_, 2) => *value = json!(99),
        (_, 1) => *value = Value::Null,
        _ => *value = json!("other"),
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn one_meaningful_change_among_cosmetic_ones_is_always_stored(
        extra in any_json(), place in any::<Index>(), way in 0..3_u8, shuffle: bool, restamp: bool, respell: bool, is_custom: bool,
    ) {
        let version = |order: &str, second, cpu: &str| {
            let container = with(&env(order), json!({"resources": {"limits": {"cpu": cpu}}}));
            let mut object = deployment(container);
            if is_custom {
                object = with(&object, json!({"kind": "Widget", "apiVersion": "example.com/v1"}));
            }
            object["spec"]["extra"] = extra.clone();
            object["status"] = ready_at(second)["status"].clone();
            object
        };
        let mut sim = Sim::new("mode: strict");
        sim.create(&version("ABC", 0, "1"));
        // Order is absorbed only on built-in kinds, and their status is written only through its subresource.
        let cosmetic = |n: u32| if is_custom { version("ABC", n, "1") } else { version(["ABC", "BCA", "CBA"][n as usize % 3], 0, "1") };
        for n in 1..=10 {
            sim.update(&cosmetic(n));
        }
        prop_assert_eq!(sim.update(&cosmetic(11)).outcome, Outcome::Absorbed);

        let mut new = version(if shuffle { "CAB" } else { "ABC" }, if restamp { 12 } else { 0 }, if respell { "1000m" } else { "1" });
        let mut places = Vec::new();
        for section in ["spec", "status"].into_iter().take(if is_custom { 2 } else { 1 }) {
            pointers(&new[section], format!("/{section}"), &mut places);
        }
        alter(new.pointer_mut(place.get(&places).as_str()).unwrap(), way);
        let decision = sim.update(&new);
        prop_assert_eq!((decision.verdict, decision.outcome), (Verdict::Changed, Outcome::Allowed));
        let stored = sim.get(&new).unwrap();
        prop_assert_eq!((&stored["spec"], &stored["status"]), (&new["spec"], &new["status"]));
    }
}
