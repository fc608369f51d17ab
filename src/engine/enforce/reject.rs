//! Decides whether a DELETE or a no-op is rejected. In `audit` it works out the same, and only says so.

use std::num::NonZeroU16;
use std::time::Duration;

use super::breaker::Breaker;
use super::exemptions;
use super::loops::{Loops, RepeatRun, RunKey};
use super::missing::{MissingObjects, Overlap};
use crate::compare::Meta;
use crate::engine::context::WriteContext;
use crate::engine::decision::Outcome;
use crate::engine::detect::recreate::tombstone::Deletion;
use crate::engine::findings::messages;
use crate::engine::findings::recorder::Recorder;
use crate::engine::memory::budget::Part;
use crate::engine::memory::cache::Cache;
use crate::engine::writers;
use crate::policy::{Mode, Rate};
use crate::report::{FindingKind, UnderEnforce, Verdict};

#[derive(Default)]
pub struct Rejecter {
    loops: Loops,
    /// By controller.
    breakers: Cache<Breaker>,
    missing: MissingObjects,
    /// By an object's uid, the operator that has made children for it.
    operators: Cache<u64>,
}

/// What became of a write that belongs to a loop.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LoopAttempt {
    Exempt,
    LetThrough,
    Rejected,
}

fn recreations(context: &WriteContext<'_>, controller_id: u64, mode: Mode) -> RunKey {
    let rate = context.config.thresholds.breakers.recreate;
    let rate = if mode == Mode::Strict { Rate { count: NonZeroU16::MIN, ..rate } } else { rate };
    RunKey { id: context.digester.fast(("delete", context.object_id, controller_id)), controller_id, rate }
}

impl Rejecter {
    pub fn no_op(&mut self, recorder: &mut Recorder<'_, '_>) {
        let context = recorder.context;
        let rate = context.config.thresholds.breakers.no_op;
        let key = RunKey { id: context.writes_id(), controller_id: context.controller_id, rate };
        if context.mode == Mode::Strict && exemptions::from_rejection(context, FindingKind::NoOp).is_none() {
            recorder.preview(UnderEnforce::Rejected, "The mode strict rejects every no-op.");
            recorder.decision.outcome = Outcome::Rejected(messages::rejected_by_strict(context));
        } else if self.attempt(recorder, key, FindingKind::NoOp).is_none() {
            self.loops.count(context, key, rate.within.0);
        }
    }

    /// Says whether the DELETE could be rejected at another time, which matters if it goes through now.
    pub fn delete(&mut self, recorder: &mut Recorder<'_, '_>) -> bool {
        let context = recorder.context;
        let key = recreations(context, context.controller_id, context.mode);
        let attempt = self.attempt(recorder, key, FindingKind::Recreate);
        if attempt == Some(LoopAttempt::Rejected) {
            (recorder.decision.verdict, recorder.decision.churns) = (Verdict::Recreate, true);
        }
        attempt == Some(LoopAttempt::LetThrough)
    }

    /// If the write belongs to a loop, rejects it or not, and says which.
    fn attempt(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        key: RunKey,
        kind: FindingKind,
    ) -> Option<LoopAttempt> {
        let context = recorder.context;
        let (now, settings) = (context.now.steady, &context.config.thresholds.breakers);
        let rejects = |breaker: &mut Breaker, run: &mut RepeatRun| {
            if breaker.is_passing(key.id, &mut run.rejections, now, settings) {
                run.overlap = Overlap::default();
                return false;
            }
            let is_safe = !self.missing.has_any_in_same_reconcile(context, &mut run.overlap);
            if is_safe {
                breaker.count_rejection(key.id, &mut run.rejections, now, settings);
            }
            is_safe
        };
        let attempt = self.loops.with_loop(context, key, |run| {
            run.last_allowed = Some(now);
            let exemption = exemptions::from_rejection(context, kind)
                .or_else(|| self.missing.has_any_outside_loops(context).then_some(OTHER_IS_MISSING));
            if let Some(reason) = exemption {
                recorder.preview(UnderEnforce::Allowed, reason);
                return LoopAttempt::Exempt;
            }
            recorder.preview(
                UnderEnforce::Rejected,
                if kind == FindingKind::NoOp { NO_OPS_REJECTED } else { DELETE_REJECTED },
            );
            let stamp = context.lasting_stamp();
            if context.mode.acts()
                && self.breakers.change(context.controller_id, stamp, |breaker| rejects(breaker, run))
            {
                run.last_allowed = None;
                return LoopAttempt::Rejected;
            }
            LoopAttempt::LetThrough
        })?;
        if attempt == LoopAttempt::Rejected {
            self.loops.note_rejection(context);
            recorder.decision.outcome = Outcome::Rejected(messages::rejected_loop(context, kind));
        }
        Some(attempt)
    }

