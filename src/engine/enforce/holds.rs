//! When an open breaker must not reject. A denied controller abandons its reconcile, so a rejection
//! at the wrong moment would leave some other object missing.

use std::time::Duration;

use crate::compare::Meta;
use crate::engine::cache::{Cache, CacheValue, share};
use crate::engine::context::WriteContext;
use crate::engine::enforce::breaker::Opening;
use crate::engine::writers;

#[derive(Default)]
pub struct Holds {
    /// By controller.
    absences: Cache<Absences>,
    /// By controller and namespace.
    rests: Cache<Rest>,
    /// By an object's uid, the operator that has made children for it.
    operators: Cache<u64>,
    /// After a DELETE that could not be examined, anyone may be missing an object.
    pub in_doubt_until: Duration,
}

/// What one controller has lately deleted that has not come back.
#[derive(Default)]
struct Absences {
    listed: Vec<Absence>,
    /// Stands in for those that the list had no capacity for.
    unlisted_until: Duration,
}

struct Absence {
    object: u64,
    /// `None` for a cluster-scoped object.
    namespace: Option<u64>,
    until: Duration,
}

const MOST_LISTED: usize = 64;

impl CacheValue for Absences {
    fn heap_bytes(&self) -> usize {
        self.listed.capacity() * size_of::<Absence>()
    }
}

#[derive(Default)]
struct Rest {
    /// Until when a new name starts a rest.
    armed_until: Duration,
    until: Duration,
}

impl CacheValue for Rest {}

fn scope(context: &WriteContext<'_>) -> Option<u64> {
    (!context.namespace.is_empty()).then_some(context.namespace_id)
}

fn rest_key(context: &WriteContext<'_>, controller: u64) -> u64 {
    context.digester.fast((controller, context.namespace_id))
}

impl Holds {
    /// Whether this controller is in the middle of something that it must be let finish.
    pub fn apply(&self, context: &WriteContext<'_>) -> bool {
        let (now, here) = (context.now.steady, scope(context));
        // One reconcile often covers a namespace and some cluster-scoped objects.
        let is_near =
            |absence: &Absence| here.is_none() || absence.namespace.is_none() || absence.namespace == here;
        // One may also span namespaces. Waiting as long for those would exempt every busy controller.
        let sooner = context.config.thresholds.breakers.wait_for_missing.0 * 4 / 5;
        let holds =
            |absence: &Absence| now + if is_near(absence) { Duration::ZERO } else { sooner } < absence.until;
        let waits = self
            .absences
            .get(context.controller_id)
            .is_some_and(|absences| now < absences.unlisted_until || absences.listed.iter().any(holds));
        waits
            || now < self.in_doubt_until
            || self.rests.get(rest_key(context, context.controller_id)).is_some_and(|rest| now < rest.until)
    }

    /// The object in this context is going, by the hand of `deleter`.
    pub fn went_missing(&mut self, context: &WriteContext<'_>, deleter: u64) {
        let now = context.now.steady;
        let until = now + context.config.thresholds.breakers.wait_for_missing.0;
        self.absences.change(deleter, context.capacity(share::MINOR), |absences| {
            absences.listed.retain(|absence| now < absence.until && absence.object != context.object_id);
            if absences.listed.len() < MOST_LISTED {
                absences.listed.push(Absence { object: context.object_id, namespace: scope(context), until });
            } else {
                absences.unlisted_until = until;
            }
        });
    }

    pub fn came_back(&mut self, context: &WriteContext<'_>, deleter: u64) {
        self.absences.amend(deleter, context.capacity(share::MINOR), |absences| {
            absences.listed.retain(|absence| absence.object != context.object_id);
        });
    }

    pub fn breaker_opened(&mut self, context: &WriteContext<'_>, controller: u64, opening: Opening) {
        let until = opening.until + context.config.thresholds.breakers.recreate.within.0;
        self.rests.change(rest_key(context, controller), context.capacity(share::MINOR), |rest| {
            rest.armed_until = rest.armed_until.max(until);
        });
    }

    pub fn created_child(&mut self, context: &WriteContext<'_>) {
        let owner =
            context.meta().and_then(Meta::owner).filter(|_| !writers::is_kubernetes(context.controller));
        if let Some(owner) = owner {
            self.operators.change(
                context.digester.fast(owner.uid),
                context.capacity(share::MINOR),
                |operator| {
                    *operator = context.controller_id;
                },
            );
        }
    }

    /// Whether a deleted object was a request to some other operator. A test suite makes and deletes
    /// such objects under one name all day, and that cannot be told from a loop.
    pub fn was_a_request(&self, uid: u64, deleter: u64) -> bool {
        self.operators.get(uid).is_some_and(|&operator| operator != deleter)
    }

    /// A controller that creates a name not seen before is bringing something up.
    pub fn created_new_name(&mut self, context: &WriteContext<'_>) {
        let now = context.now.steady;
        self.rests.amend(rest_key(context, context.controller_id), context.capacity(share::MINOR), |rest| {
            if now < rest.armed_until.max(rest.until) {
                rest.until = now + context.config.thresholds.breakers.rest_for.0;
            }
        });
    }
}
