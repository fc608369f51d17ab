//! `recreate`: an object that is deleted and created again unchanged. If it comes back changed, or under a new
//! name, that is a replacement, and many of those are `hot`.

mod blame;
pub mod tombstone;
mod twins;

use std::sync::Arc;
use std::time::Duration;

use self::blame::Blame;
use self::tombstone::{
    CreateDigests, DeletedContent, DeletedDigests, DeletedObject, Deletion, KeptContent, Recreation,
    Tombstone,
};
use self::twins::Twins;
use crate::compare::{Meta, RECREATED_KEY};
use crate::engine::context::WriteContext;
use crate::engine::findings::counter::{Counter, FindingId, Threshold};
use crate::engine::findings::messages;
use crate::engine::findings::recorder::{Recorder, WriteEvidence};
use crate::engine::memory::budget::Part;
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::engine::memory::digest_set::DigestSet;
use crate::engine::memory::recent_list::RecentList;
use crate::engine::memory::recent_times::RecentTimes;
use crate::engine::writers;
use crate::policy::Rate;
use crate::report::{Cause, Finding, FindingKind};

#[derive(Default)]
pub struct RecreateDetector {
    /// Both by object.
    names: Cache<NameHistory>,
    contents: Cache<KeptContent>,
    twins: Cache<Twins>,
    /// Digests of a name with a [`Mark`]. This outlasts `names`, so a loop is noticed even if a flood evicts its
    /// first tombstone.
    marks: DigestSet,
}

#[derive(Hash)]
enum Mark {
    Written,
    Deleted,
    Twin,
}

#[derive(Default)]
struct NameHistory {
    tombstone: Option<Tombstone>,
    /// When the name last came back after a DELETE.
    returned_at: Option<Duration>,
    /// The latest CREATE.
    created: Option<CreateDigests>,
    /// The number in the annotation.
    recreations: u64,
    /// By creator and deleter.
    counters: RecentList<RecreationCounters, 4>,
    /// The finding that its DELETEs belong to.
    finding: Option<FindingId>,
}

#[derive(Default)]
struct RecreationCounters {
    same: Counter,
    different: Counter,
    unproven: Counter,
    latest_same: RecentTimes,
}

impl CacheValue for NameHistory {
    fn heap_bytes(&self) -> usize {
        let of_counters = |it: &RecreationCounters| {
            it.same.heap_bytes()
                + it.different.heap_bytes()
                + it.unproven.heap_bytes()
                + it.latest_same.heap_bytes()
        };
        self.tombstone.as_ref().map_or(0, Tombstone::heap_bytes) + self.counters.heap_bytes(of_counters)
    }

    fn is_suspect(&self) -> bool {
        self.returned_at.is_some()
    }

    fn is_needed_for_findings(&self) -> bool {
        self.is_suspect() || self.tombstone.as_ref().is_some_and(|tombstone| !tombstone.has_generated_name)
    }
}

/// What is taken from an object as it is deleted, before the engine is locked.
pub struct TakenFromDeleted {
    digests: Option<DeletedDigests>,
    content: Option<Arc<DeletedContent>>,
    /// The key of its twins, and whether one of those would be a mere replacement.
    twins: Option<(u64, bool)>,
}

impl TakenFromDeleted {
    pub fn of(context: &WriteContext<'_>) -> Self {
        Self {
            digests: context.object.map(|object| DeletedDigests::of(context, object)),
            content: context.object.map(|object| Arc::new(DeletedContent::of(context, object))),
            twins: twins::key(context)
                .zip(context.object)
                .map(|(key, object)| (key, twins::is_deleted_early(context, object))),
        }
    }
}

/// The deleted object that a CREATE may bring back.
pub struct Predecessor {
    pub object: DeletedObject,
    pub deletion: Deletion,
    pub has_finalizers: bool,
    /// If it had another name: the key of its twins, that name, and whether it was a twin itself.
    twin: Option<(u64, Box<str>, bool)>,
}

impl Predecessor {
    pub fn has_same_name(&self) -> bool {
        self.twin.is_none()
    }
}

/// What a CREATE after a DELETE turned out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Return {
    /// A second attempt, after one that has been counted.
    Retry,
    /// A real change, or the mending of someone else's DELETE.
    Progress,
    Repeat,
}

