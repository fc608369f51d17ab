//! The mistakes that real controllers make, each as one reconcile or as a whole episode.

use serde_json::{Value, json};

use super::{Actor, Outcome, Style, objects};

/// Deletes the object if it exists, and creates it again.
pub async fn recreate(actor: &Actor, object: &Value) -> Outcome {
    if actor.find(object).await?.is_some() {
        actor.delete(object).await?;
    }
    actor.create(object).await
}

/// Reads the object, overlays what the controller wants, and writes it back whether or not that differs.
/// Lists are replaced whole, so what the API server defaulted in them looks like drift.
pub async fn overwrite(actor: &Actor, wanted: &Value) -> Outcome {
    write(actor, Style::Put, "", wanted).await
}

/// Writes `wanted` in the given style, to a subresource unless that is empty. A PUT reads the object first.
pub async fn write(actor: &Actor, style: Style, subresource: &str, wanted: &Value) -> Outcome {
    if style != Style::Put {
        return actor.update(style, subresource, wanted).await;
    }
    loop {
        let stored = actor.get(wanted).await?;
        match actor.update(style, subresource, &objects::with(&stored, wanted.clone())).await {
            Err(failure) if failure.code == 409 => {}
            outcome => return outcome,
        }
    }
}

/// A time that differs for each `tick`.
pub fn time(tick: u64) -> String {
    let start: jiff::Timestamp = "2025-01-01T00:00:00Z".parse().unwrap();
    (start + std::time::Duration::from_secs(tick)).to_string()
}

/// A value like a key or a request id, which differs for each `tick`.
pub fn fresh(tick: u64) -> String {
    format!("{:032x}", (u128::from(tick) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
}

/// The object with a `Ready` condition in which only `lastTransitionTime` depends on `tick`.
pub fn ready_at(object: &Value, tick: u64) -> Value {
    let condition =
        json!({"type": "Ready", "status": "True", "reason": "Reconciled", "lastTransitionTime": time(tick)});
    objects::with(object, json!({"status": {"conditions": [condition]}}))
}

/// Creates the Route `ignition-server` and re-creates it, unchanged, this many times.
pub async fn recreate_route(actor: &Actor, times: u64) {
    for _ in 0..=times {
        recreate(actor, &objects::route("ignition-server")).await.unwrap();
    }
}

/// Creates the Deployment `console`, paused so that little else writes it, and updates it, unchanged, this many times.
pub async fn update_deployment(actor: &Actor, times: u64) {
    let wanted = objects::with(&objects::deployment("console"), json!({"spec": {"paused": true}}));
    actor.create(&wanted).await.unwrap();
    for _ in 0..times {
        overwrite(actor, &wanted).await.unwrap();
    }
}

/// The items in an order that differs for each `tick`, as if they came out of a map.
pub fn shuffled<T, const N: usize>(mut items: [T; N], tick: u64) -> [T; N] {
    let mut rest = usize::try_from(tick).unwrap();
    for index in 0..N {
        items.swap(index, index + rest % (N - index));
        rest /= N - index;
    }
    items
}

/// A Deployment in which only the order of `env` depends on `tick`.
pub fn shuffled_env(name: &str, tick: u64) -> Value {
    let env = shuffled(["HOST", "PORT", "LEVEL", "REGION", "ZONE"], tick)
        .map(|name| json!({"name": name, "value": "set"}));
    objects::with_container(&objects::deployment(name), json!({"env": env}))
}
