//! Books one write's repeats in the store, and fills in what its decision tells people.

use std::time::Duration;

use crate::engine::cache::share;
use crate::engine::context::WriteContext;
use crate::engine::decision::{Decision, Notice, Outcome};
use crate::engine::findings::counter::{Counter, Repeats};
use crate::engine::findings::messages;
use crate::engine::findings::store::{FindingId, FindingStore};
use crate::engine::write::ObjectRef;
use crate::report::{Action, Finding, Verdict};

/// How often one object's finding is repeated in a warning, or in a notice.
pub const REMIND_EVERY: Duration = Duration::from_mins(1);

/// The object that a finding is about.
#[derive(Clone, Copy)]
pub struct About<'a> {
    pub id: u64,
    pub uid: u64,
    pub name: &'a str,
    pub object: &'a dyn Fn() -> ObjectRef,
}

pub struct Recorder<'c, 'a> {
    pub context: &'c WriteContext<'a>,
    pub store: &'c mut FindingStore,
    pub decision: Decision,
    /// The finding that this write is part of.
    finding: Option<FindingId>,
}

impl<'c, 'a> Recorder<'c, 'a> {
    pub fn new(context: &'c WriteContext<'a>, store: &'c mut FindingStore, verdict: Verdict) -> Self {
        Self { context, store, decision: Decision::plain(verdict), finding: None }
    }

    /// Adds what a counter has repeats to its finding, which `draft` describes the first time.
    pub fn record(&mut self, counter: &mut Counter, repeats: Repeats, draft: impl FnOnce() -> Finding) {
        let context = self.context;
        let about = About {
            id: context.object_id,
            uid: context.uid(),
            name: context.name,
            object: &|| context.object_ref(),
        };
        self.record_for(about, counter, repeats, draft);
    }

    /// Like [`Self::record`], for a finding about another object than the one written.
    pub fn record_for(
        &mut self,
        about: About<'_>,
        counter: &mut Counter,
        repeats: Repeats,
        draft: impl FnOnce() -> Finding,
    ) {
        let (context, Some(raised)) = (self.context, &mut counter.raised) else {
            return;
        };
        let (now, capacity) = (context.now, context.capacity(share::FINDINGS));
        let id = raised.finding.filter(|&id| self.store.get(id).is_some());
        let id = id.unwrap_or_else(|| self.store.open(draft(), context.digester, now, capacity));
        let is_news = self.store.get(id).is_some_and(|finding| finding.ended);
        self.store.add(id, repeats, (about.id, about.name), now, capacity);
        (raised.finding, self.finding, self.decision.churns) = (Some(id), Some(id), true);

        let Some(finding) = self.store.get(id) else {
            return;
        };
        let is_stale = |told: Duration| now.steady >= told + REMIND_EVERY;
        if raised.warned.is_none_or(is_stale) {
            raised.warned = Some(now.steady);
            self.decision.warning = Some(messages::warning(finding, about.name));
        }
        // An Event needs the parent's kind, which a write to its scale does not show.
        let is_due = context.subresource != "scale"
            && raised.noticed.is_none_or(|(told, uid)| is_stale(told) || uid != about.uid);
        if is_due {
            raised.noticed = Some((now.steady, about.uid));
        }
        if is_due || is_news {
            let message = messages::summary(finding, about.name);
            self.decision.notices.push(Notice {
                finding: finding.clone(),
                raised: is_news,
                object: (about.object)(),
                message,
            });
        }
    }

    /// Says which finding this write belongs to, without adding to its count.
    pub fn refer_to(&mut self, finding: Option<FindingId>) {
        self.finding = finding;
    }

    /// Changes the finding that this write is part of, if there is one.
    pub fn amend(&mut self, change: impl FnOnce(&mut Finding)) {
        if let Some(id) = self.finding {
            self.store.touch(id, self.context.now, change);
        }
    }

    pub fn close(mut self) -> Decision {
        let (verdict, action) = (self.decision.verdict, self.decision.outcome.action());
        self.store.count(self.context.controller_id, verdict, action, self.context.capacity(share::TOTALS));
        match self.decision.outcome {
            Outcome::Rejected(_) => {
                self.decision.warning = None;
                self.amend(|finding| finding.rejected = finding.rejected.saturating_add(1));
            }
            Outcome::Absorbed => {
                self.amend(|finding| finding.absorbed = finding.absorbed.saturating_add(1));
            }
            Outcome::Allowed | Outcome::Annotated => {}
        }
        let notes = &mut self.decision.audit_annotations;
        if self.decision.churns || verdict == Verdict::Unexamined {
            notes.push(("verdict", verdict.to_string()));
        }
        if action != Action::Allowed {
            notes.push(("action", action.to_string()));
        }
        if let Some(finding) = self.finding.and_then(|id| self.store.get(id)) {
            notes.push(("finding", finding.kind.to_string()));
            if !finding.fields.is_empty() {
                notes.push(("fields", messages::fields(finding)));
            }
        }
        self.decision
    }
}
