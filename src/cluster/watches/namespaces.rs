//! Tells the engine of each namespace: its mode label, whether it is terminating, and when it is gone.

use std::{collections::HashSet, pin::pin, sync::atomic::Ordering};

use futures::StreamExt;
use k8s_openapi::api::core::v1;
use kube::{
    Api, ResourceExt,
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};

use crate::{
    cluster::task::{Signals, TaskContext, follow},
    engine::{Engine, Namespace},
    policy::{MODE_KEY, Mode},
};

type NamespaceMetadata = PartialObjectMeta<v1::Namespace>;

pub async fn feed(context: &TaskContext, signals: &Signals) {
    let engine = &context.engine;
    let api = Api::<NamespaceMetadata>::all(context.client.clone());
    let mut events = pin!(follow(context, api, Config::default()));
    let mut listed = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(namespace) => {
                set(engine, &namespace);
                listed.insert(namespace.name_any());
            }
            Event::InitDone => {
                let listed = std::mem::take(&mut listed);
                engine.retain_namespaces(|name| listed.contains(name));
                signals.namespaces_listed.store(true, Ordering::Relaxed);
                signals.registration_changed.notify_one();
            }
            Event::Apply(namespace) => set(engine, &namespace),
            Event::Delete(namespace) => engine.remove_namespace(&namespace.name_any()),
        }
    }
}

fn set(engine: &Engine, namespace: &NamespaceMetadata) {
    let name = namespace.name_any();
    let mode = namespace.labels().get(MODE_KEY).map(|label| {
        // Whoever mistyped `off` must not get a default of `enforce`.
        label.parse().unwrap_or_else(|cause: String| {
            tracing::warn!(namespace = name, label, cause, "unknown mode: auditing");
            Mode::Audit
        })
    });
    let terminating = namespace.metadata.deletion_timestamp.is_some();
    engine.set_namespace(&name, Namespace { mode, terminating });
}
