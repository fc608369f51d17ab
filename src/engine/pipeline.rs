//! The course of one write: compare it outside the lock, then detect, enforce and record under it.

use std::time::Duration;

use parking_lot::Mutex;

use super::context::{Object, WriteContext};
use super::decision::{Decision, Outcome, Patch};
use super::detect::field_churn::NewChanges;
use super::detect::recreate::tombstone::Recreation;
use super::detect::recreate::{Return, TakenFromDeleted};
use super::detect::{cosmetic, runaway};
use super::enforce::absorb::{ABSORBED, AbsorbedWrite, NoOpOrigin};
use super::enforce::annotate;
use super::findings::recorder::Recorder;
use super::memory::budget::Loss;
use super::state::{EngineState, WriteHistory, note_loss};
use super::writers;
use crate::compare::{Change, Difference, Kind, RECREATED_KEY, Stage, managers, writing_manager};
use crate::policy::Mode;
use crate::report::{UnderEnforce, Verdict};

/// For this long after a recreation, writes to the object only finish setting it up, and are no progress.
const SETTING_UP: Duration = Duration::from_mins(1);
/// A change to one object's status is progress at most once in this many seconds.
const STATUS_PROGRESS_SECONDS: u32 = 600;

pub struct Pipeline<'s>(pub &'s Mutex<EngineState>);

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

/// The verdict on a CREATE or a DELETE that is no recreation.
fn plain_verdict(context: &WriteContext<'_>) -> Verdict {
    if context.object.is_some() { Verdict::Changed } else { Verdict::Unexamined }
}

