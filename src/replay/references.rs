//! Follows which observed objects point to a Service that was seen to go.

use hashlink::LruCache;
use jiff::Timestamp;

use super::observed::{Effect, ObservedWrite};
use crate::engine::{Engine, Notice, Now, Reference, digest};
use crate::policy::qualified;

/// An uninstall removes the Service and what points to it one after the other, and leaves nothing dangling.
const GRACE_MICROSECONDS: i64 = 5_000_000;
const MAX_HOLDERS: usize = 2048;
const MAX_GONE: usize = 32_768;

pub struct ServiceReferences {
    references: LruCache<u64, Vec<Reference>>,
    /// When each Service was deleted. One that was never seen is taken to exist.
    gone: LruCache<u64, i64>,
    /// When the engine must next be brought up to date.
    due: Option<i64>,
    /// The start of the period. Nothing is dated earlier.
    start: i64,
}

impl ServiceReferences {
    pub fn new(start: i64) -> Self {
        Self { references: LruCache::new(MAX_HOLDERS), gone: LruCache::new(MAX_GONE), due: None, start }
    }

    pub fn follow(&mut self, write: &ObservedWrite) {
        if write.adds_or_removes_service() {
            let key = digest((&*write.namespace, &*write.name));
            match write.effect {
                Effect::Deleted => self.gone.insert(key, write.microsecond),
                _ => self.gone.remove(&key),
            };
        } else if write.namespace.is_empty() && !write.effect.failed() {
            let resource = qualified(&write.group, &write.resource);
            if !Reference::can_be_in(&resource) {
                return;
            }
            let left = write.object.as_ref().filter(|_| write.effect != Effect::Deleted);
            let found = left.map(|object| Reference::all_in(&resource, &object.body.json()));
            match found.filter(|found| !found.is_empty()) {
                Some(found) => self.references.insert(write.object_key(), found),
                None => self.references.remove(&write.object_key()),
            };
        } else {
            return;
        }
        self.due.get_or_insert(write.microsecond + GRACE_MICROSECONDS);
    }

    /// Brings the engine up to date, if that is due by `now`.
    pub fn tell(&mut self, engine: &Engine, now: Now) -> Vec<Notice> {
        let (now, mut notices) = (now.wall.as_microsecond(), Vec::new());
        while let Some(due) = self.due.take_if(|due| *due <= now) {
            notices.extend(self.settle(engine, due.max(self.start)));
        }
        notices
    }

    /// Tells how things stood when a grace ran out, dated at the write that began it.
    fn settle(&mut self, engine: &Engine, microsecond: i64) -> Vec<Notice> {
        let all = self.references.iter().flat_map(|(_, found)| found);
        let mut references: Vec<_> = all.cloned().collect();
        for reference in &mut references {
            let key = digest((&*reference.service_namespace, &*reference.service_name));
            if let Some(deleted) = self.gone.peek(&key) {
                let deadline = deleted + GRACE_MICROSECONDS;
                reference.service_exists = microsecond < deadline;
                if reference.service_exists {
                    self.due = Some(self.due.map_or(deadline, |due| due.min(deadline)));
                }
            }
        }
        let cause = (microsecond - GRACE_MICROSECONDS).max(self.start);
        Timestamp::from_microsecond(cause)
            .map(|cause| engine.set_references(references, Now::at(cause)))
            .unwrap_or_default()
    }
}
