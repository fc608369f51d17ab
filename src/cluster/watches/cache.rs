//! Keeps a small summary of each object of a watch, in place of the objects.

use std::collections::BTreeMap;

use kube::{Resource, runtime::watcher::Event};

pub struct WatchCache<V> {
    /// By [`key`].
    items: BTreeMap<String, V>,
    /// A listing under way, which replaces `items` when it is complete.
    listing: BTreeMap<String, V>,
    listed: bool,
}

fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

fn key_of(object: &impl Resource) -> String {
    let meta = object.meta();
    key(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
}

impl<V> Default for WatchCache<V> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), listing: BTreeMap::new(), listed: false }
    }
}

impl<V: PartialEq> WatchCache<V> {
    /// Returns whether the summaries may have changed.
    pub fn update<K: Resource>(&mut self, event: &Event<K>, summarise: impl Fn(&K) -> V) -> bool {
        match event {
            Event::Init => self.listing.clear(),
            Event::InitApply(object) => {
                self.listing.insert(key_of(object), summarise(object));
            }
            Event::InitDone => {
                self.items = std::mem::take(&mut self.listing);
                self.listed = true;
                return true;
            }
            Event::Apply(object) => {
                let key = key_of(object);
                let before = self.items.insert(key.clone(), summarise(object));
                return before.as_ref() != self.items.get(&key);
            }
            Event::Delete(object) => return self.items.remove(&key_of(object)).is_some(),
        }
        false
    }

    /// Until the first listing is complete, what is absent is merely unknown.
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&V> {
        self.items.get(&key(namespace, name))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.items.values()
    }
}
