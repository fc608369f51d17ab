//! Whether a CREATE brings back what was deleted, and the annotation that says so.

use churnguard::compare::{Digester, Json, Kind, Meta, Outline, OutlineComparison};
use churnguard::engine::{Outcome, RECREATED_KEY, ValidatorRule};
use churnguard::report::{Cause, FindingKind, Verdict};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::objects::{any_json, deployment, env, managed, object, widget, with};
use crate::sim::{OPERATOR, OTHER, Sim, seeded};

fn verdict(deleted: &Value, created: &Value) -> Verdict {
    let mut sim = Sim::new("");
    sim.plant(deleted);
    sim.delete(deleted);
    sim.create(created).verdict
}

#[test]
fn what_others_added_is_not_content_but_what_the_creator_dropped_is() {
    let own = json!({"f:spec": {"f:colour": {}}});
    let label = json!({"f:metadata": {"f:labels": {".": {}, "f:team": {}}}});
    for new in [widget("a"), object("v1", "Secret", "a", json!({"spec": {"colour": "red"}}))] {
        let labelled = with(
            &new,
            json!({"metadata": {"labels": {"team": "x"}, "finalizers": ["f"]}, "status": {"ok": true}}),
        );
        let by_other = with(&labelled, managed(&[("creator", own.clone()), ("other", label.clone())]));
        let by_creator = with(&labelled, managed(&[("creator", with(&own, label.clone()))]));
        assert_eq!(verdict(&by_other, &new), Verdict::Recreate);
        assert_eq!(verdict(&by_creator, &new), Verdict::Changed);
        assert_eq!(verdict(&labelled, &new), Verdict::Changed);
        assert_eq!(verdict(&new, &labelled), Verdict::Changed);
        assert_eq!(verdict(&new, &with(&new, json!({"spec": {"emptyDir": {}}}))), Verdict::Changed);
    }
}

