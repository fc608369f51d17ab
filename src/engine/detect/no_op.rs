//! `no_op`: one controller's UPDATEs of one object that equal what is stored, with no real change between them.

use std::time::Duration;

use crate::engine::context::WriteContext;
use crate::engine::findings::counter::Counter;
use crate::engine::findings::messages;
use crate::engine::findings::recorder::{MOST_FIELDS, REMIND_SECONDS, Recorder, WriteEvidence};
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::policy::Rate;
use crate::report::{Finding, FindingKind};

#[derive(Default)]
pub struct NoOpDetector {
    /// By object, subresource and controller.
    pub objects: Cache<NoOps>,
}

/// A resync makes one of these for every object in the cluster, so it is kept small.
#[derive(Default)]
pub struct NoOps {
    counter: Counter,
    /// A digest of the uid, cut short.
    uid: u32,
    was_hinted: bool,
}

impl CacheValue for NoOps {
    fn heap_bytes(&self) -> usize {
        self.counter.heap_bytes()
    }

    fn is_suspect(&self) -> bool {
        self.counter.has_reached(2)
    }

    fn is_needed_for_findings(&self) -> bool {
        true
    }
}

impl NoOpDetector {
    pub fn observe(&mut self, recorder: &mut Recorder<'_, '_>) {
        let context = recorder.context;
        let (now, uid) = (context.now.steady, (context.uid() >> 32) as u32);
        self.objects.change(context.writes_id(), context.incarnation_stamp(), |no_ops| {
            if no_ops.uid != uid {
                *no_ops = NoOps { uid, ..NoOps::default() };
            }
            let is_soon = no_ops
                .counter
                .last()
                .is_some_and(|last| now < last + Duration::from_secs(REMIND_SECONDS.into()));
            if let Some(times) = no_ops.counter.hit(now, Rate::ever(context.config.thresholds.findings.no_op))
            {
                recorder.record(&mut no_ops.counter, &times, WriteEvidence::default(), |_| draft(context));
            } else if is_soon && !no_ops.was_hinted && context.is_person(context.controller) {
                no_ops.was_hinted = true;
                recorder.decision.warning = Some(messages::second_no_op(context));
            }
        });
    }

    pub fn note_real_change(&mut self, context: &WriteContext<'_>) {
        self.objects.remove(context.writes_id());
    }
}

fn draft(context: &WriteContext<'_>) -> Finding {
    let suspects = context
        .details
        .suspects
        .zip(context.object)
        .and_then(|(find, stored)| find(&stored.json, &context.values()));
    let fields = suspects.iter().flatten().take(MOST_FIELDS).map(|suspect| suspect.field.clone()).collect();
    Finding { fields, suspects, ..context.finding(FindingKind::NoOp) }
}