/// What decides whether a recreation is annotated.
#[derive(Clone, Copy)]
pub struct AnnotationClaim {
    pub recreation: u64,
    /// Whether an earlier attempt at this CREATE was annotated, and so may have been refused for that.
    pub is_retry: bool,
    /// Whether this creator has been re-creating the object at the rate of a loop.
    pub is_looping: bool,
}

fn mark(context: &WriteContext<'_>, mark: Mark) -> u64 {
    context.digester.fast((mark, context.object_id))
}

fn counters_key(context: &WriteContext<'_>, deletion: &Deletion) -> u64 {
    context.digester.fast((context.controller_id, deletion.deleter_id))
}

impl RecreateDetector {
    pub fn deleter(&self, object_id: u64) -> Option<&str> {
        Some(&*self.names.get(object_id)?.tombstone.as_ref()?.deletion.deleter)
            .filter(|name| !name.is_empty())
    }

    pub fn finding(&self, context: &WriteContext<'_>) -> Option<FindingId> {
        self.names.get(context.object_id)?.finding
    }

    pub fn has_returned_within(&self, context: &WriteContext<'_>, span: Duration) -> bool {
        self.names
            .get(context.object_id)
            .and_then(|name| name.returned_at)
            .is_some_and(|time| context.now.steady <= time + span)
    }

    /// Whether an earlier DELETE of this very object has been seen.
    pub fn has_tombstone(&self, context: &WriteContext<'_>) -> bool {
        let tombstone = self.names.get(context.object_id).and_then(|name| name.tombstone.as_ref());
        context.meta().is_some_and(|meta| !meta.uid.is_empty())
            && tombstone.is_some_and(|it| it.deletion.uid == context.uid())
    }

    pub fn note_delete(&mut self, context: &WriteContext<'_>, taken: TakenFromDeleted) {
        self.marks.insert(mark(context, Mark::Written));
        self.marks.insert(mark(context, Mark::Deleted));
        let is_second_delete = self.has_tombstone(context);
        let is_expected_back = self.names.change(context.object_id, context.stamp, |name| {
            let earlier = name.tombstone.take().filter(|_| is_second_delete);
            let counted = earlier.as_ref().is_some_and(|earlier| earlier.counted);
            // Whoever finishes a deletion did not start it.
            let started = earlier.filter(|_| context.meta().is_some_and(|meta| meta.terminating));
            let deletion = started.map_or_else(|| Deletion::of(context), |started| started.deletion);
            name.tombstone = Some(Tombstone {
                deletion: Deletion { gone_at: context.now.steady, ..deletion },
                digests: taken.digests,
                has_finalizers: context.meta().is_some_and(|meta| meta.has_finalizers),
                has_generated_name: context.meta().is_some_and(Meta::has_generated_name),
                counted,
                annotated: false,
            });
            name.returned_at.is_some()
        });
        self.contents.change(context.object_id, context.stamp, |kept| {
            *kept = KeptContent { content: taken.content, is_expected_back }
        });
        if let Some((key, is_early)) = taken.twins.filter(|_| !is_second_delete) {
            let was_a_twin = self.marks.remove(mark(context, Mark::Twin));
            let earlier = self.twins.change(key, context.namespace_stamp(), |twins| {
                twins.was_a_twin = was_a_twin;
                std::mem::replace(
                    &mut twins.last_deleted,
                    is_early.then(|| (context.object_id, context.name.into())),
                )
            });
            // A name that the server made up never comes back, so only the latest twin's content is of use.
            if let Some((earlier, _)) =
                earlier.filter(|_| context.meta().is_some_and(Meta::has_generated_name))
            {
                self.contents.remove(earlier);
            }
        }
    }

    /// The DELETE was rejected, so a CREATE that follows brings nothing back.
    pub fn note_rejected_delete(&mut self, context: &WriteContext<'_>) {
        self.names.amend(context.object_id, context.stamp, |name| name.tombstone = None);
    }

    /// An UPDATE of a terminating object. If it takes off the last finalizer, the object goes, and this gives
    /// the id of whoever deleted it.
    pub fn note_terminating_update(
        &mut self,
        context: &WriteContext<'_>,
        has_finalizers: bool,
    ) -> Option<u64> {
        self.names.amend(context.object_id, context.stamp, |name| {
            let tombstone =
                name.tombstone.as_mut().filter(|tombstone| tombstone.deletion.uid == context.uid())?;
            (tombstone.deletion.gone_at, tombstone.has_finalizers) = (context.now.steady, has_finalizers);
            (!has_finalizers).then_some(tombstone.deletion.deleter_id)
        })?
    }

