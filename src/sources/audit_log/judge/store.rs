//! Keeps the last known state of each object: in memory, or once it has rested, in the temporary file.

use std::io;

use foldhash::HashMap;

use crate::replay::{LastState, MemoryStore, StateStore};
use crate::sources::audit_log::sort::spill::{Extent, Spill, failed};

/// Beyond the budget, the objects that were written longest ago go to disk. It starts small, and
/// grows with each object that has to be fetched back, so memory is spent only where it saves time.
const LEAST_BYTES: usize = 2 << 20;
const MOST_BYTES: usize = 48 << 20;
/// Their index takes 25 MiB at this size. Further objects are forgotten.
const MAX_ON_DISK: usize = 900_000;

pub struct SpillingStore<'a> {
    recent: MemoryStore,
    shared_by: usize,
    overflowed: bool,
    on_disk: HashMap<u64, Extent>,
    spill: &'a Spill,
}

impl<'a> SpillingStore<'a> {
    /// `shared_by` says how many such stores there are, one for each cluster.
    pub fn new(spill: &'a Spill, shared_by: usize) -> Self {
        // A log that was sorted in memory is small, and should need no disk at all.
        let budget = if spill.is_empty() { MOST_BYTES } else { LEAST_BYTES };
        Self {
            recent: MemoryStore::new(budget / shared_by),
            shared_by,
            overflowed: false,
            on_disk: HashMap::default(),
            spill,
        }
    }
}

impl StateStore for SpillingStore<'_> {
    type Error = io::Error;

    fn take(&mut self, key: u64) -> io::Result<Option<LastState>> {
        let Some(extent) = self.on_disk.remove(&key) else {
            return Ok(self.recent.remove(key));
        };
        let state: LastState = postcard::from_bytes(&self.spill.read(extent)?).map_err(failed)?;
        self.recent.budget = (MOST_BYTES / self.shared_by).min(self.recent.budget + state.bytes());
        Ok(Some(state))
    }

    fn put(&mut self, key: u64, state: LastState) -> io::Result<()> {
        self.on_disk.remove(&key);
        self.recent.insert(key, state);
        while let Some((key, oldest)) = self.recent.evict() {
            if self.on_disk.len() < MAX_ON_DISK / self.shared_by {
                self.on_disk.insert(key, self.spill.write(&postcard::to_stdvec(&oldest).map_err(failed)?)?);
            } else {
                self.overflowed = true;
            }
        }
        Ok(())
    }

    fn forget(&mut self, key: u64) {
        self.on_disk.remove(&key);
        self.recent.remove(key);
    }

    fn has_overflowed(&self) -> bool {
        self.overflowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::Snapshot;

    fn text(key: u64) -> String {
        format!("\"{key:50000}\"")
    }

    #[test]
    fn past_the_budget_objects_come_back_whole_unless_they_were_forgotten() {
        let spill = Spill::new().unwrap();
        spill.write(b"the sorted log").unwrap();
        let mut objects = SpillingStore::new(&spill, 1);
        for key in 0..100 {
            let object = Some(Snapshot {
                body: text(key).try_into().unwrap(),
                api_version: "v1".into(),
                version: Some(key),
                generation: None,
                terminating: false,
                partial: false,
            });
            let last =
                LastState { uid: String::new(), microsecond: 0, version: Some(key), object, scaled_to: None };
            objects.put(key, last).unwrap();
            assert!(objects.recent.bytes() <= LEAST_BYTES);
        }
        let forgotten = [1, 98];
        for key in forgotten {
            objects.forget(key);
        }
        for key in 0..100 {
            let kept = objects.take(key).unwrap().map(|last| last.object.unwrap().body.text().to_owned());
            assert_eq!(kept, (!forgotten.contains(&key)).then(|| text(key)));
        }
        assert_eq!((objects.recent.bytes(), objects.on_disk.len()), (0, 0));
        assert!(objects.recent.budget > 97 * text(0).len(), "next time they should all fit");
    }
}
