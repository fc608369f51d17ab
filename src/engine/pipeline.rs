//! The course of one write through the engine's memories. Comparing is done outside the lock.

use parking_lot::Mutex;

use crate::compare::{
    Difference, Kind, Meta, RECREATED_KEY, Stage, content_digest, managers, writing_manager,
};
use crate::engine::cache::History;
use crate::engine::context::{Object, WriteContext};
use crate::engine::decision::{Decision, Outcome, Patch};
use crate::engine::detect::dangling::References;
use crate::engine::detect::failing::FailingDetector;
use crate::engine::detect::field_churn::FieldChurnDetector;
use crate::engine::detect::idle_updates::IdleUpdates;
use crate::engine::detect::recreate::RecreateDetector;
use crate::engine::detect::runaway::{self, RunawayDetector};
use crate::engine::detect::tombstone::{DeletedContent, Recreation};
use crate::engine::enforce::annotate;
use crate::engine::enforce::holds::Holds;
use crate::engine::findings::recorder::Recorder;
use crate::engine::findings::store::FindingStore;
use crate::policy::Mode;
use crate::report::{Cause, Verdict};

/// All that the engine remembers.
#[derive(Default)]
pub struct State {
    pub store: FindingStore,
    pub recreate: RecreateDetector,
    pub idle_updates: IdleUpdates,
    pub references: References,
    pub holds: Holds,
    fields: FieldChurnDetector,
    runaway: RunawayDetector,
    failing: FailingDetector,
}

impl State {
    /// The memories whose entries each concern one object.
    pub fn histories(&mut self) -> [&mut dyn History; 4] {
        [self.recreate.history(), self.idle_updates.history(), self.fields.history(), self.failing.history()]
    }

    /// Forgets all but the store and the references.
    pub fn forget_writes(&mut self) {
        let (store, references) = (std::mem::take(&mut self.store), std::mem::take(&mut self.references));
        *self = Self { store, references, ..Self::default() };
    }
}

pub struct Pipeline<'s>(pub &'s Mutex<State>);

fn difference<'a>(
    context: &WriteContext<'_>,
    old: &Object<'a>,
    new: &Object<'a>,
    stage: Stage,
) -> Difference<'a> {
    Difference::between(
        (&old.json, &old.meta),
        (&new.json, &new.meta),
        (context.kind, context.subresource, stage),
        context.digester,
    )
}

fn desired_children(context: &WriteContext<'_>, object: &Object<'_>) -> Option<u64> {
    (context.kind == Kind::Custom).then(|| runaway::desired_children(&object.json))
}