    /// The object last deleted under this CREATE's name.
    pub fn predecessor(&self, context: &WriteContext<'_>) -> Option<Predecessor> {
        self.deleted(context, context.object_id, self.names.get(context.object_id)?.created)
    }

    /// The object last deleted under this CREATE's name prefix, if it is worth comparing them.
    pub fn take_twin(&mut self, context: &WriteContext<'_>) -> Option<Predecessor> {
        let key = twins::key(context)?;
        let ((object_id, name), was_a_twin, created) =
            self.twins.amend(key, context.namespace_stamp(), |twins| {
                Some((twins.last_deleted.take()?, twins.was_a_twin, twins.created))
            })??;
        let twin = self.deleted(context, object_id, created)?;
        let is_by_hand =
            context.is_person(&twin.deletion.deleter) && twin.deletion.deleter_id != context.controller_id;
        Blame::of(context, &twin.deletion).filter(|_| !is_by_hand)?;
        Some(Predecessor { twin: Some((key, name, was_a_twin)), ..twin })
    }

    fn deleted(
        &self,
        context: &WriteContext<'_>,
        object_id: u64,
        created: Option<CreateDigests>,
    ) -> Option<Predecessor> {
        let tombstone =
            self.names.get(object_id)?.tombstone.as_ref().filter(|tombstone| tombstone.is_fresh(context))?;
        let kept = self.contents.get(object_id).and_then(|kept| kept.content.clone());
        Some(Predecessor {
            object: DeletedObject { digests: tombstone.digests, content: kept, created },
            deletion: tombstone.deletion.clone(),
            has_finalizers: tombstone.has_finalizers,
            twin: None,
        })
    }

    /// Notes a CREATE in any mode. Says whether its name is new, and whether it has been deleted since it was
    /// last created. A CREATE that is neither will fail, because the object exists.
    pub fn note_create(&mut self, context: &WriteContext<'_>) -> (bool, bool) {
        let is_new =
            self.marks.insert(mark(context, Mark::Written)) && self.names.get(context.object_id).is_none();
        (is_new, self.marks.remove(mark(context, Mark::Deleted)))
    }

    /// A name has come back whose tombstone is stale or evicted. From now on it is kept in preference to others.
    pub fn note_late_return(&mut self, context: &WriteContext<'_>) {
        self.names.change(context.object_id, context.stamp, |name| {
            (name.returned_at, name.created, name.tombstone) = (Some(context.now.steady), None, None);
        });
    }

    /// Asks `decide` whether to annotate this recreation, and remembers the answer.
    pub fn claim_annotation<P>(
        &mut self,
        context: &WriteContext<'_>,
        decide: impl FnOnce(AnnotationClaim) -> Option<P>,
    ) -> Option<P> {
        self.names.amend(context.object_id, context.stamp, |name| {
            let tombstone = name.tombstone.as_mut()?;
            let counters = name.counters.get(counters_key(context, &tombstone.deletion));
            let rate = context.config.thresholds.breakers.recreate;
            let patch = decide(AnnotationClaim {
                recreation: (name.recreations + u64::from(!tombstone.counted)).max(1),
                is_retry: tombstone.annotated,
                is_looping: counters
                    .is_some_and(|counters| counters.latest_same.reaches(context.now.steady, rate)),
            });
            // While finalizers hold the old object, the CREATE fails for that reason.
            tombstone.annotated |= patch.is_some() && !tombstone.has_finalizers;
            patch
        })?
    }

