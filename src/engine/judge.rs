//! The course of one write through the engine's memories. Comparing is done outside the lock.

use parking_lot::Mutex;

use super::broods::{self, Broods};
use super::clerk::Clerk;
use super::dangling::References;
use super::fields::Fields;
use super::grave::{Remains, Return};
use super::habits::Habits;
use super::holds::Holds;
use super::ledger::Ledger;
use super::lives::Lives;
use super::memory::History;
use super::scene::{Object, Scene};
use super::unlogged::Unlogged;
use super::{Decision, Outcome, Patch, annotation};
use crate::compare::{Difference, Kind, Meta, RECREATED_KEY, Stage, likeness, managers, writing_manager};
use crate::policy::Mode;
use crate::report::{Cause, Verdict};

/// All that the engine remembers.
#[derive(Default)]
pub struct State {
    pub ledger: Ledger,
    pub lives: Lives,
    pub habits: Habits,
    pub references: References,
    pub holds: Holds,
    fields: Fields,
    broods: Broods,
    unlogged: Unlogged,
}

impl State {
    /// The memories whose entries each concern one object.
    pub fn histories(&mut self) -> [&mut dyn History; 4] {
        [self.lives.history(), self.habits.history(), self.fields.history(), self.unlogged.history()]
    }

    /// Forgets all but the ledger and the references.
    pub fn forget_writes(&mut self) {
        let (ledger, references) = (std::mem::take(&mut self.ledger), std::mem::take(&mut self.references));
        *self = Self { ledger, references, ..Self::default() };
    }
}

pub struct Judge<'s>(pub &'s Mutex<State>);

fn difference<'a>(scene: &Scene<'_>, old: &Object<'a>, new: &Object<'a>, stage: Stage) -> Difference<'a> {
    Difference::between(
        (&old.json, &old.meta),
        (&new.json, &new.meta),
        (scene.kind, scene.subresource, stage),
        scene.digester,
    )
}

fn wish(scene: &Scene<'_>, object: &Object<'_>) -> Option<u64> {
    (scene.kind == Kind::Custom).then(|| broods::wish(&object.json))
}

