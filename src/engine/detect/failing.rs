//! `failing`: writes that keep getting the same error. Also UPDATEs whose contents were not seen, which can only
//! be counted. Admission shows neither.

use crate::compare::Kind;
use crate::engine::context::WriteContext;
use crate::engine::findings::counter::{Counter, Threshold};
use crate::engine::findings::recorder::{Recorder, WriteEvidence};
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::engine::writers;
use crate::report::{Cause, Finding, FindingKind};

#[derive(Default)]
pub struct FailingDetector {
    /// By object, subresource, controller and cause.
    pub counters: Cache<Counter>,
}

impl CacheValue for Counter {
    fn heap_bytes(&self) -> usize {
        Counter::heap_bytes(self)
    }

    fn is_suspect(&self) -> bool {
        self.has_reached(3)
    }

    fn is_needed_for_findings(&self) -> bool {
        true
    }
}

fn key(context: &WriteContext<'_>, cause: Cause) -> u64 {
    context.digester.fast((context.writes_id(), cause))
}

impl FailingDetector {
    pub fn unseen_update(&mut self, recorder: &mut Recorder<'_, '_>) {
        let context = recorder.context;
        // Healthy controllers rewrite status, scale and endpoints hundreds of times a minute.
        if context.subresource.is_empty()
            && context.kind != Kind::Endpoints
            && !writers::is_kubernetes(context.controller)
        {
            self.count(
                recorder,
                FindingKind::Hot,
                Cause::Rewrite,
                context.config.thresholds.findings.hot.into(),
            );
        }
    }

    pub fn failed(&mut self, recorder: &mut Recorder<'_, '_>, cause: Cause) {
        let context = recorder.context;
        let thresholds = &context.config.thresholds.findings;
        // Until a controller notices that a namespace is going, it is refused there.
        if !context.namespace_is_terminating {
            let threshold = Threshold { burst: thresholds.failing, steady: Some(thresholds.steady) };
            self.count(recorder, FindingKind::Failing, cause, threshold);
        }
    }

    /// A controller that works from a cache loses a race now and then. Only conflicts in a row are a storm.
    pub fn note_success(&mut self, context: &WriteContext<'_>) {
        let key = key(context, Cause::Conflict);
        if self.counters.get(key).is_some_and(|counter| !counter.is_raised()) {
            self.counters.remove(key);
        }
    }

    fn count(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        kind: FindingKind,
        cause: Cause,
        threshold: Threshold,
    ) {
        let context = recorder.context;
        self.counters.change(key(context, cause), context.stamp, |counter| {
            if let Some(times) = counter.hit(context.now.steady, threshold) {
                recorder.record(counter, &times, WriteEvidence::default(), |_| Finding {
                    cause: Some(cause),
                    unproven: kind == FindingKind::Hot,
                    ..context.finding(kind)
                });
            }
        });
    }
}