impl Pipeline<'_> {
    /// Runs `judge` under the lock, and then counts the write.
    pub fn record(
        &self,
        context: &WriteContext<'_>,
        (verb, verdict): (&'static str, Verdict),
        judge: impl FnOnce(&mut Recorder<'_, '_>, &mut WriteHistory),
    ) -> Decision {
        let state = &mut *self.0.lock();
        let mut recorder = Recorder::new(context, &mut state.store, verb, verdict);
        judge(&mut recorder, &mut state.writes);
        let decision = recorder.finish(&mut state.totals);
        state.seen.note(context);
        state.fit(context);
        decision
    }

    /// A write whose mode is `off` is not judged, but it can still be a reason not to reject others.
    fn note_unjudged(&self, context: &WriteContext<'_>, note: impl FnOnce(&mut WriteHistory)) {
        let state = &mut *self.0.lock();
        note(&mut state.writes);
        state.fit(context);
    }

    pub fn annotate<'a>(&self, mut context: WriteContext<'a>, new: &Object<'a>) -> Option<Patch> {
        let predecessor = self.0.lock().writes.recreate.predecessor(&context)?;
        if !annotate::fits(new, context.kind)
            || !matches!(predecessor.object.compare(&context).0, Recreation::Same)
        {
            return None;
        }
        context.writer.field_manager = context.writer.field_manager.or_else(|| managers(&new.meta).next());
        let EngineState { writes, annotator, .. } = &mut *self.0.lock();
        writes.recreate.claim_annotation(&context, |claim| {
            annotator.allows(&context, claim).then(|| annotate::patch(new, claim.recreation))?
        })
    }

    pub fn absorb<'a>(
        &self,
        mut context: WriteContext<'a>,
        old: &Object<'a>,
        new: &Object<'a>,
    ) -> Option<Patch> {
        // A write from a stale copy is about to fail.
        let is_stale = ![old.meta.resource_version, ""].contains(&new.meta.resource_version);
        if is_stale || !context.mode.acts() || !self.0.lock().writes.absorber.might_absorb(&context) {
            return None;
        }
        let difference = difference(&context, old, new, Stage::Mutating);
        if difference.verdict() != Verdict::Cosmetic {
            return None;
        }
        context.writer.field_manager =
            context.writer.field_manager.or_else(|| writing_manager(&old.meta, &new.meta));
        let (cause, fields) = cosmetic::describe(&context, &difference)?;
        let absorbs =
            self.0.lock().writes.absorber.absorb(&context, &difference, AbsorbedWrite { cause, fields });
        absorbs.then(|| Patch(difference.undo(&old.json)))
    }

    /// There is no path from here to a rejection.
    pub fn create(&self, mut context: WriteContext<'_>) -> Option<Decision> {
        let owner = runaway::owner(&context);
        let is_in_batch;
        let (is_new, was_deleted, predecessor, excess) = {
            let WriteHistory { recreate, rejecter, runaway, .. } = &mut self.0.lock().writes;
            let ((is_new, was_deleted), same_name) =
                (recreate.note_create(&context), recreate.predecessor(&context));
            let deleter_id = match &same_name {
                Some(old) => (!old.has_finalizers).then_some(old.deletion.deleter_id),
                None => Some(context.controller_id),
            };
            is_in_batch = rejecter.note_created(&context, deleter_id);
            let is_new_and_judged = is_new && context.mode != Mode::Off;
            let excess =
                owner.filter(|_| is_new_and_judged).and_then(|owner| runaway.note_child(&context, owner));
            (
                is_new,
                was_deleted,
                same_name.or_else(|| is_new_and_judged.then(|| recreate.take_twin(&context))?),
                excess,
            )
        };
        if context.mode == Mode::Off {
            self.note_unjudged(&context, |writes| {
                if is_new {
                    writes.rejecter.note_progress(&context);
                }
            });
            return None;
        }
        if predecessor.is_some() || owner.is_some() {
            context.writer.field_manager =
                context.writer.field_manager.or_else(|| managers(context.meta()?).next());
        }
        let context = &context;
        let compared = predecessor.map(|predecessor| (predecessor.object.compare(context), predecessor));
        let surplus =
            owner.zip(excess).and_then(|(owner, excess)| Some((runaway::likeness(context, owner)?, excess)));
        let desired = context.object.and_then(|new| runaway::desired_children(context, new));
        let is_recreation = matches!(&compared, Some(((Recreation::Same, _), old)) if old.has_same_name());
        if matches!(&compared, Some(((Recreation::Evicted, _), old)) if old.has_same_name()) {
            let loss = Loss { findings: 0, histories: 1, second: context.now.second() };
            note_loss(&mut self.0.lock().dropped, loss, context.now);
        }

        let verdict = if is_recreation { Verdict::Recreate } else { plain_verdict(context) };
        Some(self.record(context, ("create", verdict), |recorder, writes| {
            let mut is_progress = is_new || was_deleted;
            if let Some(((recreation, created), old)) = compared {
                let returned = writes.recreate.observe(recorder, &old, recreation, created);
                if old.has_same_name() && returned != Return::Retry {
                    writes.rejecter.came_back(recorder, &old.deletion, is_recreation, is_in_batch);
                }
                is_progress = returned == Return::Progress;
            } else if was_deleted {
                writes.recreate.note_late_return(context);
            }
            if is_recreation && context.meta().is_some_and(|meta| meta.annotation(RECREATED_KEY).is_some()) {
                recorder.decision.outcome = Outcome::Annotated;
            }
            if let Some(desired) = desired {
                writes.runaway.note_owner(context, desired, false);
            }
            if let Some(owner) = owner.filter(|_| !recorder.decision.churns && !context.repeats_by_design())
                && !writes.runaway.count_replacement(recorder, owner)
                && let Some((likeness, excess)) = surplus.filter(|_| is_progress)
            {
                writes.runaway.count_surplus(recorder, owner, likeness, excess);
            }
            if is_progress && !recorder.decision.churns {
                writes.rejecter.note_progress(context);
            }
        }))
    }

    pub fn delete(&self, context: &WriteContext<'_>) -> Option<Decision> {
        if context.mode == Mode::Off {
            self.note_unjudged(context, |writes| {
                writes.rejecter.note_deleted(context, context.controller_id, false);
            });
            return None;
        }
        let taken = (!context.namespace_is_terminating).then(|| TakenFromDeleted::of(context));
        let owner = runaway::owner(context);
        let mut decision = self.record(context, ("delete", plain_verdict(context)), |recorder, writes| {
            let WriteHistory { recreate, rejecter, runaway, field_churn, .. } = writes;
            recorder.refer_to(recreate.finding(context));
            let is_looping = rejecter.delete(recorder);
            if recorder.decision.outcome != Outcome::Allowed {
                return recreate.note_rejected_delete(context);
            }
            if !recreate.has_tombstone(context) {
                if let Some(owner) = owner {
                    runaway.note_child_deleted(context, owner);
                }
                if !recreate
                    .has_returned_within(context, context.config.thresholds.breakers.recreate.within.0)
                {
                    rejecter.note_progress(context);
                }
                rejecter.note_request_for_work(context);
                field_churn.note_deleted(context);
            }
            rejecter.note_deleted(context, context.controller_id, is_looping);
            if let Some(taken) = taken {
                recreate.note_delete(context, taken);
            }
        });
        if context.kind == Kind::Service && decision.outcome == Outcome::Allowed {
            decision.warning = self.0.lock().dangling.warning(context);
        }
        Some(decision)
    }

    pub fn update<'a>(
        &self,
        mut context: WriteContext<'a>,
        old: &Object<'a>,
        new: &Object<'a>,
    ) -> Option<Decision> {
        if context.mode == Mode::Off {
            if old.json.text() != new.json.text() && context.subresource != "status" {
                self.note_unjudged(&context, |writes| {
                    writes.rejecter.note_progress(&context);
                    writes.rejecter.note_request_for_work(&context);
                });
            }
            return None;
        }
        let difference = difference(&context, old, new, Stage::Validating);
        let verdict = match difference.verdict() {
            Verdict::NoOp if context.details.was_stored => Verdict::Cosmetic,
            verdict => verdict,
        };
        if verdict != Verdict::NoOp {
            context.writer.field_manager =
                context.writer.field_manager.or_else(|| writing_manager(&old.meta, &new.meta));
        }
        let context = &context;
        let is_judged = !context.repeats_by_design();
        let is_changed = verdict == Verdict::Changed;
        let described =
            (verdict == Verdict::Cosmetic).then(|| cosmetic::describe(context, &difference)).flatten();
        let desired = is_changed.then(|| runaway::desired_children(context, new)).flatten();
        let owner_of_failed = (is_changed && runaway::fails_at_once(context, old, new))
            .then(|| runaway::owner(context))
            .flatten();

        Some(self.record(context, ("update", verdict), |recorder, writes| {
            if old.meta.terminating
                && let Some(deleter_id) =
                    writes.recreate.note_terminating_update(context, new.meta.has_finalizers)
            {
                writes.rejecter.note_deleted(context, deleter_id, false);
            }
            if let Some(desired) = desired {
                let has_new_spec = difference.real().any(|change| change.path.starts_with(&["spec"]));
                writes.runaway.note_owner(context, desired, has_new_spec);
            }
            if let Some(owner) = owner_of_failed {
                writes.runaway.note_failed_pod(context, owner);
            }
            if is_changed {
                real_change(recorder, writes, &difference, is_judged);
            } else if verdict == Verdict::NoOp && is_judged {
                no_op(recorder, writes);
            } else if let Some((cause, fields)) = described.filter(|_| is_judged) {
                writes.cosmetic.observe(recorder, cause, fields);
                writes.absorber.count(recorder, &difference);
            }
        }))
    }
}

