//! The promises, over random controllers and request sequences.

use churnguard::engine::{Decision, Outcome};
use churnguard::report::Verdict;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::objects::{deployment, env, managed, object, ready_at, time, widget, with};
use crate::sim::{OPERATOR, OTHER, Sim, is_rejected, seeded};

/// Planted wherever a secret might be. It also reads as a quantity, as a PIN does.
const MARK: &str = "4815162342";

#[derive(Clone, Copy, Debug)]
enum Act {
    Create,
    Delete,
    Recreate,
    Touch,
    Change,
    Shuffle,
    Restamp,
}

/// One controller does one thing to one object several times.
#[derive(Clone, Debug)]
struct Burst {
    act: Act,
    user: &'static str,
    object: usize,
    times: u32,
    pause: f64,
}

fn bursts() -> impl Strategy<Value = Vec<Burst>> {
    use Act::{Change, Create, Delete, Recreate, Restamp, Shuffle, Touch};
    let act = prop::sample::select(
        &[Create, Delete, Recreate, Recreate, Touch, Touch, Change, Change, Shuffle, Restamp][..],
    );
    let user = prop::sample::select(&[OPERATOR, OPERATOR, OTHER, "alice"][..]);
    let times = prop::sample::select(&[1, 1, 2, 7, 35][..]);
    let pause = prop::sample::select(&[0.01, 0.01, 0.5, 12.0][..]);
    let burst = (act, user, 0..3_usize, times, pause).prop_map(|(act, user, object, times, pause)| Burst {
        act,
        user,
        object,
        times,
        pause,
    });
    prop::collection::vec(burst, 1..12)
}

fn subjects() -> [Value; 3] {
    let status = json!({"status": ready_at(0)["status"]});
    [deployment(env("ABC")), object("v1", "Secret", "a", json!({})), with(&widget("a"), status)]
        .map(|object| marked(&object, 0))
}

/// The object with one of two sets of secret values in it.
fn marked(object: &Value, n: u32) -> Value {
    let value = format!("{MARK}{}", n % 2);
    let applied = json!({"data": value}).to_string();
    let annotations = json!({"note": value, "kubectl.kubernetes.io/last-applied-configuration": applied});
    with(
        object,
        json!({"metadata": {"annotations": annotations}, "data": {"image": value, "cpu": value, "list": [value], "pin": value.parse::<u64>().unwrap()}}),
    )
}

/// One request, and what it asked to store.
struct Sent<'s> {
    old: Option<Value>,
    new: Option<Value>,
    decision: Decision,
    sim: &'s Sim,
}

/// Plays the bursts, with `before` ahead of each request and `check` after it.
fn play(
    sim: &mut Sim,
    subjects: &[Value; 3],
    bursts: &[Burst],
    before: impl Fn(&mut Sim, &Value),
    mut check: impl FnMut(Sent<'_>),
) {
    let mut send = |sim: &mut Sim, subject: &Value, new: Option<Value>, is_create: bool| {
        before(sim, subject);
        let old = sim.get(subject).filter(|_| !is_create).cloned();
        let decision = match (&old, &new) {
            (None, Some(new)) if is_create => sim.create(new),
            (Some(_), Some(new)) => sim.update(new),
            (Some(old), None) => sim.delete(old),
            (None, _) => return,
        };
        check(Sent { old, new, decision, sim });
    };
    for subject in subjects {
        send(sim, subject, Some(subject.clone()), true);
    }
    let mut n = 0;
    for burst in bursts {
        let subject = &subjects[burst.object];
        for _ in 0..burst.times {
            n += 1;
            let mut stored = sim.by(burst.user).wait(burst.pause).get(subject).unwrap_or(subject).clone();
            match burst.act {
                Act::Delete | Act::Recreate => send(sim, subject, None, false),
                Act::Change => stored = marked(&stored, n),
                Act::Shuffle => {
                    if let Some(Value::Array(env)) =
                        stored.pointer_mut("/spec/template/spec/containers/0/env")
                    {
                        env.rotate_left(1);
                    }
                }
                Act::Restamp => {
                    stored
                        .pointer_mut("/status/conditions/0/lastTransitionTime")
                        .into_iter()
                        .for_each(|at| *at = json!(time(n)));
                }
                Act::Create | Act::Touch => {}
            }
            match burst.act {
                Act::Delete => {}
                Act::Create | Act::Recreate => send(sim, subject, Some(subject.clone()), true),
                _ => send(sim, subject, Some(stored), false),
            }
        }
    }
}

fn mode() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&["mode: enforce", "mode: strict", "{mode: enforce, memoryMiB: 1}"][..])
}