impl Pipeline<'_> {
    pub fn annotate(&self, context: &WriteContext<'_>, new: &Object<'_>) -> Option<Patch> {
        let deleted = self.0.lock().recreate.deleted(context)?;
        if !annotate::fits(new, context.kind) || !matches!(deleted.pipeline(context).0, Recreation::Same) {
            return None;
        }
        annotate::patch(new, self.0.lock().recreate.claim_annotation(context)?)
    }

    pub fn absorb<'a>(
        &self,
        mut context: WriteContext<'a>,
        old: &Object<'a>,
        new: &Object<'a>,
    ) -> Option<Patch> {
        // A write from a stale copy is about to fail.
        let is_stale = ![old.meta.resource_version, ""].contains(&new.meta.resource_version);
        if is_stale || !context.mode.acts() || !self.0.lock().idle_updates.might_absorb(&context) {
            return None;
        }
        let difference = difference(&context, old, new, Stage::Mutating);
        context.writer.field_manager =
            context.writer.field_manager.or_else(|| writing_manager(&old.meta, &new.meta));
        let absorbs = difference.is_absorbable(context.digester)
            && self.0.lock().idle_updates.absorb(&context, &difference);
        absorbs.then(|| Patch(difference.undo(&old.json)))
    }

    /// There is no path from here to a rejection.
    pub fn create(&self, mut context: WriteContext<'_>) -> Option<Decision> {
        let (is_new, deleted) = {
            let State { recreate, holds, .. } = &mut *self.0.lock();
            (recreate.arrive(&context, holds), recreate.deleted(&context))
        };
        if context.mode == Mode::Off {
            return None;
        }
        let parent = runaway::parent(&context).filter(|_| is_new);
        if deleted.is_some() || parent.is_some() {
            context.writer.field_manager =
                context.writer.field_manager.or_else(|| managers(context.meta()?).next());
        }
        let context = &context;
        let returned = deleted.map(|deleted| deleted.pipeline(context));
        let desired_children = context.object.and_then(|new| desired_children(context, new));
        let surplus = parent.filter(|_| !context.is_quiet()).and_then(|owner| {
            let (excess, new) = (self.0.lock().runaway.child_created(context, owner)?, context.object?);
            Some((owner, content_digest(&new.json, &new.meta, context.kind, context.digester)?, excess))
        });

        let State { store, recreate, holds, runaway, .. } = &mut *self.0.lock();
        let is_same = matches!(returned, Some((Recreation::Same, _)));
        let mut recorder =
            Recorder::new(context, store, if is_same { Verdict::Recreate } else { plain_verdict(context) });
        if let Some(returned) = returned {
            let is_annotated = context.meta().is_some_and(|meta| meta.annotation(RECREATED_KEY).is_some());
            if is_same && is_annotated {
                recorder.decision.outcome = Outcome::Annotated;
            }
            recreate.resume(&mut recorder, holds, returned, is_annotated);
        } else {
            recreate.begin(context);
        }
        if let Some(desired_children) = desired_children {
            runaway.note_desired_children(context, desired_children);
        }
        if let Some((owner, content_digest, excess)) = surplus {
            runaway.count(&mut recorder, owner, content_digest, excess);
        }
        Some(recorder.close())
    }

    pub fn delete(&self, context: &WriteContext<'_>) -> Option<Decision> {
        let has_chosen_name = !context.meta().is_some_and(Meta::has_generated_name);
        if context.mode == Mode::Off {
            // An object that is not watched can still be left missing by the rejection of another.
            if has_chosen_name {
                self.0.lock().holds.went_missing(context, context.controller_id);
            }
            return None;
        }
        let content = (!context.namespace_is_ending).then(|| DeletedContent::of(context));
        let parent = runaway::parent(context);

        let State { store, recreate, holds, runaway, references, .. } = &mut *self.0.lock();
        let mut recorder = Recorder::new(context, store, plain_verdict(context));
        recreate.guard(&mut recorder, holds);
        if recorder.decision.outcome == Outcome::Allowed {
            if let Some(owner) = parent.filter(|_| !recreate.has_tombstone(context)) {
                runaway.child_deleted(context, owner);
            }
            if let Some(content) = content {
                recreate.note_delete(context, content);
            }
            if has_chosen_name {
                holds.went_missing(context, context.controller_id);
            }
            if context.kind == Kind::Service {
                recorder.decision.warning = references.warning(context);
            }
        }
        Some(recorder.close())
    }

    pub fn update<'a>(&self, mut context: WriteContext<'a>, old: &Object<'a>, new: &Object<'a>) -> Decision {
        let difference = difference(&context, old, new, Stage::Validating);
        let verdict = difference.verdict();
        if verdict != Verdict::NoOp {
            context.writer.field_manager =
                context.writer.field_manager.or_else(|| writing_manager(&old.meta, &new.meta));
        }
        let context = &context;
        let is_quiet = context.is_quiet();
        let desired_children =
            (verdict == Verdict::Changed).then(|| desired_children(context, new)).flatten();

        let State { store, recreate, idle_updates, fields, holds, runaway, .. } = &mut *self.0.lock();
        let mut recorder = Recorder::new(context, store, verdict);
        if old.meta.terminating {
            recreate.note_terminating_update(context, new.meta.has_finalizers, holds);
        }
        if let Some(desired_children) = desired_children {
            runaway.note_desired_children(context, desired_children);
        }
        match verdict {
            _ if is_quiet => {}
            Verdict::NoOp => idle_updates.no_op(&mut recorder, holds),
            Verdict::Cosmetic => idle_updates.cosmetic(&mut recorder, &difference),
            _ => {
                idle_updates.changed(context);
                fields.observe(&mut recorder, &difference);
            }
        }
        recorder.close()
    }

    /// Counts a write that could not be compared: an UPDATE from a log, or anything unreadable.
    pub fn unexamined(&self, context: &WriteContext<'_>, is_update: bool) -> Decision {
        let State { store, failing, .. } = &mut *self.0.lock();
        let mut recorder = Recorder::new(context, store, Verdict::Unexamined);
        if is_update && !context.is_quiet() {
            failing.updated(&mut recorder);
        }
        recorder.close()
    }

    pub fn failed(&self, context: &WriteContext<'_>, cause: Cause) {
        let State { store, failing, .. } = &mut *self.0.lock();
        let mut recorder = Recorder::new(context, store, Verdict::Unexamined);
        if !context.is_quiet() {
            failing.failed(&mut recorder, cause);
        }
        recorder.close();
    }
}

fn plain_verdict(context: &WriteContext<'_>) -> Verdict {
    if context.object.is_some() { Verdict::Changed } else { Verdict::Unexamined }
}
