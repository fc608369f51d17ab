//! Puts each review to the engine, and allows it whenever anything goes wrong.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Instant,
};

use hyper::{Method, Request, StatusCode, body::Incoming};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    Control, Fault, Metrics,
    answer::Answer,
    body::{self, Budget},
    port::{self, Response, Site},
    review::Review,
};
use crate::{
    clock,
    engine::{Decision, Engine, Notice, Operation, Write},
    report::{self, Verdict},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Mutate,
    Validate,
}

/// What the webhook port serves.
pub struct Webhook {
    pub engine: Arc<Engine>,
    pub metrics: Arc<Metrics>,
    pub control: Arc<Control>,
    /// Never waited for: a notice that does not fit is dropped, and counted.
    pub notices: mpsc::Sender<Notice>,
    /// This process's name in the answer to a probe.
    pub replica: String,
    pub budget: Budget,
}

impl Site for Webhook {
    type Route = Stage;

    fn route(&self, path: &str) -> Option<Stage> {
        let stages = [("/validate", Stage::Validate), ("/mutate", Stage::Mutate)];
        let stage = stages
            .into_iter()
            .find_map(|(prefix, stage)| (self.control.admits(path.strip_prefix(prefix)?)).then_some(stage));
        if stage.is_none() {
            self.metrics.refused.not_found.inc();
        }
        stage
    }

    async fn respond(&self, stage: Stage, request: Request<Incoming>) -> Response {
        if request.method() != Method::POST {
            body::discard(request.into_body());
            return port::text(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview");
        }
        let started = Instant::now();
        let (body, fault) = self.budget.read(request.into_body()).await;
        let response = self.review(stage, body.bytes(), fault);
        self.metrics.time(stage, started.elapsed());
        response
    }

    fn session(&self) -> Option<CancellationToken> {
        self.control.session()
    }
}

impl Webhook {
    /// Answers one review, given its body and whatever went wrong in receiving that.
    pub fn review(&self, stage: Stage, body: &[u8], fault: Option<Fault>) -> Response {
        let (review, unreadable) = Review::parse(body);
        let examined = fault.or(unreadable).map_or_else(
            || {
                catch_unwind(AssertUnwindSafe(|| self.examine(stage, &review)))
                    .unwrap_or(Err(Fault::Internal))
            },
            Err,
        );
        match examined {
            Ok(answer) => answer.to(&review.uid),
            Err(fault) if review.uid.is_empty() => {
                self.metrics.refused.unreadable.inc();
                port::text(fault.status(), fault)
            }
            Err(fault) => {
                if stage == Stage::Validate && !review.dry_run {
                    if review.is_delete() {
                        self.engine.missed_delete(clock::now());
                    }
                    self.metrics.count_fault(fault);
                    self.count(&review, &Decision::plain(Verdict::Unexamined));
                }
                Answer::unexamined(fault).to(&review.uid)
            }
        }
    }

    fn examine(&self, stage: Stage, review: &Review) -> Result<Answer, Fault> {
        let Some(write) = review.write()? else {
            return Ok(Answer::default());
        };
        if (write.target.group, write.target.resource) == (report::GROUP, report::RESOURCE) {
            return Ok(self.own_write(&write));
        }
        if stage == Stage::Mutate {
            let patch = self.engine.mutate(&write, clock::now());
            return Ok(patch.map(Answer::from).unwrap_or_default());
        }
        let Some(mut decision) = self.engine.decide(&write, clock::now()) else {
            return Ok(Answer::default());
        };
        if decision.verdict == Verdict::Unexamined {
            return Err(Fault::Unfit);
        }
        self.count(review, &decision);
        for notice in decision.notices.drain(..) {
            self.metrics.pass_on(notice, &self.notices);
        }
        Ok(decision.into())
    }

    /// A dry-run CREATE of a report is the probe. The guard does not judge its real reports.
    fn own_write(&self, write: &Write) -> Answer {
        if !(write.dry_run && matches!(write.operation, Operation::Create { .. })) {
            return Answer::default();
        }
        self.control.note_probe();
        Answer::warning(format!(
            "churnguard probe: version={} mode={} replica={}",
            env!("CARGO_PKG_VERSION"),
            self.engine.config().mode,
            self.replica
        ))
    }

    fn count(&self, review: &Review, decision: &Decision) {
        let requests = &self.metrics.requests;
        requests.count(review.writer().controller(), review.target(), decision);
    }
}
