//! `cosmetic`: one controller's UPDATEs of one object that are stored but carry no news, with no real change between.

use smallvec::SmallVec;

use super::versions::Versions;
use crate::compare::Difference;
use crate::engine::context::WriteContext;
use crate::engine::decision::Outcome;
use crate::engine::findings::counter::Counter;
use crate::engine::findings::recorder::{MOST_FIELDS, Recorder, WriteEvidence};
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::engine::memory::recent_list::RecentList;
use crate::engine::writers;
use crate::policy::{Rate, Span};
use crate::report::{Cause, Finding, FindingKind};

#[derive(Default)]
pub struct CosmeticDetector {
    /// By object, subresource and controller.
    pub objects: Cache<CosmeticWrites>,
}

#[derive(Default)]
pub struct CosmeticWrites {
    uid: u64,
    versions: Versions,
    by_cause: RecentList<Counter, 4>,
    /// Digests of the first few paths that have moved, to leave out of the finding those that moved only once.
    paths: SmallVec<[u64; 2]>,
}

impl CacheValue for CosmeticWrites {
    fn heap_bytes(&self) -> usize {
        self.by_cause.heap_bytes(Counter::heap_bytes) + self.paths.len() * size_of::<u64>()
    }

    fn is_suspect(&self) -> bool {
        self.by_cause.values().any(|counter| counter.has_reached(2))
    }

    fn is_needed_for_findings(&self) -> bool {
        true
    }
}

/// The most harmful cause of a cosmetic UPDATE, and its paths. `None` if rules silence all that it changes.
pub fn describe(context: &WriteContext<'_>, difference: &Difference<'_>) -> Option<(Cause, Vec<String>)> {
    if difference.cosmetic().next().is_none() {
        return Some((Cause::ManagedFields, vec!["metadata.managedFields".to_owned()]));
    }
    [Cause::Order, Cause::Spelling, Cause::Timestamp].into_iter().find_map(|cause| {
        let paths = difference.cosmetic().filter(|(own, _)| *own == cause).map(|(_, change)| &change.path);
        let paths = paths.filter(|path| !context.is_silenced(FindingKind::Cosmetic, Some(path)));
        let mut fields: Vec<_> = paths.take(MOST_FIELDS).map(ToString::to_string).collect();
        fields.sort_unstable();
        (!fields.is_empty()).then_some((cause, fields))
    })
}

impl CosmeticDetector {
    pub fn observe(&mut self, recorder: &mut Recorder<'_, '_>, cause: Cause, fields: Vec<String>) {
        let context = recorder.context;
        // Kubernetes records when it last did something, such as run a CronJob.
        if cause == Cause::Timestamp && writers::is_kubernetes(context.controller) {
            return;
        }
        // Absorbing may end the loop short of the threshold, and must not happen unreported.
        let is_absorbed = recorder.decision.outcome == Outcome::Absorbed;
        self.objects.change(context.writes_id(), context.incarnation_stamp(), |writes| {
            if writes.uid != context.uid() {
                *writes = CosmeticWrites { uid: context.uid(), ..CosmeticWrites::default() };
            }
            if !is_absorbed && !writes.versions.is_new(context) {
                return;
            }
            let counter = writes.by_cause.entry(cause as u64);
            let digest = |field: &String| context.digester.fast(field);
            let Some(times) = counter
                .hit_if(context.now.steady, rate(context, cause, &fields), |reached| reached || is_absorbed)
            else {
                for path in fields.iter().map(digest) {
                    if writes.paths.len() < 2 * MOST_FIELDS && !writes.paths.contains(&path) {
                        writes.paths.push(path);
                    }
                }
                return;
            };
            let stored_bytes =
                context.object.filter(|_| !is_absorbed).map_or(0, |object| object.json.text().len());
            recorder.record(
                counter,
                &times,
                WriteEvidence { fields, stored_bytes, ..WriteEvidence::default() },
                |fields| {
                    let repeated: Vec<_> = fields
                        .iter()
                        .filter(|field| writes.paths.contains(&digest(field)))
                        .cloned()
                        .collect();
                    let fields = if repeated.is_empty() { fields.to_vec() } else { repeated };
                    Finding { cause: Some(cause), fields, ..context.finding(FindingKind::Cosmetic) }
                },
            );
        });
    }

    pub fn note_real_change(&mut self, context: &WriteContext<'_>) {
        self.objects.remove(context.writes_id());
    }
}

/// A time that moves slowly, such as that of a daily backup, is news. So it counts only at the steady rate.
/// The time of a transition that did not happen is wrong at any pace, and so is every other cause.
fn rate(context: &WriteContext<'_>, cause: Cause, fields: &[String]) -> Rate {
    let thresholds = &context.config.thresholds.findings;
    if cause != Cause::Timestamp || fields.iter().any(|field| field.ends_with(".lastTransitionTime")) {
        return Rate::ever(thresholds.cosmetic);
    }
    let period = thresholds.steady.within.0 / u32::from(thresholds.steady.count.get());
    Rate {
        count: thresholds.cosmetic,
        within: Span(period * u32::from(thresholds.cosmetic.get() - 1).max(1)),
    }
}
