//! Objects for the tests to write.

use proptest::prelude::*;
use serde_json::{Value, json};

/// `object` with a merge patch applied.
#[expect(clippy::needless_pass_by_value, reason = "callers pass literals")]
pub fn with(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

pub fn object(api_version: &str, kind: &str, name: &str, body: Value) -> Value {
    with(
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}}),
        body,
    )
}

pub fn widget(name: &str) -> Value {
    object("example.com/v1", "Widget", name, json!({"spec": {"colour": "red"}}))
}

pub fn deployment(container: Value) -> Value {
    let container = with(&json!({"name": "app", "image": "app:1"}), container);
    object(
        "apps/v1",
        "Deployment",
        "web",
        json!({"spec": {"replicas": 1, "template": {"spec": {"containers": [container]}}}}),
    )
}

/// Variables named by the letters of `order`.
pub fn env(order: &str) -> Value {
    json!({"env": order.chars().map(|name| json!({"name": name, "value": "x"})).collect::<Vec<_>>()})
}

pub fn time(second: u32) -> String {
    jiff::Timestamp::from_second(1_800_000_000 + i64::from(second)).unwrap().to_string()
}

pub fn ready_at(second: u32) -> Value {
    with(
        &widget("a"),
        json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": time(second)}]}}),
    )
}

/// Metadata with one `managedFields` entry for each manager and field set.
pub fn managed(entries: &[(&str, Value)]) -> Value {
    let entries = entries.iter().map(|(manager, fields)| json!({"manager": manager, "operation": "Update", "time": time(0), "fieldsV1": fields}));
    json!({"metadata": {"managedFields": entries.collect::<Vec<_>>()}})
}

/// Reads like a hash, and differs for each `n`.
pub fn random_word(n: u32) -> String {
    format!("{:016x}", churnguard::engine::digest(n))
}

/// `child` with a reference to `owner`, which must have a uid.
pub fn child_of(owner: &Value, child: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid});
    with(child, json!({"metadata": {"ownerReferences": [reference]}}))
}

pub fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        (0..4).prop_map(Value::from),
        prop::sample::select(&["", "a", "b", "1", "1Gi", "a\nb", "{}"][..]).prop_map(Value::from),
    ];
    let key = prop::sample::select(&["name", "type", "env", "resources", "data", "labels", "x"][..]);
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(key.clone(), inner, 0..4).prop_map(|members| json!(members)),
        ]
    })
}