    /// Counts a CREATE that follows `deletion` towards a loop of the deleter's, or ends that loop.
    pub fn came_back(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        deletion: &Deletion,
        is_same: bool,
        is_in_batch: bool,
    ) {
        let context = recorder.context;
        let key = recreations(context, deletion.deleter_id, deletion.mode);
        // A test suite makes and deletes the same request to an operator all day, which looks just like a loop.
        let was_a_request =
            self.operators.get(deletion.uid).is_some_and(|&operator| operator != deletion.deleter_id);
        let why_no_loop = if !deletion.is_undone_at_once(context) {
            "The object stays away for some seconds each time, so it may be a lock, and its DELETE is never rejected."
        } else if is_in_batch && context.is_from_kubectl() {
            "kubectl deletes it along with other objects, and after one rejection would create none of them again."
        } else if deletion.deleter_id != context.controller_id && context.is_person(&deletion.deleter) {
            "A person who deletes what a controller then puts back is never rejected."
        } else if was_a_request {
            "Another operator makes children for the object, as it does for a test suite, so this is not taken for a loop."
        } else if is_same && !deletion.opts_out {
            return self.loops.count(context, key, Duration::ZERO);
        } else {
            return self.loops.end(key);
        };
        self.loops.end(key);
        if is_same {
            recorder.preview(UnderEnforce::Allowed, why_no_loop);
        }
    }

    /// The writer has done real work.
    pub fn note_progress(&mut self, context: &WriteContext<'_>) {
        if self.loops.note_progress(context) {
            self.breakers.amend(context.controller_id, context.lasting_stamp(), Breaker::end_round);
        }
    }

    /// The writer has changed or deleted an object, which may give real work to the controller that loops on it.
    pub fn note_request_for_work(&mut self, context: &WriteContext<'_>) {
        for controller_id in self.loops.note_request_for_work(context) {
            self.breakers.amend(controller_id, context.lasting_stamp(), Breaker::end_round);
        }
    }

    /// Whether the writer was rejected in the last few minutes.
    pub fn has_lately_rejected(&self, context: &WriteContext<'_>) -> bool {
        self.breakers
            .get(context.controller_id)
            .is_some_and(|breaker| breaker.has_lately_rejected(context.now.steady))
    }

    pub fn note_deleted(&mut self, context: &WriteContext<'_>, deleter_id: u64, is_looping: bool) {
        // Nothing comes back under a name that the server made up.
        if !context.meta().is_some_and(Meta::has_generated_name) {
            self.missing.went_missing(context, deleter_id, is_looping);
        }
    }

    /// `deleter_id` is `None` while finalizers still hold the old object, so that this CREATE will fail.
    /// Says whether the object was one of several that were missing together.
    pub fn note_created(&mut self, context: &WriteContext<'_>, deleter_id: Option<u64>) -> bool {
        if let Some(owner) =
            context.meta().and_then(Meta::owner).filter(|_| !writers::is_kubernetes(context.controller))
        {
            self.operators.change(context.digester.fast(owner.uid), context.namespace_stamp(), |operator| {
                *operator = context.controller_id;
            });
        }
        deleter_id.is_some_and(|deleter_id| self.missing.came_back(context, deleter_id))
    }

    pub fn suspend_until(&mut self, time: Duration) {
        self.missing.in_doubt_until = time;
    }

    pub fn open_breakers(&self, now: Duration) -> usize {
        self.breakers.values().filter(|breaker| breaker.is_open(now)).count()
    }

    pub fn parts(&mut self) -> impl Iterator<Item = Part<'_>> {
        let own: [Part<'_>; 3] =
            [(1, &mut self.breakers), (2, &mut self.missing.by_deleter), (2, &mut self.operators)];
        own.into_iter().chain(self.loops.parts())
    }
}

const OTHER_IS_MISSING: &str =
    "The controller has just deleted another object, which a rejection could leave missing.";
const DELETE_REJECTED: &str = "It is a loop with no real work in between, so its DELETE is rejected in short rounds, and the object stays.";
const NO_OPS_REJECTED: &str = "It is a hot loop with no real work in between, so its no-ops are rejected in short rounds, and it backs off.";
