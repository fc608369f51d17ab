//! What is known of namespaces: their mode, whether they are terminating, and which incarnation they are.

use foldhash::HashMap;

use super::memory::budget::{self, Stamp};
use super::memory::cache::{Cache, CacheValue};
use super::write::Namespace;

/// Enough for the last 5,000 deleted namespaces.
const EPOCH_BYTES: usize = 1 << 19;

#[derive(Default)]
pub struct Namespaces {
    /// Whether a watch fills `known`, so that a missing name is in doubt.
    pub watched: bool,
    pub known: HashMap<Box<str>, Namespace>,
    /// For deleted namespaces, by digest of their name.
    epochs: Cache<u32>,
    deletions: u32,
}

impl CacheValue for u32 {}

impl Namespaces {
    /// `None` where it is in doubt. The empty name is the cluster scope.
    pub fn get(&self, name: &str) -> Option<Namespace> {
        self.known.get(name).copied().or_else(|| (name.is_empty() || !self.watched).then(Namespace::default))
    }

    /// A number that changes when the namespace is deleted. It is part of the key of every object in it.
    pub fn epoch(&self, id: u64) -> u32 {
        self.epochs.get(id).copied().unwrap_or_default()
    }

    /// Gives the namespace's objects new keys. What is remembered under the old ones is evicted in time.
    pub fn forget(&mut self, id: u64) {
        self.deletions = self.deletions.wrapping_add(1);
        self.epochs.change(id, Stamp::default(), |epoch| *epoch = self.deletions);
        budget::fit(&mut [(1, &mut self.epochs)], EPOCH_BYTES, 0, |_| {});
    }
}
