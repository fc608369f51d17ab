//! Puts each review to the engine, and allows it whenever anything goes wrong.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Instant,
};

use axum::{
    Router,
    extract::{Request, State},
    response::Response,
    routing::any,
};
use hyper::{Method, StatusCode};
use tokio::sync::mpsc;

use super::{
    answer::Answer,
    body::{self, Budget},
    connections,
    control::Control,
    fault::Fault,
    metrics::Metrics,
    response,
    review::Review,
};
use crate::{
    clock,
    compare::Stage,
    engine::{Decision, Engine, Notice, Operation, Write},
    policy::qualified,
    report::{self, Verdict},
};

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

impl Webhook {
    /// Serves `/validate` and `/mutate`, followed by `/TOKEN` if there is a token.
    ///
    /// The handlers take the raw request, since an extractor would refuse what must be allowed.
    pub fn router(self) -> Router {
        let mut router = Router::new();
        for (path, stage) in [("/validate", Stage::Validating), ("/mutate", Stage::Mutating)] {
            let handler = any(move |State(webhook): State<Arc<Self>>, request: Request| async move {
                let suffix = request.uri().path().strip_prefix(path);
                if suffix.is_some_and(|suffix| webhook.control.admits(suffix)) {
                    webhook.respond(stage, request).await
                } else {
                    webhook.not_found(request)
                }
            });
            router = router.route(path, handler.clone()).route(&format!("{path}/{{*token}}"), handler);
        }
        router
            .fallback(async |State(webhook): State<Arc<Self>>, request: Request| webhook.not_found(request))
            .with_state(Arc::new(self))
    }

    fn not_found(&self, request: Request) -> Response {
        self.metrics.refused.not_found.inc();
        response::not_found(request)
    }

    async fn respond(&self, stage: Stage, request: Request) -> Response {
        connections::note_served(&request);
        if request.method() != Method::POST {
            body::discard(request.into_body());
            return response::text(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview");
        }
        let started = Instant::now();
        let (body, fault) = self.budget.read(request.into_body()).await;
        let response = self.review(stage, body.bytes(), fault);
        self.metrics.time(stage, started.elapsed());
        response
    }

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
        if examined.is_err() && stage == Stage::Validating && !review.dry_run {
            self.note_unexamined(&review);
        }
        match examined {
            Ok(answer) => answer.to(&review.uid),
            Err(fault) if review.uid.is_empty() => {
                self.metrics.refused.unreadable.inc();
                response::text(fault.status(), fault)
            }
            Err(fault) => {
                if stage == Stage::Validating && !review.dry_run {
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
        if stage == Stage::Mutating {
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

    fn note_unexamined(&self, review: &Review) {
        let target = review.target();
        let resource =
            if target.resource.is_empty() { "".into() } else { qualified(target.group, target.resource) };
        self.control.losses.lock().add_unexamined(&resource, target.namespace, clock::now().wall);
    }

    fn count(&self, review: &Review, decision: &Decision) {
        let requests = &self.metrics.requests;
        requests.count(review.writer().controller(), review.target(), decision);
    }
}
