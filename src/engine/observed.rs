//! What only a replay needs of the engine: writes that were seen in part, and forgetting finished objects.

use super::context::WriteContext;
use super::decision::Decision;
use super::interface::Engine;
use super::memory::budget::Stamp;
use super::pipeline::{self, Pipeline};
use super::write::{Now, RequestDetails, Target, Writer};
use crate::policy::Mode;
use crate::report::{Cause, Report, Verdict};

/// A write whose contents are not known, or that failed.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub writer: Writer<'a>,
    pub target: Target<'a>,
    pub details: RequestDetails<'a>,
    pub result: RequestResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestResult {
    Created,
    Updated,
    /// An UPDATE that is proven to have changed nothing.
    NoOp,
    Deleted,
    /// With one of the causes of `failing`.
    Failed(Cause),
}

impl Engine {
    pub fn observe_request(&self, request: &Request<'_>, now: Now) -> Option<Decision> {
        let config = self.config.load();
        let parts = (request.writer, request.target, request.details);
        let context = WriteContext::new(
            self.environment(&config, now, Mode::Audit),
            &self.namespaces.read(),
            parts,
            None,
        );
        let context = context.filter(|context| context.mode != Mode::Off)?;
        let (pipeline, is_judged) = (Pipeline(&self.state), !context.repeats_by_design());
        let verdict = match request.result {
            RequestResult::Created => return pipeline.create(context),
            RequestResult::Deleted => return self.delete(&context),
            RequestResult::NoOp => Verdict::NoOp,
            RequestResult::Updated | RequestResult::Failed(_) => Verdict::Unexamined,
        };
        Some(pipeline.record(&context, ("update", verdict), |recorder, writes| match request.result {
            _ if !is_judged => {}
            RequestResult::NoOp => pipeline::no_op(recorder, writes),
            RequestResult::Failed(cause) => writes.failing.failed(recorder, cause),
            _ => {
                writes.failing.note_success(&context);
                writes.failing.unseen_update(recorder);
                if context.subresource != "status" && !recorder.decision.churns {
                    writes.rejecter.note_progress(&context);
                }
            }
        }))
    }

    /// Forgets the objects that will never be written again, known by [`Target::key`] or
    /// [`incarnation_key`](super::incarnation_key), and those of deleted namespaces. Their findings stay.
    /// It walks all entries, and gives the number left.
    pub fn forget(&self, is_finished: impl Fn(u64) -> bool) -> usize {
        let namespaces = self.namespaces.read();
        let is_finished =
            |stamp: Stamp| is_finished(stamp.object) || stamp.epoch != namespaces.epoch(stamp.namespace);
        self.state.lock().parts().into_iter().map(|(_, part)| part.forget(&is_finished)).sum()
    }

    /// Like [`Self::report`], with no second copy of the findings.
    pub fn into_report(self, now: Now) -> Report {
        let snapshot = self.snapshot(now);
        drop(self);
        snapshot.into_report()
    }
}
