//! Books one write's repeats in the ledger, and fills in what its decision tells people.

use std::time::Duration;

use super::ledger::{FindingId, Ledger};
use super::memory::share;
use super::scene::Scene;
use super::tally::{Due, Tally};
use super::{Decision, Notice, ObjectRef, Outcome, messages};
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

pub struct Clerk<'c, 'a> {
    pub scene: &'c Scene<'a>,
    pub ledger: &'c mut Ledger,
    pub decision: Decision,
    /// The finding that this write is part of.
    finding: Option<FindingId>,
}

impl<'c, 'a> Clerk<'c, 'a> {
    pub fn new(scene: &'c Scene<'a>, ledger: &'c mut Ledger, verdict: Verdict) -> Self {
        Self { scene, ledger, decision: Decision::plain(verdict), finding: None }
    }

    /// Adds what a tally has due to its finding, which `draft` describes the first time.
    pub fn charge(&mut self, tally: &mut Tally, due: Due, draft: impl FnOnce() -> Finding) {
        let scene = self.scene;
        let about =
            About { id: scene.object_id, uid: scene.uid(), name: scene.name, object: &|| scene.object_ref() };
        self.charge_to(about, tally, due, draft);
    }

    /// Like [`Self::charge`], for a finding about another object than the one written.
    pub fn charge_to(
        &mut self,
        about: About<'_>,
        tally: &mut Tally,
        due: Due,
        draft: impl FnOnce() -> Finding,
    ) {
        let (scene, Some(raised)) = (self.scene, &mut tally.raised) else {
            return;
        };
        let (now, room) = (scene.now, scene.room(share::FINDINGS));
        let id = raised.finding.filter(|&id| self.ledger.get(id).is_some());
        let id = id.unwrap_or_else(|| self.ledger.open(draft(), scene.digester, now, room));
        let is_news = self.ledger.get(id).is_some_and(|finding| finding.ended);
        self.ledger.add(id, due, (about.id, about.name), now, room);
        (raised.finding, self.finding, self.decision.churns) = (Some(id), Some(id), true);

        let Some(finding) = self.ledger.get(id) else {
            return;
        };
        let is_stale = |told: Duration| now.steady >= told + REMIND_EVERY;
        if raised.warned.is_none_or(is_stale) {
            raised.warned = Some(now.steady);
            self.decision.warning = Some(messages::warning(finding, about.name));
        }
        // An Event needs the parent's kind, which a write to its scale does not show.
        let is_due = scene.subresource != "scale"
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
            self.ledger.touch(id, self.scene.now, change);
        }
    }

    pub fn close(mut self) -> Decision {
        let (verdict, action) = (self.decision.verdict, self.decision.outcome.action());
        self.ledger.count(self.scene.controller_id, verdict, action, self.scene.room(share::TOTALS));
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
        if let Some(finding) = self.finding.and_then(|id| self.ledger.get(id)) {
            notes.push(("finding", finding.kind.to_string()));
            if !finding.fields.is_empty() {
                notes.push(("fields", messages::fields(finding)));
            }
        }
        self.decision
    }
}
