//! The history of a name: its deletes and creates, their findings, and the breaker on its DELETE.

use std::num::NonZeroU16;
use std::time::Duration;

use crate::compare::{Kind, Meta};
use crate::engine::cache::{Cache, CacheValue, DigestSet, History, RecentList, share};
use crate::engine::context::WriteContext;
use crate::engine::decision::Outcome;
use crate::engine::detect::tombstone::{CreateDigests, DeletedContent, DeletedObject, Recreation, Tombstone};
use crate::engine::enforce::breaker::{Breaker, Terms};
use crate::engine::enforce::holds::Holds;
use crate::engine::findings::counter::Counter;
use crate::engine::findings::messages;
use crate::engine::findings::recorder::Recorder;
use crate::engine::findings::store::FindingId;
use crate::engine::writers;
use crate::policy::{Mode, Rate};
use crate::report::{Cause, Finding, FindingKind, Verdict};

#[derive(Default)]
pub struct RecreateDetector {
    recreate: Cache<NameHistory>,
    /// Names that were created or deleted, and apart from them those that were deleted. This
    /// outlasts `recreate`, so a loop is noticed even if a flood evicts its first tombstone.
    seen: DigestSet,
}

#[derive(Default)]
struct NameHistory {
    tombstone: Option<Tombstone>,
    /// Whether the name has ever come back.
    returned: bool,
    /// The latest CREATE.
    created: Option<CreateDigests>,
    recreations: u64,
    creators: RecentList<Creator, 4>,
    /// By deleter.
    breakers: RecentList<Breaker, 4>,
    /// The finding that its rejections count for.
    finding: Option<FindingId>,
}

#[derive(Default)]
struct Creator {
    same: Counter,
    different: Counter,
    unproven: Counter,
}

impl CacheValue for NameHistory {
    fn heap_bytes(&self) -> usize {
        let counters = |creator: &Creator| {
            [&creator.same, &creator.different, &creator.unproven].map(Counter::heap_bytes).iter().sum()
        };
        self.tombstone.as_ref().map_or(0, Tombstone::heap_bytes)
            + self.creators.heap_bytes(counters)
            + self.breakers.heap_bytes(Breaker::heap_bytes)
    }

    fn is_suspect(&self) -> bool {
        self.returned
    }

    fn open_until(&self, now: Duration) -> Option<Duration> {
        self.breakers.values().filter_map(|breaker| Some(breaker.open(now)?.until)).max()
    }
}

fn deleted_mark(context: &WriteContext<'_>) -> u64 {
    context.digester.fast(("deleted", context.object_id))
}

impl RecreateDetector {
    pub fn history(&mut self) -> &mut dyn History {
        &mut self.recreate
    }

    pub fn deleter(&self, object: u64) -> Option<&str> {
        Some(&self.recreate.get(object)?.tombstone.as_ref()?.deleter)
    }

    pub fn deleted(&self, context: &WriteContext<'_>) -> Option<DeletedObject> {
        self.tombstone(context).map(|tombstone| tombstone.deleted.clone())
    }

    fn tombstone(&self, context: &WriteContext<'_>) -> Option<&Tombstone> {
        self.recreate
            .get(context.object_id)?
            .tombstone
            .as_ref()
            .filter(|tombstone| tombstone.is_fresh(context))
    }

    /// Whether the object in this context is buried already, by an earlier DELETE.
    pub fn has_tombstone(&self, context: &WriteContext<'_>) -> bool {
        let tombstone = self.recreate.get(context.object_id).and_then(|history| history.tombstone.as_ref());
        context.meta().is_some_and(|meta| !meta.uid.is_empty())
            && tombstone.is_some_and(|tombstone| tombstone.uid == context.uid())
    }

    pub fn open_breakers(&self, now: Duration) -> usize {
        self.recreate.open_breakers(now)
    }

