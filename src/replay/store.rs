//! Where the last state of each object is kept between two writes.

use std::convert::Infallible;

use hashlink::LinkedHashMap;

use super::last_state::LastState;

/// Last states by [`super::ObservedWrite::object_key`].
pub trait StateStore {
    type Error;

    fn take(&mut self, key: u64) -> Result<Option<LastState>, Self::Error>;
    fn put(&mut self, key: u64, state: LastState) -> Result<(), Self::Error>;
    fn forget(&mut self, key: u64);
    /// Whether a state has been dropped for lack of room.
    fn has_overflowed(&self) -> bool;
}

/// Keeps states in memory. Past its budget, it drops those that were written longest ago.
pub struct MemoryStore {
    /// Least recently written first.
    states: LinkedHashMap<u64, LastState>,
    bytes: usize,
    /// In bytes.
    pub budget: usize,
    overflowed: bool,
}

impl MemoryStore {
    pub fn new(budget: usize) -> Self {
        Self { states: LinkedHashMap::new(), bytes: 0, budget, overflowed: false }
    }

    pub fn get(&self, key: u64) -> Option<&LastState> {
        self.states.get(&key)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn remove(&mut self, key: u64) -> Option<LastState> {
        self.states.remove(&key).inspect(|state| self.bytes -= state.bytes())
    }

    /// Adds a state, whether or not there is room.
    pub fn insert(&mut self, key: u64, state: LastState) {
        self.remove(key);
        self.bytes += state.bytes();
        self.states.insert(key, state);
    }

    /// Removes the oldest state, if the budget is exceeded.
    pub fn evict(&mut self) -> Option<(u64, LastState)> {
        if self.bytes <= self.budget {
            return None;
        }
        self.states.pop_front().inspect(|(_, state)| self.bytes -= state.bytes())
    }
}

impl StateStore for MemoryStore {
    type Error = Infallible;

    fn take(&mut self, key: u64) -> Result<Option<LastState>, Infallible> {
        Ok(self.remove(key))
    }

    fn put(&mut self, key: u64, state: LastState) -> Result<(), Infallible> {
        self.insert(key, state);
        while self.evict().is_some() {
            self.overflowed = true;
        }
        Ok(())
    }

    fn forget(&mut self, key: u64) {
        self.remove(key);
    }

    fn has_overflowed(&self) -> bool {
        self.overflowed
    }
}
