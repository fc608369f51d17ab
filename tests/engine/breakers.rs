//! What is a loop, what clears it, and what is never rejected, with the default thresholds.

use churnguard::engine::{Namespace, Outcome};
use churnguard::report::UnderEnforce;
use serde_json::{Value, json};

use crate::objects::{object, random_word, widget, with};
use crate::sim::{OPERATOR, OTHER, Sim, is_rejected};

fn started(config: &str) -> Sim {
    let mut sim = Sim::new(config);
    sim.create(&widget("a"));
    sim
}

/// With widget `a` just found to be in a loop.
fn tripped() -> Sim {
    let mut sim = started("mode: enforce");
    sim.create(&widget("b"));
    for _ in 0..3 {
        sim.recreate(&widget("a")).unwrap();
    }
    sim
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
fn a_breaker_belongs_to_one_controller() {
    assert!(!is_rejected(&tripped().by(OTHER).delete(&widget("a"))));
}

#[test]
fn others_setting_up_each_incarnation_do_not_clear_a_loop_but_a_new_spec_does() {
    let binder = "system:serviceaccount:kube-system:persistent-volume-binder";
    for (writer, change, is_stopped) in [
        (OTHER, json!({"metadata": {"annotations": {"router": "default"}}}), true),
        (binder, json!({"spec": {"volumeName": "disk"}}), true),
        (OTHER, json!({"spec": {"colour": "blue"}}), false),
    ] {
        let mut sim = tripped();
        assert!(is_rejected(&sim.delete(&widget("a"))));
        sim.by(writer).update(&with(&widget("a"), change.clone()));
        assert_eq!(is_rejected(&sim.by(OPERATOR).delete(&widget("a"))), is_stopped, "{change}");
    }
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

fn painted(name: &str, colour: impl Into<Value>) -> Value {
    with(&widget(name), json!({"spec": {"colour": colour.into()}}))
}

fn placed(object: &Value, namespace: Option<&str>) -> Value {
    with(object, json!({"metadata": {"namespace": namespace}}))
}

/// Sends ten no-ops a second, and gives the second at which the first is rejected.
fn first_rejected_no_op(sim: &mut Sim, object: &Value) -> Option<u32> {
    (0..900).find(|_| is_rejected(&sim.wait(0.1).touch(object))).map(|tenths| tenths / 10)
}

#[test]
fn no_ops_are_a_loop_only_after_thirty_seconds() {
    assert_eq!(first_rejected_no_op(&mut started("mode: enforce"), &widget("a")), Some(30));
    let mut sim = started("mode: enforce");
    for _ in 0..5 {
        assert!((0..200).all(|_| !is_rejected(&sim.wait(0.01).touch(&widget("a")))), "a burst ends");
        sim.wait(10.0);
    }
}

#[test]
fn a_loop_that_has_slowed_down_is_let_alone() {
    let mut sim = started("mode: enforce");
    first_rejected_no_op(&mut sim, &widget("a")).unwrap();
    assert!((0..100).all(|_| !is_rejected(&sim.wait(31.0).touch(&widget("a")))));
}

#[test]
fn a_round_ends_after_thirteen_rejections_or_thirty_seconds_and_a_pass_of_a_second_follows() {
    for (pause, rejections) in [(0.001, 13), (7.0, 5), (1000.0, 1)] {
        let mut sim = tripped();
        assert!(sim.recreate(&widget("a")).is_none());
        assert_eq!((1..99).find(|_| sim.wait(pause).recreate(&widget("a")).is_some()), Some(rejections));
        assert_eq!((1..99).find(|_| sim.wait(0.29).recreate(&widget("a")).is_none()), Some(4));
    }
}

#[test]
fn a_reconcile_that_repeats_one_write_for_seconds_finishes_in_the_long_pass() {
    let mut sim = tripped();
    let start = sim.now.steady;
    while !(0..100).all(|_| sim.wait(0.1).recreate(&widget("a")).is_some()) {
        assert!(sim.wait(10.0).now.steady.saturating_sub(start).as_secs() < 360);
    }
    assert!(sim.now.steady.saturating_sub(start).as_secs() > 300);
}

#[test]
fn progress_clears_a_loop_and_other_writes_do_not() {
    type Write = fn(&mut Sim);
    let status: Write = |sim| {
        sim.subresource = "status";
        sim.update(&with(&widget("b"), json!({"status": {"error": "rejected"}})));
    };
    let table: [(&str, Write, bool); 10] = [
        ("a create", |sim| drop(sim.create(&widget("new"))), true),
        ("an update", |sim| drop(sim.update(&painted("b", "blue"))), true),
        ("a delete", |sim| drop(sim.delete(&widget("b"))), true),
        (
            "its own namespace is cleared from anywhere",
            |sim| drop(sim.create(&placed(&widget("c"), Some("far")))),
            true,
        ),
        (
            "a change to the object by someone else",
            |sim| drop(sim.by(OTHER).update(&painted("a", "blue"))),
            true,
        ),
        ("a status", status, false),
        ("a create that will fail", |sim| drop(sim.create(&widget("b"))), false),
        ("a no-op", |sim| drop(sim.touch(&widget("b"))), false),
        ("setting up the re-created object", |sim| drop(sim.update(&painted("a", "blue"))), false),
        ("someone else's work", |sim| drop(sim.by(OTHER).update(&painted("b", "blue"))), false),
    ];
    for (what, write, clears) in table {
        let mut sim = tripped();
        assert!(sim.recreate(&widget("a")).is_none());
        write(&mut sim);
        sim.subresource = "";
        assert_eq!(sim.by(OPERATOR).wait(0.1).recreate(&widget("a")).is_some(), clears, "{what}");
    }
}

#[test]
fn a_field_that_is_churning_is_no_progress() {
    let mut sim = tripped();
    let stopped_at = (0..200).find(|&n| {
        sim.wait(0.1).update(&painted("b", random_word(n)));
        sim.recreate(&widget("a")).is_none()
    });
    assert_eq!(stopped_at, Some(101));
}

#[test]
fn progress_in_another_namespace_leaves_a_loop_in_force() {
    let (mut sim, far) = (Sim::enforcing(), placed(&widget("a"), Some("far")));
    sim.create(&far);
    first_rejected_no_op(&mut sim, &far).unwrap();
    sim.create(&widget("new"));
    assert!(is_rejected(&sim.touch(&far)));
}

#[test]
fn work_that_repeats_a_useless_write_for_each_item_is_never_rejected() {
    for shared_in in [Some("shop"), Some("config"), None] {
        for (recreates, only_status) in [(false, false), (true, false), (false, true), (true, true)] {
            let (mut sim, shared) = (Sim::enforcing(), placed(&widget("shared"), shared_in));
            sim.plant(&shared);
            for n in 0..300 {
                let item = placed(&widget("item"), Some(&format!("tenant-{n}")));
                sim.plant(&item);
                sim.subresource = "";
                let passed = if recreates {
                    sim.wait(0.2).recreate(&shared).is_some()
                } else {
                    (0..3).all(|_| !is_rejected(&sim.wait(0.1).touch(&shared)))
                };
                assert!(passed, "item {n}, shared in {shared_in:?}, {recreates} {only_status}");
                sim.subresource = if only_status { "status" } else { "" };
                sim.update(&with(
                    &item,
                    json!({if only_status { "status" } else { "spec" }: {"upgraded": true}}),
                ));
            }
        }
    }
}

#[test]
fn a_lock_a_grant_and_a_person_are_never_rejected() {
    let lock = object("v1", "ConfigMap", "lock", json!({"data": {"held": "yes"}}));
    let grant = object("rbac.authorization.k8s.io/v1", "RoleBinding", "grant", json!({"subjects": []}));
    for (object, deleter, absent) in [(&lock, OPERATOR, 12.0), (&grant, OPERATOR, 0.1), (&lock, "alice", 0.1)]
    {
        let mut sim = Sim::new("mode: strict");
        for _ in 0..20 {
            sim.by(OPERATOR).create(object);
            assert!(!is_rejected(&sim.wait(1.0).by(deleter).delete(object)), "{object} {deleter}");
            sim.wait(absent);
        }
        assert_eq!(sim.only_finding().under_enforce, Some(UnderEnforce::Allowed));
    }
}

#[test]
fn kubernetes_is_never_rejected_under_any_of_its_names_but_an_add_on_is_reported() {
    let add_on = "system:serviceaccount:kube-system:cilium-operator";
    for user in [
        "system:kube-controller-manager",
        "system:kube-scheduler",
        "system:apiserver",
        "system:node:worker-1",
        "system:serviceaccount:kube-system:attachdetach-controller",
        "system:serviceaccount:openshift-infra:deploymentconfig-controller",
        "system:gcp-controller-manager",
        "eks:node-manager",
        "aksService",
        add_on,
    ] {
        let mut sim = started("mode: strict");
        assert!((0..50).all(|_| sim.by(user).recreate(&widget("a")).is_some()), "{user}");
        assert_eq!(sim.findings().len(), usize::from(user == add_on), "{user}");
        assert_eq!(first_rejected_no_op(&mut sim, &widget("a")), None, "{user}");
    }
}

#[test]
fn a_rejection_says_what_repeated_for_how_long_and_how_to_lift_it() {
    let mut sim = tripped();
    let Outcome::Rejected(message) = sim.wait(3.0).delete(&widget("a")).outcome else { panic!("it passed") };
    assert_eq!(
        message,
        "churnguard: widgets.example.com a keeps being deleted and created again unchanged, so this controller's DELETE is \
         rejected for up to 30s. A retry after that goes through. To lift this now: \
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
    assert_eq!(open(&sim), 0);
    sim.recreate(&widget("a"));
    assert_eq!(open(&sim), 1);
    assert_eq!(open(sim.wait(30.0)), 0);
}

#[test]
fn nothing_is_rejected_while_another_object_is_missing() {
    let unwatched = with(&widget("c"), json!({"metadata": {"annotations": {"churnguard.dev/mode": "off"}}}));
    for (other, seconds) in [
        (widget("b"), 10.0),
        (placed(&widget("c"), None), 10.0),
        (unwatched, 10.0),
        (placed(&widget("c"), Some("far")), 2.0),
    ] {
        let mut sim = started("mode: enforce");
        sim.plant(&other);
        sim.delete(&other);
        assert!((0..9).all(|_| sim.recreate(&widget("a")).is_some()), "{other}");
        assert!(sim.wait(seconds - 0.2).recreate(&widget("a")).is_some(), "{other}");
        assert!(sim.wait(0.2).recreate(&widget("a")).is_none(), "{other}");
    }
}

#[test]
fn a_jump_of_the_system_clock_moves_no_breaker_and_no_finding() {
    for hours in [-48, 48] {
        let mut sim = tripped();
        sim.recreate(&widget("a"));
        sim.now.wall += jiff::SignedDuration::from_hours(hours);
        assert!(sim.wait(29.0).recreate(&widget("a")).is_none());
        assert!(sim.wait(2.0).recreate(&widget("a")).is_some());
        let finding = sim.only_finding();
        assert!(finding.count == 4 && !finding.ended && finding.first_seen <= finding.last_seen);
    }
}

#[test]
fn a_cursor_that_counts_up_stays_progress_however_fast_it_moves() {
    let mut sim = started("mode: enforce");
    sim.plant(&widget("cursor"));
    for n in 0..600 {
        assert!(!is_rejected(&sim.wait(0.2).touch(&widget("a"))), "{n}");
        sim.update(&painted("cursor", format!("row-{n}")));
    }
}

#[test]
fn kubectl_is_not_rejected_where_it_replaces_several_objects_at_once() {
    let (mut sim, objects) = (Sim::enforcing(), [widget("a"), widget("b")]);
    sim.manager = Some("kubectl-replace");
    for _ in 0..20 {
        for object in &objects {
            sim.create(object);
        }
        assert!(objects.iter().all(|object| !is_rejected(&sim.delete(object))));
    }
    assert_eq!(sim.only_finding().under_enforce, Some(UnderEnforce::Allowed));
}

#[test]
fn a_loop_inside_one_that_is_exempt_is_allowed_and_says_so() {
    let objects = [object("rbac.authorization.k8s.io/v1", "Role", "r", json!({"rules": []})), widget("a")];
    for config in ["mode: audit", "mode: enforce"] {
        let mut sim = Sim::new(config);
        for _ in 0..20 {
            objects.iter().rev().for_each(|object| drop(sim.create(object)));
            assert!(objects.iter().all(|object| !is_rejected(&sim.delete(object))));
        }
        assert!(sim.findings().iter().all(|finding| finding.under_enforce == Some(UnderEnforce::Allowed)));
    }
}

#[test]
fn a_loop_that_an_injector_sets_off_is_stopped() {
    let mut sim = started("mode: enforce");
    let injected = with(&widget("a"), json!({"spec": {"caBundle": "pem"}}));
    assert!((0..10).any(|_| {
        sim.wait(1.0).by(OTHER).update(&injected);
        sim.by(OPERATOR).recreate(&widget("a")).is_none()
    }));
}