pub fn no_op(recorder: &mut Recorder<'_, '_>, writes: &mut WriteHistory) {
    match writes.absorber.origin_of_no_op(recorder.context) {
        NoOpOrigin::Absorbed(AbsorbedWrite { cause, fields }) => {
            (recorder.decision.verdict, recorder.decision.outcome) = (Verdict::Cosmetic, Outcome::Absorbed);
            writes.cosmetic.observe(recorder, cause, fields);
            recorder.preview(UnderEnforce::Absorbed, ABSORBED);
        }
        NoOpOrigin::MaybeAbsorbed => writes.no_op.observe(recorder),
        NoOpOrigin::NoOp => {
            writes.no_op.observe(recorder);
            writes.rejecter.no_op(recorder);
        }
    }
}

fn real_change(
    recorder: &mut Recorder<'_, '_>,
    writes: &mut WriteHistory,
    difference: &Difference<'_>,
    is_judged: bool,
) {
    let context = recorder.context;
    writes.no_op.note_real_change(context);
    writes.failing.note_success(context);
    writes.cosmetic.note_real_change(context);
    writes.absorber.note_real_change(context);
    let news = if is_judged {
        writes.field_churn.observe(recorder, difference)
    } else {
        NewChanges { elsewhere: true, in_status: false }
    };
    // Each time that an object is re-created, other controllers add their finalizers, labels and CA bundles to it,
    // and Kubernetes binds or schedules it. None of that gives its creator any work to do.
    let is_new = writes.recreate.has_returned_within(context, SETTING_UP);
    let sets_up = |change: &Change<'_>| {
        let is_addition = change.old.is_none() && !context.is_person(context.controller);
        is_new
            && (is_addition
                || change.path.starts_with(&["metadata"])
                || writers::is_kubernetes(context.controller))
    };
    if difference.real().any(|change| !change.path.in_status() && !sets_up(change)) {
        writes.rejecter.note_request_for_work(context);
    }
    // A rejected controller reports its error in `status`, and a loop may change one status at every turn. But work
    // that only moves the status of one object after another, as a migration may, is progress.
    let period = context.now.second() / STATUS_PROGRESS_SECONDS;
    let is_progress = news.elsewhere
        || news.in_status
            && !writes.rejecter.has_lately_rejected(context)
            && writes.status_changes.insert(context.digester.fast((context.writes_id(), period)));
    if is_progress && !is_new {
        writes.rejecter.note_progress(context);
    }
}
