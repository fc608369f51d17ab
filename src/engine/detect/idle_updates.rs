//! One controller's no-op and cosmetic UPDATEs of one object: their findings and their breakers.

use std::time::Duration;

use crate::compare::Difference;
use crate::engine::cache::{Cache, CacheValue, History, RecentList, share};
use crate::engine::context::WriteContext;
use crate::engine::decision::Outcome;
use crate::engine::enforce::absorb::Absorber;
use crate::engine::enforce::breaker::{Breaker, Terms};
use crate::engine::enforce::holds::Holds;
use crate::engine::findings::counter::Counter;
use crate::engine::findings::messages;
use crate::engine::findings::recorder::{REMIND_EVERY, Recorder};
use crate::engine::versions::Versions;
use crate::engine::writers;
use crate::policy::{Mode, Rate};
use crate::report::{Cause, Finding, FindingKind, Verdict};

/// By object, subresource and controller.
#[derive(Default)]
pub struct IdleUpdates(Cache<UpdateHistory>);

#[derive(Default)]
struct UpdateHistory {
    uid: u64,
    no_ops: Counter,
    breaker: Breaker,
    last_no_op: Option<Duration>,
    last_hint: Option<Duration>,
    cosmetic: Option<Box<Cosmetic>>,
}

#[derive(Default)]
struct Cosmetic {
    /// By cause.
    streaks: RecentList<Streak, 4>,
    versions: Versions,
    absorber: Absorber,
    absorbed: Option<Absorbed>,
}

#[derive(Default)]
struct Streak {
    counter: Counter,
    /// The paths so far, and whether each came more than once.
    paths: Vec<(String, bool)>,
}

/// The two stages share no request id, so this is how the second knows what the first did.
struct Absorbed {
    at: Duration,
    /// Taken by the no-op that the write has become.
    cause: Option<Cause>,
}

/// Other webhooks run between the two stages, and may take this long.
const BETWEEN_STAGES: Duration = Duration::from_secs(10);
const MOST_PATHS: usize = 8;

impl CacheValue for UpdateHistory {
    fn heap_bytes(&self) -> usize {
        let streak = |streak: &Streak| {
            streak.counter.heap_bytes() + streak.paths.iter().map(|(path, _)| path.len() + 48).sum::<usize>()
        };
        let cosmetic = |cosmetic: &Cosmetic| {
            size_of::<Cosmetic>() + cosmetic.streaks.heap_bytes(streak) + cosmetic.absorber.heap_bytes()
        };
        self.no_ops.heap_bytes() + self.breaker.heap_bytes() + self.cosmetic.as_deref().map_or(0, cosmetic)
    }

    fn is_suspect(&self) -> bool {
        self.no_ops.has_reached(2) || self.cosmetic.is_some()
    }

    fn open_until(&self, now: Duration) -> Option<Duration> {
        let absorbing = self.cosmetic.as_ref().and_then(|cosmetic| cosmetic.absorber.open_until(now));
        absorbing.max(self.breaker.open(now).map(|opening| opening.until))
    }
}

fn key(context: &WriteContext<'_>) -> u64 {
    context.digester.fast((context.object_id, context.subresource, context.controller_id))
}

/// A person at kubectl expects what they sent to be stored.
fn may_absorb(context: &WriteContext<'_>) -> bool {
    context.may_act() && !context.writer.field_manager.is_some_and(writers::is_kubectl)
}

impl IdleUpdates {
    pub fn history(&mut self) -> &mut dyn History {
        &mut self.0
    }

    pub fn open_breakers(&self, now: Duration) -> usize {
        self.0.open_breakers(now)
    }

    /// Whether it is worth comparing this UPDATE at the mutating stage.
    pub fn might_absorb(&self, context: &WriteContext<'_>) -> bool {
        let cosmetic = self
            .0
            .get(key(context))
            .filter(|history| history.uid == context.uid())
            .and_then(|history| history.cosmetic.as_ref());
        cosmetic.is_some_and(|cosmetic| cosmetic.absorber.is_open(context.now.steady))
    }

    /// Decides to absorb an absorbable UPDATE, or not.
    pub fn absorb(&mut self, context: &WriteContext<'_>, difference: &Difference<'_>) -> bool {
        let absorb = |history: &mut UpdateHistory| {
            let cosmetic = history
                .cosmetic
                .as_mut()
                .filter(|cosmetic| cosmetic.absorber.absorbs(context, difference))?;
            cosmetic.absorbed = Some(Absorbed { at: context.now.steady, cause: Some(difference.cause()) });
            Some(())
        };
        may_absorb(context)
            && self
                .0
                .amend(key(context), context.capacity_for_incarnation(share::UPDATES), absorb)
                .flatten()
                .is_some()
    }

    /// A real change ends the controller's streaks and closes its no-op breaker.
    pub fn changed(&mut self, context: &WriteContext<'_>) {
        self.0.amend(key(context), context.capacity_for_incarnation(share::UPDATES), |history| {
            history.end_streaks(context);
        });
    }

    /// Changes the history for this context. Another incarnation of the object starts afresh.
    fn change(&mut self, context: &WriteContext<'_>, change: impl FnOnce(&mut UpdateHistory)) {
        self.0.change(key(context), context.capacity_for_incarnation(share::UPDATES), |history| {
            if std::mem::replace(&mut history.uid, context.uid()) != history.uid {
                history.cosmetic = None;
                history.end_streaks(context);
            }
            change(history);
        });
    }