    /// Counts a CREATE that follows the DELETE of `predecessor`.
    pub fn observe(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        predecessor: &Predecessor,
        recreation: Recreation,
        created: Option<CreateDigests>,
    ) -> Return {
        let (context, deletion) = (recorder.context, &predecessor.deletion);
        let blame = Blame::of(context, deletion);
        if let Some((key, deleted_name, was_a_twin)) = &predecessor.twin {
            let is_twin = matches!(recreation, Recreation::Same);
            self.twins.amend(*key, context.namespace_stamp(), |twins| {
                twins.created = created;
                if let Some(blame) = blame.filter(|_| is_twin && *was_a_twin) {
                    twins.count(recorder, deletion, deleted_name, blame);
                }
            });
            if is_twin {
                self.marks.insert(mark(context, Mark::Twin));
            }
            return if is_twin && *was_a_twin { Return::Repeat } else { Return::Progress };
        }
        let is_annotated = context.meta().is_some_and(|meta| meta.annotation(RECREATED_KEY).is_some());
        let observe = |name: &mut NameHistory| {
            if matches!(recreation, Recreation::Unrelated) {
                *name = NameHistory { returned_at: Some(context.now.steady), ..NameHistory::default() };
                return Return::Repeat;
            }
            (name.returned_at, name.created) = (Some(context.now.steady), created);
            if name.tombstone.as_mut().is_none_or(|tombstone| std::mem::replace(&mut tombstone.counted, true))
            {
                return Return::Retry;
            }
            let is_same = matches!(recreation, Recreation::Same);
            // An annotation must always advance the count, or the cycle without one might never come.
            name.recreations += u64::from(is_same || is_annotated);
            let is_churn = blame.is_some_and(|blame| name.count(recorder, deletion, recreation, blame));
            let mends = deletion.deleter_id != context.controller_id;
            if !is_churn && (mends || !is_same && created.is_some()) {
                Return::Progress
            } else {
                Return::Repeat
            }
        };
        self.names.amend(context.object_id, context.stamp, observe).unwrap_or(Return::Retry)
    }

    pub fn parts(&mut self) -> [Part<'_>; 3] {
        [(16, &mut self.names), (24, &mut self.contents), (2, &mut self.twins)]
    }
}

impl NameHistory {
    /// Says whether the recreation is part of a finding.
    fn count(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        deletion: &Deletion,
        recreation: Recreation,
        blame: Blame,
    ) -> bool {
        let context = recorder.context;
        let (now, thresholds) = (context.now.steady, &context.config.thresholds.findings);
        let recreate =
            Threshold::from(if context.kind.reruns() { thresholds.rerun } else { thresholds.recreate });
        let counters = self.counters.entry(counters_key(context, deletion));
        let (is_same, unproven) =
            (matches!(recreation, Recreation::Same), matches!(recreation, Recreation::Unproven));
        let (counter, threshold, fields) = match recreation {
            Recreation::Same => {
                counters.latest_same.hit(now, context.config.thresholds.breakers.recreate);
                (&mut counters.same, recreate, Vec::new())
            }
            Recreation::Different(fields) if blame == Blame::Creator => {
                // An identical recreation long ago is no part of a loop now.
                if !counters.same.is_raised() {
                    counters.same = Counter::default();
                }
                (
                    &mut counters.different,
                    Threshold { burst: thresholds.replacement, steady: Some(thresholds.steady) },
                    fields,
                )
            }
            // What the garbage collector deletes most likely comes back under a new owner. And with no contents
            // to go by, recreations that are far apart say nothing, so they get the shorter window of reruns.
            Recreation::Unproven if !writers::is_garbage_collector(&deletion.deleter) => (
                &mut counters.unproven,
                Rate { within: thresholds.rerun.within, ..recreate.burst }.into(),
                Vec::new(),
            ),
            _ => return false,
        };
        let Some(times) = counter.hit(now, threshold) else {
            if is_same && self.recreations == 1 && context.is_person(context.controller) {
                recorder.decision.warning = Some(messages::first_recreation(context));
            }
            return false;
        };
        let (delete, missing) = deletion.as_evidence(context, context.name);
        let stored_bytes = context.object.map_or(0, |object| object.json.text().len());
        let evidence = WriteEvidence { fields, stored_bytes, deletion: Some((delete, missing)), owner: None };
        recorder.record(counter, &times, evidence, |fields| {
            let (kind, cause) = if is_same || unproven {
                (FindingKind::Recreate, (blame == Blame::Deleter).then_some(Cause::Deletion))
            } else {
                (FindingKind::Hot, Some(Cause::Replacement))
            };
            blame.apply(
                Finding { cause, unproven, fields: fields.to_vec(), ..context.finding(kind) },
                deletion,
            )
        });
        if is_same {
            self.finding = counter.finding();
        }
        true
    }
}
