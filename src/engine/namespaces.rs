//! What is known of namespaces: their mode, whether they are ending, and which incarnation they are.

use foldhash::HashMap;

use crate::engine::cache::{Cache, Capacity};
use crate::engine::write::Namespace;

#[derive(Default)]
pub struct Namespaces {
    /// Whether a watch fills `known`, so that a missing name is in doubt.
    pub watched: bool,
    pub known: HashMap<Box<str>, Namespace>,
    /// For deleted namespaces, by digest of their name.
    epochs: Cache<u64>,
    deletions: u64,
}

impl Namespaces {
    /// `None` where it is in doubt. The empty name is the cluster scope.
    pub fn get(&self, name: &str) -> Option<Namespace> {
        self.known.get(name).copied().or_else(|| (name.is_empty() || !self.watched).then(Namespace::default))
    }

    /// Part of the key of all that is remembered in a namespace.
    pub fn epoch(&self, id: u64) -> u64 {
        self.epochs.get(id).copied().unwrap_or_default()
    }

    /// Puts all that is remembered in a namespace out of reach. It is evicted in time.
    pub fn forget(&mut self, id: u64) {
        self.deletions += 1;
        self.epochs
            .change(id, Capacity { bytes: 1 << 19, ..Capacity::default() }, |epoch| *epoch = self.deletions);
    }
}
