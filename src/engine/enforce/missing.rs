//! Objects that a controller has just deleted, and not yet created again.
//!
//! A rejected controller abandons its reconcile. If that deletes A and B and then creates both, rejecting the
//! DELETE of B would leave A missing. So nothing is rejected while such an object is missing.

use std::time::Duration;

use crate::engine::context::WriteContext;
use crate::engine::memory::cache::{Cache, CacheValue};

const MOST_LISTED: usize = 256;
/// A loop that is running unhindered has its object back sooner than this.
const LOOP_RETURNS_WITHIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct MissingObjects {
    pub by_deleter: Cache<Absences>,
    /// After a DELETE that could not be examined, anyone may be missing an object.
    pub in_doubt_until: Duration,
}

#[derive(Default)]
pub struct Absences {
    listed: Vec<Absence>,
    /// Stands in for those that the list had no room for.
    unlisted_until: Duration,
}

struct Absence {
    object: u64,
    /// `None` for a cluster-scoped object.
    namespace: Option<u64>,
    since: Duration,
    is_looping: bool,
}

impl CacheValue for Absences {
    fn heap_bytes(&self) -> usize {
        self.listed.capacity() * size_of::<Absence>()
    }
}

/// Tells whether the objects that keep sparing one loop belong to other workers.
///
/// With several workers that each run a loop, something is always missing, and nothing could ever be rejected.
/// One worker alone starts each reconcile with nothing missing, so it is spared once at most. And an object in the
/// same reconcile is missing every time.
#[derive(Default)]
pub struct Overlap {
    times_spared: u8,
    missing_every_time: Vec<u64>,
}

impl Overlap {
    pub fn heap_bytes(&self) -> usize {
        self.missing_every_time.capacity() * size_of::<u64>()
    }
}

fn scope(context: &WriteContext<'_>) -> Option<u64> {
    (!context.namespace.is_empty()).then_some(context.namespace_id)
}

impl MissingObjects {
    /// Whether rejecting this write could leave an object missing.
    pub fn forbid_rejection(&self, context: &WriteContext<'_>, overlap: &mut Overlap) -> bool {
        let (now, here) = (context.now.steady, scope(context));
        let Some(absences) = self.by_deleter.get(context.controller_id) else {
            return now < self.in_doubt_until;
        };
        // One reconcile often covers a namespace and some cluster-scoped objects, and seldom other namespaces.
        // Waiting as long for those would exempt every busy controller.
        let wait = context.config.thresholds.breakers.wait_for_missing.0;
        let is_awaited = |absence: &&Absence| {
            let is_near = here.is_none() || absence.namespace.is_none() || absence.namespace == here;
            now < absence.since + if is_near { wait } else { wait / 5 }
        };
        let missing = || absences.listed.iter().filter(is_awaited);
        let is_in_a_loop =
            |absence: &Absence| absence.is_looping && now < absence.since + LOOP_RETURNS_WITHIN;
        if now < self.in_doubt_until.max(absences.unlisted_until) || !missing().all(is_in_a_loop) {
            return true;
        }
        if overlap.times_spared == 0 {
            overlap.missing_every_time = missing().map(|absence| absence.object).collect();
        }
        overlap.missing_every_time.retain(|&object| missing().any(|absence| absence.object == object));
        let is_forbidden =
            !overlap.missing_every_time.is_empty() || overlap.times_spared < 3 && missing().next().is_some();
        overlap.times_spared = overlap.times_spared.saturating_add(is_forbidden.into());
        is_forbidden
    }

    pub fn went_missing(&mut self, context: &WriteContext<'_>, deleter: u64, is_looping: bool) {
        let (now, wait) = (context.now.steady, context.config.thresholds.breakers.wait_for_missing.0);
        self.by_deleter.change(deleter, context.lasting_stamp(), |absences| {
            absences
                .listed
                .retain(|absence| now < absence.since + wait && absence.object != context.object_id);
            if absences.listed.len() < MOST_LISTED {
                absences.listed.push(Absence {
                    object: context.object_id,
                    namespace: scope(context),
                    since: now,
                    is_looping,
                });
            } else {
                absences.unlisted_until = now + wait;
            }
        });
    }

    pub fn came_back(&mut self, context: &WriteContext<'_>, deleter: u64) {
        self.by_deleter.amend(deleter, context.lasting_stamp(), |absences| {
            absences.listed.retain(|absence| absence.object != context.object_id);
        });
    }
}