    pub fn cosmetic(&mut self, recorder: &mut Recorder<'_, '_>, difference: &Difference<'_>) {
        let context = recorder.context;
        self.change(context, |history| {
            let cosmetic = history.cosmetic.get_or_insert_default();
            cosmetic.absorbed = None;
            if !cosmetic.versions.is_new(context) {
                return;
            }
            let cause = difference.cause();
            let streak = cosmetic.streaks.entry(cause as u64);
            if streak.counter.raised.is_none() {
                let paths = difference.cosmetic().filter(|(own, _)| *own == cause).take(MOST_PATHS);
                paths.for_each(|(_, change)| streak.note(change.path.to_string()));
            }
            streak.count(recorder, cause);
            if may_absorb(context) && difference.is_absorbable(context.digester) {
                cosmetic.absorber.count(context, difference);
            }
        });
    }

    pub fn no_op(&mut self, recorder: &mut Recorder<'_, '_>, holds: &mut Holds) {
        let context = recorder.context;
        self.change(context, |history| {
            let mut maybe_absorbed = false;
            if let Some(cosmetic) = &mut history.cosmetic
                && let Some(absorbed) = cosmetic
                    .absorbed
                    .as_mut()
                    .filter(|absorbed| context.now.steady <= absorbed.at + BETWEEN_STAGES)
            {
                if let Some(cause) = absorbed.cause.take() {
                    (recorder.decision.verdict, recorder.decision.outcome) =
                        (Verdict::Cosmetic, Outcome::Absorbed);
                    return cosmetic.streaks.entry(cause as u64).count(recorder, cause);
                }
                // Of two absorbed writes in flight together, this may be the second.
                maybe_absorbed = true;
            }
            history.count_no_op(recorder);
            if !maybe_absorbed {
                history.guard(recorder, holds);
            }
        });
    }
}

impl UpdateHistory {
    fn end_streaks(&mut self, context: &WriteContext<'_>) {
        (self.no_ops, self.last_no_op) = (Counter::default(), None);
        self.breaker.close(context.now.steady);
        // A real change does not make the order of a list matter, so what is being absorbed stays so.
        self.cosmetic.take_if(|cosmetic| !cosmetic.absorber.is_open(context.now.steady));
        if let Some(cosmetic) = &mut self.cosmetic {
            cosmetic.absorbed = None;
            for (_, streak) in cosmetic.streaks.iter_mut() {
                streak.counter = Counter::default();
            }
        }
    }

    fn count_no_op(&mut self, recorder: &mut Recorder<'_, '_>) {
        let (context, now) = (recorder.context, recorder.context.now.steady);
        let is_recent = |time: Duration| now < time + REMIND_EVERY;
        if let Some(repeats) = self.no_ops.hit(now, Rate::ever(context.config.thresholds.findings.no_op)) {
            recorder.record(&mut self.no_ops, repeats, || context.finding(FindingKind::NoOp));
        } else if writers::is_person(context.controller)
            && self.last_no_op.is_some_and(is_recent)
            && !self.last_hint.is_some_and(is_recent)
        {
            self.last_hint = Some(now);
            recorder.decision.warning = Some(messages::second_no_op(context));
        }
        self.last_no_op = Some(now);
    }

    fn guard(&mut self, recorder: &mut Recorder<'_, '_>, holds: &mut Holds) {
        let context = recorder.context;
        let breakers = &context.config.thresholds.breakers;
        if !context.mode.acts() {
            self.breaker = Breaker::default();
        } else if context.mode == Mode::Strict
            && !writers::is_kubernetes(context.controller)
            && context.may_reject()
        {
            recorder.decision.outcome = Outcome::Rejected(messages::rejected_no_op(context, None));
        } else if let Some(opening) = self.breaker.open(context.now.steady) {
            if context.may_reject() && !holds.apply(context) {
                recorder.decision.outcome =
                    Outcome::Rejected(messages::rejected_no_op(context, Some(opening)));
            }
        } else if let Some(opening) = self
            .breaker
            .count(context.now, Terms::rejecting(breakers.no_op, breakers.reopen_after.0, breakers))
        {
            holds.breaker_opened(context, context.controller_id, opening);
        }
    }
}

impl Streak {
    fn note(&mut self, path: String) {
        if let Some((_, repeated)) = self.paths.iter_mut().find(|(listed, _)| *listed == path) {
            *repeated = true;
        } else if self.paths.len() < 2 * MOST_PATHS {
            self.paths.push((path, false));
        }
    }

    fn count(&mut self, recorder: &mut Recorder<'_, '_>, cause: Cause) {
        let context = recorder.context;
        // Absorbing may end the loop short of the threshold, and must not happen unreported.
        let is_absorbed = recorder.decision.outcome == Outcome::Absorbed;
        let rate = Rate::ever(context.config.thresholds.findings.cosmetic);
        let Some(repeats) = self.counter.hit_if(context.now.steady, rate, |reached| reached || is_absorbed)
        else {
            return;
        };
        recorder.record(&mut self.counter, repeats, || {
            // A path that moved only once is not the history.
            let any_repeated = self.paths.iter().any(|(_, repeated)| *repeated);
            let mut fields: Vec<_> = self
                .paths
                .iter()
                .filter(|(_, repeated)| *repeated == any_repeated)
                .map(|(path, _)| path.clone())
                .collect();
            if cause == Cause::ManagedFields {
                fields.push("metadata.managedFields".to_owned());
            }
            fields.sort_unstable();
            fields.truncate(MOST_PATHS);
            Finding { cause: Some(cause), fields, ..context.finding(FindingKind::Cosmetic) }
        });
    }
}