/// One step of a reconcile.
#[derive(Clone, Debug)]
enum Step {
    /// Deletes these objects, then creates them all.
    Replace(Vec<usize>),
    Change(usize),
    NoOps {
        object: usize,
        times: u32,
    },
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let replace = prop::sample::subsequence(vec![0, 1, 2], 1..=3).prop_shuffle().prop_map(Step::Replace);
    let no_ops = (0..3_usize, 1..45_u32).prop_map(|(object, times)| Step::NoOps { object, times });
    prop::collection::vec(prop_oneof![replace, no_ops, (0..3_usize).prop_map(Step::Change)], 1..4)
}

/// Stops at the first error, as a controller does.
fn reconcile(sim: &mut Sim, objects: &[Value; 3], steps: &[Step], latency: f64) -> bool {
    steps.iter().all(|step| match step {
        Step::Replace(places) => {
            places.iter().all(|&place| !is_rejected(&sim.wait(latency).delete(&objects[place])))
                && places.iter().all(|&place| !is_rejected(&sim.wait(latency).create(&objects[place])))
        }
        Step::Change(place) => {
            let stamp = json!({"spec": {"at": sim.wait(latency).now.steady.as_secs_f64()}});
            !is_rejected(&sim.update(&with(&objects[*place], stamp)))
        }
        Step::NoOps { object, times } => {
            (0..*times).all(|_| !is_rejected(&sim.wait(latency).touch(&objects[*object])))
        }
    })
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_create_or_a_change_is_never_rejected_and_only_order_and_times_are_absorbed(config in mode(), bursts in bursts()) {
        play(&mut Sim::new(config), &subjects(), &bursts, |_, _| {}, |Sent { old, new, decision, sim }| {
            let Some(new) = new else { return };
            assert!(!is_rejected(&decision) || old.as_ref() == Some(&new), "{decision:?}");
            if old.is_some() {
                let stored = sim.get(&new).unwrap();
                assert_eq!((&stored["data"], &stored["metadata"]["annotations"]), (&new["data"], &new["metadata"]["annotations"]));
                assert!(decision.outcome == Outcome::Absorbed || (&stored["spec"], &stored["status"]) == (&new["spec"], &new["status"]));
            }
        });
    }

    #[test]
    fn audit_mode_rejects_nothing_and_patches_no_update(bursts in bursts()) {
        play(&mut Sim::new(""), &subjects(), &bursts, |_, _| {}, |Sent { old, new, decision, sim }| {
            assert!(decision.outcome == Outcome::Allowed || decision.outcome == Outcome::Annotated && old.is_none());
            if let Some(old) = old.filter(|old| Some(old) == new.as_ref()) {
                assert_eq!(sim.get(&old), Some(&old), "a dropped write was stored");
            }
        });
    }

    #[test]
    fn every_reconcile_finishes_and_leaves_nothing_missing(steps in steps(), latency in prop::sample::select(&[0.003, 0.03, 0.4][..])) {
        let (mut sim, objects) = (Sim::enforcing(), ["a", "b", "c"].map(widget));
        for object in &objects {
            sim.create(object);
        }
        for _ in 0..8 {
            let start = sim.now.steady;
            while !reconcile(&mut sim, &objects, &steps, latency) {
                prop_assert!(objects.iter().all(|object| sim.get(object).is_some()));
                prop_assert!(sim.wait(9.0).now.steady.saturating_sub(start).as_secs() < 1800, "it never finishes");
            }
        }
    }

    #[test]
    fn rejections_end_within_thirty_seconds_however_hard_they_are_tried(bursts in bursts(), object in 0..3_usize, deletes: bool) {
        let (mut sim, subjects) = (Sim::enforcing(), subjects());
        play(&mut sim, &subjects, &bursts, |_, _| {}, |_| {});
        let subject = &subjects[object];
        sim.by(OPERATOR).plant(subject);
        let mut rejected_for = 0;
        for _ in 0..100 {
            let passed = if deletes { sim.recreate(subject).is_some() } else { !is_rejected(&sim.touch(subject)) };
            rejected_for = if passed { 0 } else { rejected_for + 5 };
            sim.wait(if passed { 0.1 } else { 5.0 });
            prop_assert!(rejected_for <= 30);
        }
    }

    #[test]
    fn a_dry_run_is_allowed_and_leaves_no_trace(config in mode(), bursts in bursts()) {
        let rehearse = |sim: &mut Sim, subject: &Value| {
            sim.dry_run = true;
            let mut decisions = vec![sim.create(subject)];
            if sim.get(subject).is_some() {
                decisions.extend([sim.touch(subject), sim.delete(subject)]);
            }
            assert!(decisions.iter().all(|decision| *decision == Decision::plain(Verdict::Unexamined)));
            sim.dry_run = false;
        };
        let (mut plain, mut rehearsed) = (Sim::new(config), Sim::new(config));
        play(&mut plain, &subjects(), &bursts, |_, _| {}, |_| {});
        play(&mut rehearsed, &subjects(), &bursts, rehearse, |_| {});
        prop_assert_eq!(plain.engine.report(plain.now), rehearsed.engine.report(rehearsed.now));
        prop_assert_eq!(plain.said, rehearsed.said);
    }

    #[test]
    fn the_spared_and_the_doubtful_are_never_rejected(config in mode(), mut bursts in bursts(), spared in 0..10) {
        let mut sim = Sim::new(config);
        let patch = match spared {
            0 => json!({"metadata": {"deletionTimestamp": time(0)}}),
            1 => json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}),
            2 => json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "PreSync"}}}),
            3 => managed(&[("helm", json!({"f:data": {}}))]),
            4 => json!({"apiVersion": "v1", "kind": "Pod"}),
            5 => json!({"apiVersion": "batch/v1", "kind": "Job"}),
            _ => json!({}),
        };
        for burst in &mut bursts {
            match spared {
                6 => burst.user = "system:serviceaccount:kube-system:generic-garbage-collector",
                7 => burst.user = "system:serviceaccount:kube-system:namespace-controller",
                8 => sim.manager = Some("helm"),
                9 => sim.engine.expect_namespaces(),
                _ => {}
            }
        }
        play(&mut sim, &subjects().map(|subject| with(&subject, patch.clone())), &bursts, |_, _| {}, |sent| {
            let is_no_op_of_pod_or_job = matches!(spared, 4 | 5) && sent.new.is_some();
            assert!(!is_rejected(&sent.decision) || is_no_op_of_pod_or_job, "{:?}", sent.decision);
        });
    }

    #[test]
    fn no_planted_value_is_in_any_output(config in mode(), bursts in bursts()) {
        let mut sim = Sim::new(config);
        play(&mut sim, &subjects(), &bursts, |_, _| {}, |_| {});
        let output = format!("{}{:?}", sim.said, sim.engine.report(sim.now));
        prop_assert!(!output.contains(MARK), "{}", output);
    }
}

/// The properties above would also hold of an engine that never acts.
#[test]
fn the_random_controllers_do_provoke_the_engine() {
    let mut runner = proptest::test_runner::TestRunner::new(seeded(48));
    let said = std::cell::RefCell::new(String::new());
    let provoke = |bursts: Vec<Burst>| {
        let mut sim = Sim::enforcing();
        play(&mut sim, &subjects(), &bursts, |_, _| {}, |_| {});
        said.borrow_mut().push_str(&sim.said);
        Ok(())
    };
    runner.run(&bursts(), provoke).unwrap();
    for sign in ["DELETE is rejected", "Absorbed", "Annotated", "digest:"] {
        assert!(said.borrow().contains(sign), "{sign}");
    }
}
