//! The verdict on one UPDATE.

use churnguard::compare::{Difference, Digester, Json, Kind, Meta, Stage};
use churnguard::report::{Cause, Verdict};
use serde_json::{Value, json};

use crate::objects::{deployment, env, managed, object, time, widget, with};

/// The verdict, or the cause of a cosmetic one, followed by the paths.
fn judge_text(kind: Kind, old: &str, new: &str) -> String {
    let (old, new) = (Json::parse(old).unwrap(), Json::parse(new).unwrap());
    let (old_meta, new_meta) = (Meta::of(&old).unwrap(), Meta::of(&new).unwrap());
    let difference = Difference::between(
        (&old, &old_meta),
        (&new, &new_meta),
        (kind, "", Stage::Validating),
        &Digester::new([1; 16]),
    );
    let (word, changes): (_, Vec<_>) = match difference.verdict() {
        Verdict::Cosmetic => {
            (Cause::as_str(difference.cause()), difference.cosmetic().map(|(_, change)| change).collect())
        }
        verdict => (verdict.as_str(), difference.real().collect()),
    };
    changes.iter().fold(word.to_owned(), |text, change| format!("{text} {}", change.path))
}

fn judge(old: &Value, new: &Value) -> String {
    judge_text(Kind::Custom, &old.to_string(), &new.to_string())
}

#[track_caller]
fn check(table: &[(Value, Value, &str)]) {
    for (old, new, expected) in table {
        assert_eq!(
            judge(&with(&widget("a"), old.clone()), &with(&widget("a"), new.clone())),
            *expected,
            "{old} to {new}"
        );
    }
}

#[test]
fn spacing_key_order_and_escapes_are_no_change() {
    let old = r#"{"metadata":{"name":"a","resourceVersion":"1"},"spec":{"a":"\u003c","b":[{"x":1,"y":2},{"x":3}],"c":true}}"#;
    let new = r#"{ "spec": {"c": true, "b": [ {"y": 2, "x": 1}, {"x": 3} ], "a": "<"}, "metadata": {"name": "a"} }"#;
    assert_eq!(judge_text(Kind::Custom, old, new), "no_op");
}

#[test]
fn times_are_cosmetic_only_where_they_are_records() {
    let noted = |key: &str, value: String| json!({"metadata": {"annotations": {key: value}}});
    let lock = |holder: &str, second| {
        noted("leader", json!({"holder": holder, "renewTime": time(second)}).to_string())
    };
    let go = |second| noted("synced", format!("2027-01-02 10:00:0{second}.5 +0000 UTC m=+{second}.1"));
    let restart = |second| json!({"spec": {"template": {"metadata": {"annotations": {"at": time(second)}}}}});
    check(&[
        (json!({"status": {"at": time(0)}}), json!({"status": {"at": time(1)}}), "timestamp status.at"),
        (json!({"status": {}}), json!({"status": {"at": time(1)}}), "changed status.at"),
        (json!({"spec": {"at": time(0)}}), json!({"spec": {"at": time(1)}}), "changed spec.at"),
        (
            noted("a.io/last-refresh", time(0)),
            noted("a.io/last-refresh", time(1)),
            r#"timestamp metadata.annotations["a.io/last-refresh"]"#,
        ),
        (
            noted("requestedAt", time(0)),
            noted("requestedAt", time(1)),
            "changed metadata.annotations.requestedAt",
        ),
        (go(1), go(2), "timestamp metadata.annotations.synced"),
        (lock("a", 0), lock("a", 1), "timestamp metadata.annotations.leader"),
        (lock("a", 0), lock("b", 1), "changed metadata.annotations.leader"),
        (restart(0), restart(1), "changed spec.template.metadata.annotations.at"),
    ]);
}

