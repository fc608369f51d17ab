//! UPDATEs whose contents an audit log lacks, and writes that failed.

use crate::compare::Kind;
use crate::engine::cache::{Cache, CacheValue, History, share};
use crate::engine::findings::counter::Counter;
use crate::engine::findings::recorder::Recorder;
use crate::policy::Rate;
use crate::report::{Cause, Finding, FindingKind};

/// By object, subresource, controller and cause.
#[derive(Default)]
pub struct FailingDetector(Cache<Counter>);

impl CacheValue for Counter {
    fn heap_bytes(&self) -> usize {
        Counter::heap_bytes(self)
    }

    fn is_suspect(&self) -> bool {
        self.has_reached(3)
    }
}

impl FailingDetector {
    pub fn history(&mut self) -> &mut dyn History {
        &mut self.0
    }

    pub fn updated(&mut self, recorder: &mut Recorder<'_, '_>) {
        let context = recorder.context;
        // Healthy controllers rewrite status, scale and endpoints hundreds of times a minute.
        if context.subresource.is_empty() && context.kind != Kind::Endpoints {
            self.count(recorder, FindingKind::Hot, Cause::Rewrite, context.config.thresholds.findings.hot);
        }
    }

    pub fn failed(&mut self, recorder: &mut Recorder<'_, '_>, cause: Cause) {
        self.count(
            recorder,
            FindingKind::Failing,
            cause,
            recorder.context.config.thresholds.findings.failing,
        );
    }

    fn count(&mut self, recorder: &mut Recorder<'_, '_>, kind: FindingKind, cause: Cause, rate: Rate) {
        let context = recorder.context;
        let key =
            context.digester.fast((context.object_id, context.subresource, context.controller_id, cause));
        self.0.change(key, context.capacity(share::FIELDS), |counter| {
            if let Some(repeats) = counter.hit(context.now.steady, rate) {
                recorder.record(counter, repeats, || Finding {
                    cause: Some(cause),
                    unproven: kind == FindingKind::Hot,
                    ..context.finding(kind)
                });
            }
        });
    }
}
