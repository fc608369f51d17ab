//! The states of objects that the command has read, from which its next write to each starts.
//!
//! They are kept apart from the replay for two reasons. A long list must not crowd out the objects that are
//! written. And a watch can show a write's result before its response does, which would make it look like a no-op.

use hashlink::LinkedHashMap;

use crate::replay::ObservedWrite;

const BUDGET: usize = 32 << 20;
/// Room for the state before a write, its result, and two quick answers to it by other controllers.
const STATES_OF_ONE_OBJECT: usize = 4;

#[derive(Default)]
pub struct RecentReads {
    /// By [`ObservedWrite::object_key`], least recently read first.
    objects: LinkedHashMap<u64, Vec<ObservedWrite>>,
    bytes: usize,
}

impl RecentReads {
    /// Adds a state, or a deletion that a watch showed.
    pub fn add(&mut self, read: ObservedWrite) {
        let key = read.object_key();
        let mut states = self.take(key);
        if !states.iter().any(|known| (known.version(), known.effect) == (read.version(), read.effect)) {
            states.push(read);
        }
        if states.len() > STATES_OF_ONE_OBJECT {
            states.remove(0);
        }
        self.put(key, states);
        while self.bytes > BUDGET
            && let Some(&oldest) = self.objects.keys().next()
        {
            self.take(oldest);
        }
    }

    /// Removes the states that are known to precede `write`, and gives the latest of them.
    pub fn take_before(&mut self, write: &ObservedWrite) -> Option<ObservedWrite> {
        let precedes =
            |read: &ObservedWrite| read.microsecond < write.microsecond || read.version() < write.version();
        let key = write.object_key();
        let (before, after): (Vec<_>, _) = self.take(key).into_iter().partition(precedes);
        self.put(key, after);
        before.into_iter().max_by_key(ObservedWrite::version)
    }

    fn take(&mut self, key: u64) -> Vec<ObservedWrite> {
        let states = self.objects.remove(&key).unwrap_or_default();
        self.bytes -= size(&states);
        states
    }

    fn put(&mut self, key: u64, mut states: Vec<ObservedWrite>) {
        if !states.is_empty() {
            states.shrink_to_fit();
            self.bytes += size(&states);
            self.objects.insert(key, states);
        }
    }
}

fn size(states: &[ObservedWrite]) -> usize {
    states.iter().map(ObservedWrite::bytes).sum()
}
