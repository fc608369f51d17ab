//! When an open breaker must not reject. A denied controller abandons its reconcile, so a rejection
//! at the wrong moment would leave some other object missing.

use std::time::Duration;

use super::actors;
use super::breaker::Opening;
use super::memory::{Memory, Remembered, share};
use super::scene::Scene;
use crate::compare::Meta;

#[derive(Default)]
pub struct Holds {
    /// By controller.
    absences: Memory<Absences>,
    /// By controller and namespace.
    rests: Memory<Rest>,
    /// By an object's uid, the operator that has made children for it.
    operators: Memory<u64>,
    /// After a DELETE that could not be examined, anyone may be missing an object.
    pub in_doubt_until: Duration,
}

/// What one controller has lately deleted that has not come back.
#[derive(Default)]
struct Absences {
    listed: Vec<Absence>,
    /// Stands in for those that the list had no room for.
    unlisted_until: Duration,
}

struct Absence {
    object: u64,
    /// `None` for a cluster-scoped object.
    namespace: Option<u64>,
    until: Duration,
}

const MOST_LISTED: usize = 64;

impl Remembered for Absences {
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

impl Remembered for Rest {}

fn scope(scene: &Scene<'_>) -> Option<u64> {
    (!scene.namespace.is_empty()).then_some(scene.namespace_id)
}

fn rest_key(scene: &Scene<'_>, controller: u64) -> u64 {
    scene.digester.fast((controller, scene.namespace_id))
}

impl Holds {
    /// Whether this controller is in the middle of something that it must be let finish.
    pub fn apply(&self, scene: &Scene<'_>) -> bool {
        let (now, here) = (scene.now.steady, scope(scene));
        // One reconcile often covers a namespace and some cluster-scoped objects.
        let is_near =
            |absence: &Absence| here.is_none() || absence.namespace.is_none() || absence.namespace == here;
        // One may also span namespaces. Waiting as long for those would exempt every busy controller.
        let sooner = scene.config.thresholds.breakers.wait_for_missing.0 * 4 / 5;
        let holds =
            |absence: &Absence| now + if is_near(absence) { Duration::ZERO } else { sooner } < absence.until;
        let waits = self
            .absences
            .get(scene.controller_id)
            .is_some_and(|absences| now < absences.unlisted_until || absences.listed.iter().any(holds));
        waits
            || now < self.in_doubt_until
            || self.rests.get(rest_key(scene, scene.controller_id)).is_some_and(|rest| now < rest.until)
    }

    /// The object in this scene is going, by the hand of `deleter`.
    pub fn went_missing(&mut self, scene: &Scene<'_>, deleter: u64) {
        let now = scene.now.steady;
        let until = now + scene.config.thresholds.breakers.wait_for_missing.0;
        self.absences.change(deleter, scene.room(share::MINOR), |absences| {
            absences.listed.retain(|absence| now < absence.until && absence.object != scene.object_id);
            if absences.listed.len() < MOST_LISTED {
                absences.listed.push(Absence { object: scene.object_id, namespace: scope(scene), until });
            } else {
                absences.unlisted_until = until;
            }
        });
    }

    pub fn came_back(&mut self, scene: &Scene<'_>, deleter: u64) {
        self.absences.amend(deleter, scene.room(share::MINOR), |absences| {
            absences.listed.retain(|absence| absence.object != scene.object_id);
        });
    }

    pub fn breaker_opened(&mut self, scene: &Scene<'_>, controller: u64, opening: Opening) {
        let until = opening.until + scene.config.thresholds.breakers.recreate.within.0;
        self.rests.change(rest_key(scene, controller), scene.room(share::MINOR), |rest| {
            rest.armed_until = rest.armed_until.max(until);
        });
    }

    pub fn created_child(&mut self, scene: &Scene<'_>) {
        let owner = scene.meta().and_then(Meta::owner).filter(|_| !actors::is_kubernetes(scene.controller));
        if let Some(owner) = owner {
            self.operators.change(scene.digester.fast(owner.uid), scene.room(share::MINOR), |operator| {
                *operator = scene.controller_id;
            });
        }
    }

    /// Whether a deleted object was a request to some other operator. A test suite makes and deletes
    /// such objects under one name all day, and that cannot be told from a loop.
    pub fn was_a_request(&self, uid: u64, deleter: u64) -> bool {
        self.operators.get(uid).is_some_and(|&operator| operator != deleter)
    }

    /// A controller that creates a name not seen before is bringing something up.
    pub fn created_new_name(&mut self, scene: &Scene<'_>) {
        let now = scene.now.steady;
        self.rests.amend(rest_key(scene, scene.controller_id), scene.room(share::MINOR), |rest| {
            if now < rest.armed_until.max(rest.until) {
                rest.until = now + scene.config.thresholds.breakers.rest_for.0;
            }
        });
    }
}
