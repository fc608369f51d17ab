//! Rejections over minutes and hours, with the default thresholds.

use churnguard::engine::{Namespace, Outcome};
use serde_json::json;

use crate::objects::{widget, with};
use crate::sim::{OPERATOR, OTHER, Sim, is_rejected};

/// Reconciles every `period`, and after an error backs off from 5 ms as controllers do.
pub fn run(sim: &mut Sim, seconds: f64, period: f64, mut reconcile: impl FnMut(&mut Sim) -> bool) {
    let (start, mut back_off) = (sim.now.steady, 0.005_f64);
    while sim.now.steady.saturating_sub(start).as_secs_f64() < seconds {
        if reconcile(sim) {
            back_off = 0.005;
            sim.wait(period);
        } else {
            sim.wait(back_off);
            back_off = (back_off * 2.0).min(1000.0);
        }
    }
}

fn started(config: &str) -> Sim {
    let mut sim = Sim::new(config);
    sim.create(&widget("a"));
    sim
}

/// With the recreate breaker of widget `a` just opened.
fn tripped() -> Sim {
    let mut sim = started("mode: enforce");
    sim.create(&widget("b"));
    for _ in 0..3 {
        sim.recreate(&widget("a")).unwrap();
    }
    sim
}

#[test]
fn enforcing_cuts_a_recreate_loop_by_95_percent_in_a_minute() {
    let [audited, enforced] = ["mode: audit", "mode: enforce"].map(|config| {
        let mut sim = started(config);
        run(&mut sim, 60.0, 0.19, |sim| sim.recreate(&widget("a")).is_some());
        sim.only_finding().count
    });
    assert_eq!((audited, enforced), (300, 6));
}

#[test]
fn enforcing_cuts_a_no_op_loop_by_90_percent_in_two_minutes() {
    let [audited, enforced] = ["mode: audit", "mode: enforce"].map(|config| {
        let mut sim = started(config);
        run(&mut sim, 120.0, 0.05, |sim| !is_rejected(&sim.touch(&widget("a"))));
        sim.only_finding().count
    });
    assert_eq!(audited, 2400);
    assert!(enforced <= 240, "{enforced}");
}

#[test]
fn a_breaker_stays_open_twice_as_long_each_time_up_to_160_seconds() {
    let mut sim = started("mode: enforce");
    let spans = [(); 5].map(|()| {
        while sim.recreate(&widget("a")).is_some() {}
        (1..999).find(|_| sim.wait(1.0).recreate(&widget("a")).is_some()).unwrap()
    });
    assert_eq!(spans, [30, 60, 120, 160, 160]);
}

#[test]
fn a_reconcile_with_forty_no_ops_finishes_after_one_opening_at_any_pace() {
    for latency in [0.002, 0.08, 0.3, 0.95] {
        let mut sim = started("mode: enforce");
        let reconcile =
            |sim: &mut Sim, latency| (0..40).all(|_| !is_rejected(&sim.wait(latency).touch(&widget("a"))));
        assert!(!reconcile(&mut sim, 0.002));
        assert!(reconcile(sim.wait(30.0), latency), "{latency}");
    }
}

#[test]
fn a_slow_no_op_is_never_rejected() {
    let mut sim = started("mode: enforce");
    for _ in 0..1000 {
        assert!(!is_rejected(&sim.wait(1.1).touch(&widget("a"))));
    }
    assert_eq!(sim.only_finding().count, 1000);
}

#[test]
fn a_real_change_closes_the_no_op_breaker() {
    let mut sim = started("mode: enforce");
    assert_eq!((1..999).find(|_| is_rejected(&sim.touch(&widget("a")))), Some(31));
    assert!(!is_rejected(&sim.update(&with(&widget("a"), json!({"spec": {"colour": "blue"}})))));
    assert!(!is_rejected(&sim.touch(&widget("a"))));
}

#[test]
fn a_rejection_says_what_repeated_until_when_and_how_to_lift_it() {
    let mut sim = tripped();
    let Outcome::Rejected(message) = sim.wait(3.0).delete(&widget("a")).outcome else { panic!("it passed") };
    assert_eq!(
        message,
        "churnguard: widgets.example.com a was deleted and created again unchanged 3 times in 1s, so this \
         controller's DELETE is rejected until 2027-01-01T00:00:31Z. To lift this now: \
         kubectl annotate --overwrite widgets.example.com a -n shop churnguard.dev/mode=audit"
    );
    sim.plant(&with(&widget("a"), json!({"metadata": {"annotations": {"churnguard.dev/mode": "audit"}}})));
    assert!(sim.recreate(&widget("a")).is_some());
    assert!(
        sim.recreate(&widget("a")).is_some(),
        "it stays lifted, though the annotation went with the object"
    );
}

#[test]
fn the_gauge_counts_breakers_while_they_are_open() {
    let open = |sim: &Sim| sim.engine.gauges(sim.now).open_breakers;
    let mut sim = tripped();
    while !is_rejected(&sim.touch(&widget("b"))) {}
    assert_eq!(open(&sim), 2);
    sim.update(&with(&widget("b"), json!({"spec": {"colour": "blue"}})));
    assert_eq!(open(&sim), 1);
    assert_eq!(open(sim.wait(30.0)), 0);
}

