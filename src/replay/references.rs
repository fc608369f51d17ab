//! Follows which observed objects point to a Service that was seen to go.

use hashlink::LruCache;
use jiff::Timestamp;

use super::observed::{Effect, ObservedWrite};
use crate::engine::{Engine, Notice, Now, Reference, digest};
use crate::policy::qualified;

const MAX_HOLDERS: usize = 2048;
const MAX_GONE: usize = 32_768;

pub struct ServiceReferences {
    references: LruCache<u64, Vec<Reference>>,
    /// The Services that were deleted. One that was never seen is taken to exist.
    gone: LruCache<u64, ()>,
    /// When the references last changed, if the engine has not been told since.
    changed: Option<i64>,
    /// Whether the engine is waiting to see if a broken reference is mended.
    is_undecided: bool,
    /// The start of the period. Nothing is dated earlier.
    start: i64,
}

impl ServiceReferences {
    pub fn new(start: i64) -> Self {
        Self {
            references: LruCache::new(MAX_HOLDERS),
            gone: LruCache::new(MAX_GONE),
            changed: None,
            is_undecided: false,
            start,
        }
    }

    pub fn follow(&mut self, write: &ObservedWrite) {
        if write.adds_or_removes_service() {
            let key = digest((&*write.namespace, &*write.name));
            match write.effect {
                Effect::Deleted => self.gone.insert(key, ()),
                _ => self.gone.remove(&key),
            };
            let mut all = self.references.iter().flat_map(|(_, found)| found);
            if !all.any(|reference| reference.service() == (&write.namespace, &write.name)) {
                return;
            }
        } else if write.namespace.is_empty() && !write.effect.failed() {
            let resource = qualified(&write.group, &write.resource);
            if !Reference::can_be_in(&resource) {
                return;
            }
            let left = write.object.as_ref().filter(|_| write.effect != Effect::Deleted);
            let found = left.map(|object| Reference::all_in(&resource, &object.body.json()));
            let found = found.filter(|found| !found.is_empty());
            if found.as_ref() == self.references.get(&write.object_key()) {
                return;
            }
            match found {
                Some(found) => self.references.insert(write.object_key(), found),
                None => self.references.remove(&write.object_key()),
            };
        } else {
            return;
        }
        self.changed = Some(write.microsecond);
    }

    /// Brings the engine up to date, and gives the notices that have come due by `now`.
    pub fn tell(&mut self, engine: &Engine, now: Now) -> Vec<Notice> {
        let mut notices = Vec::new();
        let changed =
            self.changed.take().and_then(|time| Timestamp::from_microsecond(time.max(self.start)).ok());
        if let Some(changed) = changed {
            let with_service = |reference: &Reference| Reference {
                service_exists: self.gone.peek(&digest(reference.service())).is_none(),
                ..reference.clone()
            };
            let references = self.references.iter().flat_map(|(_, found)| found).map(with_service);
            let update = engine.set_references(references.collect(), Now::at(changed));
            (notices, self.is_undecided) = (update.notices, update.undecided_since.is_some());
        }
        if self.is_undecided {
            let update = engine.check_references(now);
            notices.extend(update.notices);
            self.is_undecided = update.undecided_since.is_some();
        }
        notices
    }
}