#[test]
fn spelling_is_cosmetic_but_an_empty_map_or_string_is_not() {
    let cpu = |amount: Value| json!({"spec": {"resources": {"limits": {"cpu": amount}}}});
    let version = |text: &str| json!({"spec": {"resources": [{"version": text}]}});
    check(&[
        (cpu(json!("1000m")), cpu(json!(1)), "spelling spec.resources.limits.cpu"),
        (cpu(json!("1001m")), cpu(json!("1")), "changed spec.resources.limits.cpu"),
        (version("1.1"), version("1.10"), "changed spec.resources[0].version"),
        (json!({"spec": {"list": []}}), json!({}), "spelling spec.list"),
        (json!({"spec": {"text": ""}}), json!({}), "changed spec.text"),
        (json!({"spec": {"emptyDir": {}}}), json!({}), "changed spec.emptyDir"),
        (json!({"spec": {"podSelector": {"matchExpressions": []}}}), json!({}), "changed spec.podSelector"),
        (
            json!({"spec": {"doc": r#"{"a":1,"b":2}"#}}),
            json!({"spec": {"doc": r#"{"b": 2, "a": 1}"#}}),
            "order spec.doc",
        ),
        (json!({"spec": {"doc": "[1,2]"}}), json!({"spec": {"doc": "[2,1]"}}), "changed spec.doc"),
    ]);
}

#[test]
fn order_is_cosmetic_only_where_it_is_known_to_mean_nothing() {
    let reversed = |field: &str, mut items: Value, in_container: bool| {
        let place = |items: &Value| {
            let part = json!({field: items});
            if in_container {
                deployment(part)
            } else {
                with(&deployment(json!({})), json!({"spec": {"template": {"spec": part}}}))
            }
        };
        let old = place(&items);
        items.as_array_mut().unwrap().reverse();
        judge(&old, &place(&items)).split(' ').next().unwrap().to_owned()
    };
    for (field, items, in_container, expected) in [
        ("env", json!([{"name": "A"}, {"name": "B"}]), true, "order"),
        ("env", json!([{"name": "A"}, {"name": "B", "value": "$(A)"}]), true, "changed"),
        ("env", json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]), true, "changed"),
        ("args", json!(["a", "b"]), true, "changed"),
        ("volumeMounts", json!([{"mountPath": "/a"}, {"mountPath": "/a-b"}]), true, "order"),
        (
            "volumeMounts",
            json!([{"mountPath": "/a"}, {"mountPath": "/a-b"}, {"mountPath": "/a/b"}]),
            true,
            "changed",
        ),
        ("volumes", json!([{"name": "a"}, {"name": "b"}]), false, "order"),
        ("initContainers", json!([{"name": "a"}, {"name": "b"}]), false, "changed"),
        ("tolerations", json!([{"key": "a"}, {"key": "b"}]), false, "order"),
        ("tolerations", json!([{"key": "a", "effect": "NoExecute"}, {"key": "a"}]), false, "changed"),
        ("tolerations", json!([{"operator": "Exists"}, {"key": "a"}]), false, "changed"),
    ] {
        assert_eq!(reversed(field, items.clone(), in_container), expected, "{field}: {items}");
    }

    let role = |rules: Value| {
        object("rbac.authorization.k8s.io/v1", "Role", "a", json!({"rules": rules})).to_string()
    };
    let old = role(json!([{"verbs": ["get", "list"]}, {"verbs": ["watch"]}]));
    let new = role(json!([{"verbs": ["watch"]}, {"verbs": ["list", "get"]}]));
    assert_eq!(judge_text(Kind::Rbac, &old, &new), "order rules[1].verbs rules");
    assert!(judge_text(Kind::Custom, &old, &new).starts_with("changed"));
}

#[test]
fn paths_survive_reordering() {
    let mut new = deployment(with(&env("CAB"), json!({"image": "app:2"})));
    new["spec"]["template"]["spec"]["containers"][0]["env"][1]["value"] = json!("y");
    let container = "spec.template.spec.containers[name=app]";
    assert_eq!(
        judge(&deployment(env("ABC")), &new),
        format!("changed {container}.env[name=A].value {container}.image")
    );
}

#[test]
fn ownership_is_news_but_its_times_and_followers_are_not() {
    let colour = json!({"f:spec": {"f:colour": {}}});
    let one = managed(&[("a", colour.clone())]);
    let mut later = one.clone();
    later["metadata"]["managedFields"][0]["time"] = json!(time(9));
    check(&[
        (one.clone(), later, "managed_fields"),
        (one, managed(&[("a", colour.clone()), ("b", colour.clone())]), "changed"),
    ]);

    let listed = with(
        &managed(&[("a", with(&colour, json!({"f:spec": {"f:list": {}}})))]),
        json!({"spec": {"list": []}}),
    );
    check(&[(managed(&[("a", colour.clone())]), listed, "spelling spec.list")]);

    let revision = json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": "2"}}});
    let status = json!({"f:status": {"f:replicas": {}}});
    let both = with(
        &status,
        json!({"f:metadata": {"f:annotations": {".": {}, "f:deployment.kubernetes.io/revision": {}}}}),
    );
    let old = with(
        &with(&deployment(env("AB")), revision.clone()),
        managed(&[("a", colour.clone()), ("kcm", both)]),
    );
    let new = with(&deployment(env("BA")), managed(&[("kcm", status), ("a", colour)]));
    assert_eq!(judge(&old, &new), "order spec.template.spec.containers[name=app].env");
    check(&[(json!({}), revision, r#"changed metadata.annotations["deployment.kubernetes.io/revision"]"#)]);
}

#[test]
fn a_real_change_behind_many_cosmetic_ones_is_found() {
    let status = |second, last: &str| {
        let times: serde_json::Map<_, _> = (0..500).map(|n| (format!("t{n}"), json!(time(second)))).collect();
        with(&json!({"status": times}), json!({"status": {"z": last}}))
    };
    check(&[(status(0, "a"), status(1, "b"), "changed status.z")]);
}