impl Judge<'_> {
    pub fn annotate(&self, scene: &Scene<'_>, new: &Object<'_>) -> Option<Patch> {
        let corpse = self.0.lock().lives.corpse(scene)?;
        if !annotation::fits(new, scene.kind) || !matches!(corpse.judge(scene).0, Return::Same) {
            return None;
        }
        annotation::patch(new, self.0.lock().lives.claim_annotation(scene)?)
    }

    pub fn absorb<'a>(&self, mut scene: Scene<'a>, old: &Object<'a>, new: &Object<'a>) -> Option<Patch> {
        // A write from a stale copy is about to fail.
        let is_stale = ![old.meta.resource_version, ""].contains(&new.meta.resource_version);
        if is_stale || !scene.mode.acts() || !self.0.lock().habits.might_absorb(&scene) {
            return None;
        }
        let difference = difference(&scene, old, new, Stage::Mutating);
        scene.writer.field_manager =
            scene.writer.field_manager.or_else(|| writing_manager(&old.meta, &new.meta));
        let absorbs =
            difference.is_absorbable(scene.digester) && self.0.lock().habits.absorb(&scene, &difference);
        absorbs.then(|| Patch(difference.undo(&old.json)))
    }

    /// There is no path from here to a rejection.
    pub fn create(&self, mut scene: Scene<'_>) -> Option<Decision> {
        let (is_new, corpse) = {
            let State { lives, holds, .. } = &mut *self.0.lock();
            (lives.arrive(&scene, holds), lives.corpse(&scene))
        };
        if scene.mode == Mode::Off {
            return None;
        }
        let parent = broods::parent(&scene).filter(|_| is_new);
        if corpse.is_some() || parent.is_some() {
            scene.writer.field_manager =
                scene.writer.field_manager.or_else(|| managers(scene.meta()?).next());
        }
        let scene = &scene;
        let returned = corpse.map(|corpse| corpse.judge(scene));
        let wish = scene.object.and_then(|new| wish(scene, new));
        let surplus = parent.filter(|_| !scene.is_quiet()).and_then(|owner| {
            let (excess, new) = (self.0.lock().broods.born(scene, owner)?, scene.object?);
            Some((owner, likeness(&new.json, &new.meta, scene.kind, scene.digester)?, excess))
        });

        let State { ledger, lives, holds, broods, .. } = &mut *self.0.lock();
        let is_same = matches!(returned, Some((Return::Same, _)));
        let mut clerk =
            Clerk::new(scene, ledger, if is_same { Verdict::Recreate } else { plain_verdict(scene) });
        if let Some(returned) = returned {
            let is_annotated = scene.meta().is_some_and(|meta| meta.annotation(RECREATED_KEY).is_some());
            if is_same && is_annotated {
                clerk.decision.outcome = Outcome::Annotated;
            }
            lives.resume(&mut clerk, holds, returned, is_annotated);
        } else {
            lives.begin(scene);
        }
        if let Some(wish) = wish {
            broods.note_wish(scene, wish);
        }
        if let Some((owner, likeness, excess)) = surplus {
            broods.count(&mut clerk, owner, likeness, excess);
        }
        Some(clerk.close())
    }

    pub fn delete(&self, scene: &Scene<'_>) -> Option<Decision> {
        let has_chosen_name = !scene.meta().is_some_and(Meta::has_generated_name);
        if scene.mode == Mode::Off {
            // An object that is not watched can still be left missing by the rejection of another.
            if has_chosen_name {
                self.0.lock().holds.went_missing(scene, scene.controller_id);
            }
            return None;
        }
        let remains = (!scene.namespace_is_ending).then(|| Remains::of(scene));
        let parent = broods::parent(scene);

        let State { ledger, lives, holds, broods, references, .. } = &mut *self.0.lock();
        let mut clerk = Clerk::new(scene, ledger, plain_verdict(scene));
        lives.guard(&mut clerk, holds);
        if clerk.decision.outcome == Outcome::Allowed {
            if let Some(owner) = parent.filter(|_| !lives.is_buried(scene)) {
                broods.died(scene, owner);
            }
            if let Some(remains) = remains {
                lives.bury(scene, remains);
            }
            if has_chosen_name {
                holds.went_missing(scene, scene.controller_id);
            }
            if scene.kind == Kind::Service {
                clerk.decision.warning = references.warning(scene);
            }
        }
        Some(clerk.close())
    }

    pub fn update<'a>(&self, mut scene: Scene<'a>, old: &Object<'a>, new: &Object<'a>) -> Decision {
        let difference = difference(&scene, old, new, Stage::Validating);
        let verdict = difference.verdict();
        if verdict != Verdict::NoOp {
            scene.writer.field_manager =
                scene.writer.field_manager.or_else(|| writing_manager(&old.meta, &new.meta));
        }
        let scene = &scene;
        let is_quiet = scene.is_quiet();
        let wish = (verdict == Verdict::Changed).then(|| wish(scene, new)).flatten();

        let State { ledger, lives, habits, fields, holds, broods, .. } = &mut *self.0.lock();
        let mut clerk = Clerk::new(scene, ledger, verdict);
        if old.meta.terminating {
            lives.linger(scene, new.meta.has_finalizers, holds);
        }
        if let Some(wish) = wish {
            broods.note_wish(scene, wish);
        }
        match verdict {
            _ if is_quiet => {}
            Verdict::NoOp => habits.no_op(&mut clerk, holds),
            Verdict::Cosmetic => habits.cosmetic(&mut clerk, &difference),
            _ => {
                habits.changed(scene);
                fields.observe(&mut clerk, &difference);
            }
        }
        clerk.close()
    }

    /// Counts a write that could not be compared: an UPDATE from a log, or anything unreadable.
    pub fn unexamined(&self, scene: &Scene<'_>, is_update: bool) -> Decision {
        let State { ledger, unlogged, .. } = &mut *self.0.lock();
        let mut clerk = Clerk::new(scene, ledger, Verdict::Unexamined);
        if is_update && !scene.is_quiet() {
            unlogged.updated(&mut clerk);
        }
        clerk.close()
    }

    pub fn failed(&self, scene: &Scene<'_>, cause: Cause) {
        let State { ledger, unlogged, .. } = &mut *self.0.lock();
        let mut clerk = Clerk::new(scene, ledger, Verdict::Unexamined);
        if !scene.is_quiet() {
            unlogged.failed(&mut clerk, cause);
        }
        clerk.close();
    }
}

fn plain_verdict(scene: &Scene<'_>) -> Verdict {
    if scene.object.is_some() { Verdict::Changed } else { Verdict::Unexamined }
}
