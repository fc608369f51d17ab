//! The controllers, namespaces and resources whose writes have been judged.

use super::context::WriteContext;
use super::memory::budget::{Evictable, Loss, Stamp};
use super::memory::cache::{Cache, CacheValue};
use crate::report::Seen;

#[derive(Default)]
pub struct SeenNames {
    /// Controllers, namespaces and resources.
    names: [Cache<String>; 3],
    has_dropped: bool,
}

impl CacheValue for String {
    fn heap_bytes(&self) -> usize {
        self.len()
    }
}

impl SeenNames {
    pub fn note(&mut self, context: &WriteContext<'_>) {
        for (names, name) in
            self.names.iter_mut().zip([context.controller, context.namespace, &context.resource])
        {
            names.change(context.digester.fast(name), Stamp::default(), |kept| {
                if kept.is_empty() {
                    kept.push_str(name);
                }
            });
        }
    }

    pub fn all(&self) -> Seen {
        let [controllers, namespaces, resources] = self
            .names
            .each_ref()
            .map(|names| names.values().filter(|name| !name.is_empty()).cloned().collect());
        Seen { controllers, namespaces, resources, complete: !self.has_dropped }
    }
}

impl Evictable for SeenNames {
    fn bytes(&self) -> usize {
        self.names.iter().map(Evictable::bytes).sum()
    }

    fn evict(&mut self, now_second: u32) -> Option<Loss> {
        self.has_dropped = true;
        self.names.iter_mut().max_by_key(|names| names.bytes())?.evict(now_second)
    }
}