#[test]
fn a_breaker_belongs_to_one_controller() {
    assert!(!is_rejected(&tripped().by(OTHER).delete(&widget("a"))));
}

#[test]
fn nothing_is_rejected_while_another_object_is_missing() {
    let cluster_scoped = with(&widget("c"), json!({"metadata": {"namespace": null}}));
    let unwatched = with(&widget("c"), json!({"metadata": {"annotations": {"churnguard.dev/mode": "off"}}}));
    let elsewhere = with(&widget("c"), json!({"metadata": {"namespace": "far"}}));
    for (other, seconds) in [(widget("b"), 10.0), (cluster_scoped, 10.0), (unwatched, 10.0), (elsewhere, 2.0)]
    {
        let mut sim = tripped();
        sim.plant(&other);
        sim.delete(&other);
        assert!(sim.wait(seconds - 0.1).recreate(&widget("a")).is_some(), "{other}");
        assert!(sim.wait(0.2).recreate(&widget("a")).is_none(), "{other}");
    }
}

#[test]
fn breakers_rest_while_a_controller_brings_something_up() {
    let mut sim = tripped();
    sim.create(&widget("b"));
    sim.create(&with(&widget("job-x7k2p"), json!({"metadata": {"generateName": "job-"}})));
    assert!(sim.recreate(&widget("a")).is_none(), "neither name is new");
    sim.create(&widget("new"));
    for _ in 0..290 {
        assert!(sim.wait(1.0).recreate(&widget("a")).is_some());
    }
    assert!((0..200).any(|_| sim.wait(1.0).recreate(&widget("a")).is_none()));
}

#[test]
fn a_suite_that_reuses_a_parent_is_not_rejected_but_a_loop_with_pods_is() {
    let statefulsets = "system:serviceaccount:kube-system:statefulset-controller";
    for (childs_creator, is_stopped) in [(OTHER, false), (OPERATOR, true), (statefulsets, true)] {
        let mut sim = started("mode: enforce");
        let stopped = (0..50).any(|_| {
            let owner = json!({"uid": sim.get(&widget("a")).unwrap()["metadata"]["uid"]});
            sim.by(childs_creator)
                .create(&with(&widget("child"), json!({"metadata": {"ownerReferences": [owner]}})));
            sim.by(OPERATOR).recreate(&widget("a")).is_none()
        });
        assert_eq!(stopped, is_stopped, "{childs_creator}");
    }
}

#[test]
fn strict_rejects_the_first_no_op_and_the_second_recreation() {
    let mut sim = started("mode: strict");
    assert!(is_rejected(&sim.touch(&widget("a"))));
    assert!(sim.recreate(&widget("a")).is_some());
    assert!(sim.recreate(&widget("a")).is_none());
    assert!(!is_rejected(&sim.by("system:serviceaccount:kube-system:job-controller").touch(&widget("a"))));
}

#[test]
fn a_write_to_scale_is_counted_but_never_rejected() {
    let mut sim = started("mode: strict");
    sim.subresource = "scale";
    assert!((0..100).all(|_| !is_rejected(&sim.touch(&widget("a")))));
    assert_eq!(sim.only_finding().count, 100);
}

#[test]
fn an_unknown_or_ending_namespace_is_not_enforced() {
    let mut sim = started("mode: strict");
    sim.engine.expect_namespaces();
    assert!(!is_rejected(&sim.touch(&widget("a"))));
    sim.engine.set_namespace("shop", Namespace::default());
    assert!(is_rejected(&sim.touch(&widget("a"))));
    sim.engine.set_namespace("shop", Namespace { mode: None, terminating: true });
    assert!(!is_rejected(&sim.touch(&widget("a"))));
}

#[test]
fn a_jump_of_the_system_clock_moves_no_breaker_and_no_finding() {
    for hours in [-48, 48] {
        let mut sim = tripped();
        sim.now.wall += jiff::SignedDuration::from_hours(hours);
        assert!(sim.wait(29.0).recreate(&widget("a")).is_none());
        assert!(sim.wait(2.0).recreate(&widget("a")).is_some());
        let finding = sim.only_finding();
        assert!(finding.count == 4 && !finding.ended && finding.first_seen <= finding.last_seen);
    }
}

#[test]
fn nothing_is_rejected_for_ten_seconds_after_a_delete_that_was_not_examined() {
    let mut sim = tripped();
    sim.engine.missed_delete(sim.now);
    assert!(sim.wait(9.0).recreate(&widget("a")).is_some());
    assert!(sim.wait(1.0).recreate(&widget("a")).is_none());
}

#[test]
fn so_too_where_that_delete_was_in_a_namespace_that_is_off() {
    let mut sim = tripped();
    sim.engine.set_namespace("quiet", Namespace { mode: "off".parse().ok(), terminating: false });
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    sim.admit(Some(&with(&widget("c"), json!({"metadata": {"namespace": "quiet"}, "spec": deep}))), None);
    assert!(sim.recreate(&widget("a")).is_some());
}
