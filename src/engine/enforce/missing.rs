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
    /// Whether its own DELETE can be rejected.
    is_looping: bool,
    /// Whether another object went while this one was missing.
    is_in_batch: bool,
}

impl CacheValue for Absences {
    fn heap_bytes(&self) -> usize {
        self.listed.capacity() * size_of::<Absence>()
    }
}

/// What has been missing each time that one loop was let through because something was.
///
/// If several workers each run a loop, some object is always missing, and nothing could ever be rejected. So other
/// loops' objects stop counting once two things show that they belong to other reconciles. First, this loop has been
/// let through three times in a row, which one worker alone never needs, as each of its reconciles starts with nothing
/// missing. Second, no one object was missing every time, as one in the same reconcile would be.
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
    fn awaited_by<'s>(&'s self, context: &'s WriteContext<'_>) -> impl Iterator<Item = &'s Absence> {
        let (here, wait) = (scope(context), context.config.thresholds.breakers.wait_for_missing.0);
        // One reconcile often covers a namespace and some cluster-scoped objects, and seldom other namespaces.
        // Waiting as long for those would exempt every busy controller.
        let is_awaited = move |absence: &&Absence| {
            let is_near = here.is_none() || absence.namespace.is_none() || absence.namespace == here;
            context.now.steady < absence.since + if is_near { wait } else { wait / 5 }
        };
        self.by_deleter
            .get(context.controller_id)
            .into_iter()
            .flat_map(|absences| &absences.listed)
            .filter(is_awaited)
    }

    /// Whether the writer is missing an object that no rejection of ours would have kept in place.
    pub fn has_any_outside_loops(&self, context: &WriteContext<'_>) -> bool {
        let unlisted_until =
            self.by_deleter.get(context.controller_id).map(|absences| absences.unlisted_until);
        context.now.steady < self.in_doubt_until.max(unlisted_until.unwrap_or_default())
            || self.awaited_by(context).any(|absence| !absence.is_looping)
    }

    /// Whether rejecting this write could leave another looping object missing.
    pub fn has_any_in_same_reconcile(&self, context: &WriteContext<'_>, overlap: &mut Overlap) -> bool {
        let missing = || self.awaited_by(context);
        if missing().any(|absence| context.now.steady >= absence.since + LOOP_RETURNS_WITHIN) {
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
            for absence in &mut absences.listed {
                absence.is_in_batch = true;
            }
            if absences.listed.len() < MOST_LISTED {
                absences.listed.push(Absence {
                    object: context.object_id,
                    namespace: scope(context),
                    since: now,
                    is_looping,
                    is_in_batch: !absences.listed.is_empty(),
                });
            } else {
                absences.unlisted_until = now + wait;
            }
        });
    }

    /// Says whether the object was one of several that were missing together.
    pub fn came_back(&mut self, context: &WriteContext<'_>, deleter: u64) -> bool {
        let take = |absences: &mut Absences| {
            let place = absences.listed.iter().position(|absence| absence.object == context.object_id)?;
            Some(absences.listed.swap_remove(place).is_in_batch)
        };
        self.by_deleter.amend(deleter, context.lasting_stamp(), take).flatten().unwrap_or_default()
    }
}