    /// Rejects the DELETE if its breaker is open and nothing spares it.
    pub fn guard(&mut self, recorder: &mut Recorder<'_, '_>, holds: &Holds) {
        let context = recorder.context;
        self.recreate.amend(context.object_id, context.capacity(share::RECREATE), |history| {
            if !context.mode.acts() {
                // Lifting a breaker must outlast the annotation that lifted it, which goes with the object.
                history.breakers.remove(context.controller_id);
            }
            let opening = history
                .breakers
                .get(context.controller_id)
                .and_then(|breaker| breaker.open(context.now.steady));
            if let Some(opening) = opening.filter(|_| context.may_reject() && !holds.apply(context)) {
                // The object is there, so a CREATE that follows brings nothing back.
                history.tombstone = None;
                recorder.refer_to(history.finding);
                recorder.decision.outcome = Outcome::Rejected(messages::rejected_delete(context, opening));
                (recorder.decision.verdict, recorder.decision.churns) = (Verdict::Recreate, true);
            }
        });
    }

    pub fn note_delete(&mut self, context: &WriteContext<'_>, content: DeletedContent) {
        self.seen.insert(context.object_id);
        self.seen.insert(deleted_mark(context));
        let again = self.has_tombstone(context);
        self.recreate.change(context.object_id, context.capacity(share::RECREATE), |history| {
            let earlier = history.tombstone.take().filter(|_| again);
            let is_terminating = context.meta().is_some_and(|meta| meta.terminating);
            history.tombstone = Some(match earlier {
                // Whoever finishes a deletion did not start it.
                Some(earlier) if is_terminating => Tombstone { at: context.now.steady, ..earlier },
                _ => Tombstone {
                    deleted: DeletedObject::new(context, content, history.created),
                    uid: context.uid(),
                    at: context.now.steady,
                    deleter: context.controller.into(),
                    deleter_id: context.controller_id,
                    mode: context.mode,
                    has_finalizers: context.meta().is_some_and(|meta| meta.has_finalizers),
                    counted: earlier.is_some_and(|earlier| earlier.counted),
                    annotated: false,
                },
            });
        });
    }

    /// An UPDATE of a terminating object. The one that takes off its last finalizer removes it.
    pub fn note_terminating_update(
        &mut self,
        context: &WriteContext<'_>,
        has_finalizers: bool,
        holds: &mut Holds,
    ) {
        self.recreate.amend(context.object_id, context.capacity(share::RECREATE), |history| {
            if let Some(tombstone) =
                history.tombstone.as_mut().filter(|tombstone| tombstone.uid == context.uid())
            {
                (tombstone.at, tombstone.has_finalizers) = (context.now.steady, has_finalizers);
                if !has_finalizers && context.meta().is_some_and(|meta| !meta.has_generated_name()) {
                    holds.went_missing(context, tombstone.deleter_id);
                }
            }
        });
    }

    /// Which recreation this CREATE is, unless an earlier attempt was annotated: if that one
    /// failed, some policy may forbid the annotation, and the retry must be left as it is.
    pub fn claim_annotation(&mut self, context: &WriteContext<'_>) -> Option<u64> {
        let claim = |history: &mut NameHistory| {
            let tombstone = history.tombstone.as_mut().filter(|tombstone| !tombstone.annotated)?;
            tombstone.annotated = !tombstone.has_finalizers;
            Some((history.recreations + u64::from(!tombstone.counted)).max(1))
        };
        self.recreate.amend(context.object_id, context.capacity(share::RECREATE), claim)?
    }

    /// Notes a CREATE in any mode, and says whether its name is new.
    pub fn arrive(&mut self, context: &WriteContext<'_>, holds: &mut Holds) -> bool {
        match self.tombstone(context) {
            Some(tombstone) if tombstone.has_finalizers => {}
            tombstone => holds.came_back(
                context,
                tombstone.map_or(context.controller_id, |tombstone| tombstone.deleter_id),
            ),
        }
        holds.created_child(context);
        let is_generated = context.meta().is_some_and(Meta::has_generated_name);
        let is_new = self.seen.insert(context.object_id) && self.recreate.get(context.object_id).is_none();
        if is_new && !is_generated {
            holds.created_new_name(context);
        }
        is_new
    }

    /// A CREATE with no fresh tombstone.
    pub fn begin(&mut self, context: &WriteContext<'_>) {
        if self.seen.contains(deleted_mark(context)) {
            self.recreate.change(context.object_id, context.capacity(share::RECREATE), |history| {
                (history.returned, history.created, history.tombstone) = (true, None, None);
            });
        }
    }

