//! Adds one write to the findings and totals, and fills in what its decision tells people.

use std::fmt::Display;

use super::counter::{Counter, FindingId};
use super::messages;
use super::store::{ControllerTotals, FindingStore};
use super::stored::push_recent;
use crate::compare::{Owner, starts_rollout};
use crate::engine::context::{WriteContext, clipped};
use crate::engine::decision::{Decision, Notice, Outcome};
use crate::engine::memory::cache::Cache;
use crate::engine::memory::recent_times::RecentTimes;
use crate::engine::write::ObjectRef;
use crate::policy::Subject;
use crate::report::{Action, Cause, Finding, FindingKind, RecentWrite, UnderEnforce, Verdict};

/// How often one object's finding is repeated in a warning, or in a notice.
pub const REMIND_SECONDS: u32 = 60;
/// The most field paths that a finding or a write lists.
pub const MOST_FIELDS: usize = 8;

/// What one write adds to the evidence of a finding.
#[derive(Default)]
pub struct WriteEvidence<'a> {
    /// The paths at which it differed.
    pub fields: Vec<String>,
    /// The size of the object, if the write is stored.
    pub stored_bytes: usize,
    /// For a recreation: the DELETE before it, and for how many seconds the object was missing.
    pub deletion: Option<(RecentWrite, f64)>,
    /// For a runaway: the owner, which the finding is about in place of the child.
    pub owner: Option<Owner<'a>>,
}

pub struct Recorder<'r, 'a> {
    pub context: &'r WriteContext<'a>,
    pub decision: Decision,
    store: &'r mut FindingStore,
    verb: &'static str,
    /// The finding that this write is part of.
    finding: Option<FindingId>,
    /// How many real changes have turned out to be churn: this one, and those that led up to its finding.
    churning_changes: u64,
}

impl<'r, 'a> Recorder<'r, 'a> {
    pub fn new(
        context: &'r WriteContext<'a>,
        store: &'r mut FindingStore,
        verb: &'static str,
        verdict: Verdict,
    ) -> Self {
        Self { context, decision: Decision::plain(verdict), store, verb, finding: None, churning_changes: 0 }
    }

    /// Adds the repeats that a counter has given to its finding. `draft` describes that finding if it is new.
    pub fn record(
        &mut self,
        counter: &mut Counter,
        times: &RecentTimes,
        evidence: WriteEvidence<'_>,
        draft: impl FnOnce(&[String]) -> Finding,
    ) {
        let (context, Some(raised)) = (self.context, counter.raised()) else {
            return;
        };
        let known =
            raised.finding.filter(|&id| self.store.get(id).is_some_and(|it| !is_silenced(context, it)));
        let Some(id) = known.or_else(|| {
            let draft = Some(draft(&evidence.fields)).filter(|draft| !is_silenced(context, draft))?;
            Some(self.store.open(draft, context))
        }) else {
            return;
        };
        let is_news = self.store.get(id).is_some_and(|finding| finding.ended);
        let owner = evidence.owner;
        // The DELETE before a recreation was counted as a real change.
        if evidence.deletion.as_ref().is_some_and(|(delete, _)| delete.writer == context.controller) {
            self.churning_changes += times.len() as u64;
        }
        let (object_id, uid, name) = owner
            .map_or((context.object_id, context.uid(), context.name), |owner| {
                (context.digester.fast(owner.uid), context.digester.fast(owner.uid), owner.name)
            });
        self.add(id, times, (object_id, name), evidence);
        let was_churn = std::mem::replace(&mut self.decision.churns, true);
        (raised.finding, self.finding) = (Some(id), Some(id));
        let Some(finding) = self.store.get(id) else {
            return;
        };
        if self.decision.verdict == Verdict::Changed {
            // The writes that led up to a fight were made by both sides.
            let sides = if finding.kind == FindingKind::Fight { 2 } else { 1 };
            self.churning_changes += (times.len() as u64).div_ceil(sides) - u64::from(was_churn);
        }

        let now = context.now.second();
        let is_stale = |told: u32| now.saturating_sub(told) >= REMIND_SECONDS;
        if raised.warned.is_none_or(is_stale) {
            raised.warned = Some(now);
            self.decision.warning = Some(messages::warning(finding, name));
        }
        // An Event needs the parent's kind, which a write to its scale does not show.
        let short_uid = (uid >> 32) as u32;
        let is_due = context.subresource != "scale"
            && (raised.noticed.is_none_or(is_stale) || raised.noticed_uid != short_uid);
        if is_due {
            (raised.noticed, raised.noticed_uid) = (Some(now), short_uid);
        }
        if is_due || is_news {
            self.decision.notices.push(Notice {
                finding: finding.clone(),
                raised: is_news,
                object: owner
                    .map_or_else(|| context.object_ref(), |owner| owner_ref(owner, context.namespace)),
                message: messages::summary(finding, name),
            });
        }
    }