#[test]
fn an_item_that_another_manager_added_to_a_list_is_not_content() {
    let in_app = |fields: Value| json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: fields}}}}});
    let variable = json!({".": {}, "f:name": {}, "f:value": {}});
    let owners = managed(&[
        (
            "creator",
            in_app(json!({".": {}, "f:name": {}, "f:image": {}, "f:env": {r#"k:{"name":"A"}"#: variable}})),
        ),
        ("injector", in_app(json!({"f:env": {r#"k:{"name":"B"}"#: variable}}))),
    ]);
    let deleted = with(&deployment(env("AB")), owners);
    assert_eq!(verdict(&deleted, &deployment(env("A"))), Verdict::Recreate);
    assert_eq!(verdict(&deleted, &deployment(env("B"))), Verdict::Changed);
}

#[test]
fn order_counts_where_it_has_meaning() {
    assert_eq!(verdict(&deployment(env("AB")), &deployment(env("BA"))), Verdict::Recreate);
    let steps = |a: &str, b: &str| with(&widget("a"), json!({"spec": {"steps": [{"name": a}, {"name": b}]}}));
    assert_eq!(verdict(&steps("a", "b"), &steps("b", "a")), Verdict::Changed);
}

#[test]
fn a_node_port_is_content_only_if_the_creator_chose_it() {
    let service = |port: u16, chosen: bool| {
        let fields = if chosen { json!({"f:port": {}, "f:nodePort": {}}) } else { json!({"f:port": {}}) };
        let owned = json!({"f:spec": {"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: fields}}});
        let spec = json!({"clusterIP": format!("10.0.0.{port}"), "ports": [{"port": 80, "protocol": "TCP", "nodePort": port}]});
        with(&object("v1", "Service", "a", json!({"spec": spec})), managed(&[("creator", owned)]))
    };
    assert_eq!(verdict(&service(1, false), &service(2, false)), Verdict::Recreate);
    assert_eq!(verdict(&service(1, true), &service(2, true)), Verdict::Changed);
    assert_eq!(verdict(&service(1, true), &service(2, false)), Verdict::Changed);
}

#[test]
fn an_addition_that_nobody_owns_is_forgiven_once_the_same_create_repeats() {
    let (mut sim, widget) = (Sim::new(""), widget("a"));
    sim.create(&widget);
    let verdicts = [(); 3].map(|()| {
        sim.plant(&with(&widget, json!({"spec": {"added": 1}})));
        sim.recreate(&widget).unwrap().verdict
    });
    assert_eq!(verdicts, [Verdict::Changed, Verdict::Recreate, Verdict::Recreate]);
}

#[test]
fn a_new_owner_a_deleted_namespace_or_ten_minutes_start_afresh() {
    let owned =
        |uid: u32| with(&widget("a"), json!({"metadata": {"ownerReferences": [{"uid": uid.to_string()}]}}));
    let mut sim = Sim::enforcing();
    sim.create(&owned(0));
    for uid in 1..50 {
        assert_eq!(sim.recreate(&owned(uid)).unwrap().verdict, Verdict::Changed);
    }
    sim.delete(&owned(49));
    assert_eq!(sim.wait(601.0).create(&owned(49)).verdict, Verdict::Changed);
    sim.delete(&owned(49));
    sim.engine.remove_namespace("shop");
    assert_eq!(sim.create(&owned(49)).verdict, Verdict::Changed);
    assert_eq!(sim.findings(), []);
}

#[test]
fn each_deleted_uid_counts_once_for_its_creator() {
    let (mut sim, widget) = (Sim::new(""), widget("a"));
    sim.create(&widget);
    for _ in 0..3 {
        sim.by(OTHER).delete(&widget);
        sim.wait(2.0).by(OPERATOR).create(&widget);
        // A retry is left unannotated, in case a policy refused the first attempt for that.
        assert_eq!(sim.create(&widget).outcome, Outcome::Allowed);
    }
    let finding = sim.only_finding();
    assert_eq!(
        (finding.count, &*finding.controller, finding.opponent.as_deref()),
        (3, OPERATOR, Some(OTHER))
    );
    assert_eq!(finding.missing_seconds, Some(2.0));
}

#[test]
fn the_annotation_counts_cycles_and_skips_the_fifth_of_each_ten() {
    let (mut sim, widget) = (Sim::new(""), widget("a"));
    sim.create(&widget);
    for cycle in 1..=26 {
        sim.recreate(&widget);
        let expected = if cycle % 10 == 5 { Value::Null } else { json!(cycle.to_string()) };
        assert_eq!(sim.get(&widget).unwrap()["metadata"]["annotations"][RECREATED_KEY], expected);
    }
}

#[test]
fn pods_and_objects_near_the_annotation_limit_are_not_annotated() {
    let full = with(&widget("a"), json!({"metadata": {"annotations": {"a": "x".repeat((256 << 10) - 1)}}}));
    for object in [full, object("v1", "Pod", "a", json!({"spec": {}}))] {
        let mut sim = Sim::new("");
        sim.create(&object);
        let decision = sim.recreate(&object).unwrap();
        assert_eq!((decision.verdict, decision.outcome), (Verdict::Recreate, Outcome::Allowed));
    }
}

#[test]
fn a_secret_that_comes_back_with_a_fresh_key_is_hot() {
    let secret =
        |n: u32| object("v1", "Secret", "a", json!({"data": {"user": "dQ==", "key": n.to_string()}}));
    let mut sim = Sim::enforcing();
    sim.create(&secret(0));
    for n in 1..=25 {
        sim.wait(1.0).recreate(&secret(n)).unwrap();
        assert_eq!(sim.findings().len(), usize::from(n >= 20));
    }
    let finding = sim.only_finding();
    assert_eq!(
        (finding.kind, finding.cause, finding.count),
        (FindingKind::Hot, Some(Cause::Replacement), 25)
    );
    assert_eq!(finding.fields, ["data.key"]);
}

#[test]
fn a_settled_loop_still_notices_a_difference_on_either_side() {
    let (mut sim, widget) = (Sim::new(""), widget("a"));
    let added = with(&widget, json!({"spec": {"added": 1}}));
    let [repainted, added_and_repainted] =
        [&widget, &added].map(|it| with(it, json!({"spec": {"colour": "pink"}})));
    sim.create(&widget);
    let mut turn = |deleted: &Value, created: &Value| {
        sim.plant(deleted);
        sim.recreate(created).unwrap().verdict
    };
    for (deleted, created) in [(&added_and_repainted, &widget), (&added, &repainted)] {
        assert_eq!([(); 4].map(|()| turn(&added, &widget))[1..], [Verdict::Recreate; 3]);
        assert_eq!(turn(deleted, created), Verdict::Changed);
    }
}

#[test]
fn where_a_policy_could_refuse_it_the_annotation_goes_only_to_a_looping_service_account() {
    let first_annotated = |user, manager, resources: &str| {
        let mut sim = Sim::new("");
        let rule = ValidatorRule { groups: vec!["*".to_owned()], resources: vec![resources.to_owned()] };
        sim.engine.set_validators(Some(vec![rule]));
        sim.manager = manager;
        sim.by(user).create(&widget("a"));
        (1..20).find(|_| sim.recreate(&widget("a")).unwrap().outcome == Outcome::Annotated)
    };
    assert_eq!(first_annotated("alice", None, "secrets"), Some(1));
    assert_eq!(first_annotated("alice", None, "*/*"), None);
    assert_eq!(first_annotated(OPERATOR, Some("kubectl-replace"), "widgets"), None);
    assert_eq!(first_annotated(OPERATOR, None, "widgets"), Some(4));
}

#[test]
fn one_refusal_ends_annotating_for_that_resource() {
    let mut sim = Sim::new("");
    sim.engine.set_validators(None);
    let is_annotated_in_a_loop = |sim: &mut Sim, object: &Value| {
        sim.create(object);
        (0..4).any(|_| sim.recreate(object).unwrap().outcome == Outcome::Annotated)
    };
    assert!(is_annotated_in_a_loop(&mut sim, &widget("a")));
    assert_eq!(sim.create(&widget("a")).outcome, Outcome::Allowed, "the retry");
    assert!(!is_annotated_in_a_loop(&mut sim, &widget("b")));
    assert!(is_annotated_in_a_loop(&mut sim, &deployment(json!({}))));
}

#[test]
fn each_deleter_of_an_object_that_one_controller_puts_back_is_named() {
    let (mut sim, third) = (Sim::new(""), "system:serviceaccount:shop:third");
    for (deleter, name) in [(OTHER, "a"), (third, "b"), (third, "a")] {
        sim.plant(&widget(name));
        for _ in 0..2 {
            sim.by(deleter).delete(&widget(name));
            sim.by(OPERATOR).create(&widget(name));
        }
    }
    let blamed: Vec<_> =
        sim.findings().into_iter().map(|finding| (finding.opponent.unwrap(), finding.count)).collect();
    assert_eq!(blamed, [(third.to_owned(), 4), (OTHER.to_owned(), 2)]);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn comparing_only_the_parts_that_differ_agrees_with_comparing_all(shared in any_json(), old in any_json(), new in any_json(), swaps: bool) {
        let version = |own: &Value, swaps| {
            let mut items = vec![json!({"name": "a", "x": shared}), json!({"name": "b", "x": own, "y": shared})];
            items.rotate_left(usize::from(swaps));
            json!({"metadata": {}, "spec": {"items": items, "rest": [shared, own]}}).to_string()
        };
        let (old, new, digester) = (version(&old, false), version(&new, swaps), Digester::new([0; 16]));
        let (old, new, meta) = (Json::parse(&old).unwrap(), Json::parse(&new).unwrap(), Meta::default());
        let whole = Outline::of(&old, &meta, Kind::Custom, &digester).compare(&new, &meta, Kind::Custom, &digester);
        let parts = Outline::compare_texts((&old, &meta), (&new, &meta), Kind::Custom, &digester);
        let is_same = |it: &OutlineComparison| it.differing.is_empty() && it.lacks_only_additions;
        prop_assert_eq!((is_same(&parts), parts.differing.is_empty()), (is_same(&whole), whole.differing.is_empty()));
    }
}