    /// A CREATE that follows a DELETE.
    pub fn resume(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        holds: &mut Holds,
        (verdict, created): (Recreation, Option<CreateDigests>),
        is_annotated: bool,
    ) {
        let context = recorder.context;
        if matches!(verdict, Recreation::Unrelated) {
            self.recreate.remove(context.object_id);
            return;
        }
        // Endpoints come and go with their Service, which has no owner reference to say so.
        let follows_service = context.kind == Kind::Endpoints && writers::is_kubernetes(context.controller);
        let is_quiet = context.is_quiet() || context.is_managed_by_helm() || follows_service;
        self.recreate.amend(context.object_id, context.capacity(share::RECREATE), |history| {
            (history.returned, history.created) = (true, created);
            let Some(mut tombstone) = history.tombstone.take() else {
                return;
            };
            if !std::mem::replace(&mut tombstone.counted, true) {
                // An annotation must always advance the count, or the cycle without it might never come.
                history.recreations += u64::from(matches!(verdict, Recreation::Same) || is_annotated);
                if !is_quiet {
                    history.count(recorder, holds, &tombstone, verdict);
                }
            }
            history.tombstone = Some(tombstone);
        });
    }
}

impl NameHistory {
    fn count(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        holds: &mut Holds,
        tombstone: &Tombstone,
        verdict: Recreation,
    ) {
        let context = recorder.context;
        let thresholds = &context.config.thresholds.findings;
        let recreate = if context.kind.reruns() { thresholds.rerun } else { thresholds.recreate };
        let is_same = matches!(verdict, Recreation::Same);
        let creator = self.creators.entry(context.controller_id);
        let (counter, rate, mut draft) = match verdict {
            Recreation::Same => (&mut creator.same, recreate, context.finding(FindingKind::Recreate)),
            Recreation::Different(fields) => {
                let draft =
                    Finding { cause: Some(Cause::Replacement), fields, ..context.finding(FindingKind::Hot) };
                (&mut creator.different, thresholds.replacement, draft)
            }
            // What the garbage collector deletes most likely comes back under a new owner.
            Recreation::Unproven if !writers::is_garbage_collection(&tombstone.deleter) => (
                &mut creator.unproven,
                recreate,
                Finding { unproven: true, ..context.finding(FindingKind::Recreate) },
            ),
            Recreation::Unproven | Recreation::Unrelated => return,
        };
        draft.opponent =
            (tombstone.deleter_id != context.controller_id).then(|| tombstone.deleter.to_string());
        if let Some(repeats) = counter.hit(context.now.steady, rate) {
            recorder.record(counter, repeats, || draft);
            let missing = context.now.steady.saturating_sub(tombstone.at).as_millis() as f64 / 1000.0;
            recorder.amend(|finding| {
                finding.missing_seconds = Some(finding.missing_seconds.unwrap_or_default().max(missing));
            });
        } else if is_same && self.recreations == 1 && writers::is_person(context.controller) {
            recorder.decision.warning = Some(messages::first_recreation(context));
        }
        if is_same {
            self.finding = counter.finding();
            self.trip(context, holds, tombstone);
        }
    }

    fn trip(&mut self, context: &WriteContext<'_>, holds: &mut Holds, tombstone: &Tombstone) {
        let breakers = &context.config.thresholds.breakers;
        let rate = match tombstone.mode {
            _ if context.kind.reruns() || writers::is_garbage_collection(&tombstone.deleter) => return,
            Mode::Enforce if holds.was_a_request(tombstone.uid, tombstone.deleter_id) => return,
            Mode::Off | Mode::Audit => return,
            Mode::Enforce => breakers.recreate,
            Mode::Strict => Rate { count: NonZeroU16::MIN, ..breakers.recreate },
        };
        if let Some(opening) = self
            .breakers
            .entry(tombstone.deleter_id)
            .count(context.now, Terms::rejecting(rate, Duration::ZERO, breakers))
        {
            holds.breaker_opened(context, tombstone.deleter_id, opening);
        }
    }
}