    fn add(&mut self, id: FindingId, times: &RecentTimes, object: (u64, &str), evidence: WriteEvidence<'_>) {
        let (context, count) = (self.context, times.len() as u64);
        let is_stored = evidence.stored_bytes > 0;
        let rolls_out =
            is_stored && evidence.fields.iter().any(|field| starts_rollout(&context.resource, field));
        let write = RecentWrite {
            time: context.now.wall,
            verb: clipped(context.details.verb.unwrap_or(self.verb)).to_owned(),
            writer: context.controller.to_owned(),
            object: context.name.to_owned(),
            fields: evidence.fields,
            audit_id: context.details.audit_id.map(|id| clipped(id).to_owned()),
        };
        self.store.change(id, |stored| {
            let (count_before, was_ended) = (stored.finding.count, stored.finding.ended);
            stored.add(context, times, object);
            let finding = stored.touch(context.now);
            // The writes that led up to a finding are taken to have cost the same as the one that raised it.
            let cost = &mut finding.cost;
            cost.stored_bytes = cost.stored_bytes.saturating_add(count * evidence.stored_bytes as u64);
            if rolls_out && finding.cause != Some(Cause::Spelling) && evidence.deletion.is_none() {
                cost.rollouts = cost.rollouts.saturating_add(count);
            }
            if let Some((deletion, missing)) = evidence.deletion {
                cost.missing_seconds =
                    ((cost.missing_seconds + missing * count as f64) * 1000.0).round() / 1000.0;
                finding.missing_seconds = Some(finding.missing_seconds.unwrap_or_default().max(missing));
                push_recent(finding, deletion);
            }
            push_recent(finding, write);
            if was_ended || finding.under_enforce.is_none() {
                finding.under_enforce = Some(UnderEnforce::Allowed);
                messages::why_allowed(finding).clone_into(&mut finding.under_enforce_reason);
            }
            stored.conclude(context.now, count_before);
        });
    }

    /// Says which finding this write belongs to, without adding to its count.
    pub fn refer_to(&mut self, finding: Option<FindingId>) {
        self.finding = finding;
    }

    /// Says what `enforce` does to this write. Its finding keeps the strongest answer until it ends.
    pub fn preview(&mut self, answer: UnderEnforce, reason: &'static str) {
        let is_news = |finding: &Finding| {
            finding.under_enforce <= Some(answer) && finding.under_enforce_reason != reason
        };
        if self
            .finding
            .and_then(|id| self.store.get(id))
            .is_some_and(|finding| !finding.ended && is_news(finding))
        {
            self.amend(|finding| {
                (finding.under_enforce, finding.under_enforce_reason) = (Some(answer), reason.to_owned());
            });
        }
    }

    fn amend(&mut self, change: impl FnOnce(&mut Finding)) {
        if let Some(id) = self.finding {
            self.store.change(id, |stored| change(stored.touch(self.context.now)));
        }
    }

    pub fn finish(mut self, totals: &mut Cache<ControllerTotals>) -> Decision {
        let (context, verdict, action) =
            (self.context, self.decision.verdict, self.decision.outcome.action());
        totals.change(context.controller_id, context.lasting_stamp(), |kept| {
            kept.totals.count(verdict, action);
            kept.totals.churning_changes = kept.totals.churning_changes.saturating_add(self.churning_changes);
            kept.has_findings = self.store.revise(context.controller_id);
        });
        match self.decision.outcome {
            Outcome::Rejected(_) => {
                self.decision.warning = None;
                self.amend(|finding| finding.rejected = finding.rejected.saturating_add(1));
            }
            Outcome::Absorbed => self.amend(|finding| finding.absorbed = finding.absorbed.saturating_add(1)),
            Outcome::Allowed | Outcome::Annotated => {}
        }
        let notes = &mut self.decision.audit_annotations;
        if self.decision.churns || verdict == Verdict::Unexamined {
            notes.push(("verdict", verdict.to_string()));
        }
        if action != Action::Allowed {
            notes.push(("action", action.to_string()));
        }
        if let Some(finding) = self.finding.filter(|_| self.decision.churns).and_then(|id| self.store.get(id))
        {
            notes.push(("finding", finding.kind.to_string()));
            if !finding.fields.is_empty() {
                notes.push(("fields", messages::fields(finding)));
            }
        }
        self.decision
    }
}

/// Whether rules silence the finding's kind, or all its fields, for either of its writers.
fn is_silenced(context: &WriteContext<'_>, finding: &Finding) -> bool {
    [&finding.controller].into_iter().chain(&finding.opponent).any(|controller| {
        let subject = Subject { controller, ..context.subject() };
        let silences = |field: Option<&dyn Display>| context.config.silences(subject, finding.kind, field);
        silences(None)
            || !finding.fields.is_empty() && finding.fields.iter().all(|field| silences(Some(field)))
    })
}

fn owner_ref(owner: Owner<'_>, namespace: &str) -> ObjectRef {
    ObjectRef {
        api_version: owner.api_version.to_owned(),
        kind: owner.kind.to_owned(),
        namespace: namespace.to_owned(),
        name: owner.name.to_owned(),
        uid: owner.uid.to_owned(),
    }
}
