//! The findings and each controller's totals: everything that a report is made from.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::counter::FindingId;
use super::stored::StoredFinding;
use crate::compare::Digester;
use crate::engine::context::Environment;
use crate::engine::memory::budget::{Evictable, Loss, Stamp};
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::engine::write::Now;
use crate::policy::Findings;
use crate::report::{Controller, Finding, FindingKind, Report, Severity, Totals};

#[derive(Default)]
pub struct FindingStore {
    findings: HashMap<FindingId, StoredFinding>,
    bytes: usize,
    /// The controllers that have findings.
    controllers: HashMap<u64, ControllerFindings>,
    revision: u64,
    /// Until when no finding ends or expires, and under which thresholds. Walking them all holds up reviews.
    unchanged_until: Option<(Duration, (Duration, Duration))>,
}

/// The totals of every controller, by its id. Those that have findings are evicted last.
#[derive(Default)]
pub struct ControllerTotals {
    pub totals: Totals,
    pub has_findings: bool,
}

impl CacheValue for ControllerTotals {
    fn is_suspect(&self) -> bool {
        self.has_findings
    }
}

struct ControllerFindings {
    name: Arc<str>,
    findings: HashSet<FindingId>,
    revision: u64,
}

fn id_of(finding: &Finding, digester: &Digester) -> FindingId {
    FindingId(NonZeroU64::MIN | digester.keyed(finding.key()))
}

impl FindingStore {
    /// Notes that the controller's report has changed, and says whether it has one.
    pub fn revise(&mut self, controller_id: u64) -> bool {
        let Some(controller) = self.controllers.get_mut(&controller_id) else {
            return false;
        };
        self.revision += 1;
        controller.revision = self.revision;
        true
    }

    pub fn get(&self, id: FindingId) -> Option<&Arc<Finding>> {
        self.findings.get(&id).map(|stored| &stored.finding)
    }

    pub fn of_kind(&self, kind: FindingKind) -> impl Iterator<Item = (FindingId, &Arc<Finding>)> {
        let all = self.findings.iter().map(|(id, stored)| (*id, &stored.finding));
        all.filter(move |(_, finding)| finding.kind == kind)
    }

    /// Stores a new finding, unless one with its key is there already. It counts as ended until it is touched.
    pub fn open(&mut self, mut draft: Finding, environment: &Environment<'_>) -> FindingId {
        let (id, now) = (id_of(&draft, environment.digester), environment.now);
        if !self.findings.contains_key(&id) {
            (draft.first_seen, draft.last_seen, draft.ended) = (now.wall, now.wall, true);
            self.insert(id, draft, environment.digester, now);
        }
        id
    }

    fn insert(&mut self, id: FindingId, finding: Finding, digester: &Digester, now: Now) {
        let controller_id = digester.keyed(finding.controller.as_str());
        let controller = self.controllers.entry(controller_id).or_insert_with(|| ControllerFindings {
            name: finding.controller.as_str().into(),
            findings: HashSet::default(),
            revision: 0,
        });
        controller.findings.insert(id);
        self.findings.insert(id, StoredFinding::new(finding, controller_id, now));
        self.change(id, |_| {});
    }

    pub fn change(&mut self, id: FindingId, change: impl FnOnce(&mut StoredFinding)) {
        let Some(stored) = self.findings.get_mut(&id) else {
            return;
        };
        change(stored);
        let bytes = stored.measure();
        self.bytes = self.bytes + bytes - std::mem::replace(&mut stored.bytes, bytes);
        let controller_id = stored.controller_id;
        self.revise(controller_id);
    }

    fn remove(&mut self, id: FindingId) {
        let Some(stored) = self.findings.remove(&id) else {
            return;
        };
        self.bytes -= stored.bytes;
        self.revise(stored.controller_id);
        if let Some(controller) = self.controllers.get_mut(&stored.controller_id) {
            controller.findings.remove(&id);
            if controller.findings.is_empty() {
                self.controllers.remove(&stored.controller_id);
            }
        }
    }

    /// Removes all findings of one controller.
    pub fn clear(&mut self, controller_id: u64) {
        for id in
            self.controllers.remove(&controller_id).into_iter().flat_map(|controller| controller.findings)
        {
            self.remove(id);
        }
    }

    /// Ends the findings that have gone silent, and drops those that have expired.
    pub fn age(&mut self, now: Duration, thresholds: &Findings) {
        let spans = (thresholds.end_after.0, thresholds.expire_after.0);
        if self.unchanged_until.is_some_and(|(until, under)| now <= until && under == spans) {
            return;
        }
        // A finding that is active from now on changes by itself no sooner than this.
        let mut until = now + spans.0.min(spans.1).min(Duration::from_mins(5));
        let (mut changed, mut expired) = (Vec::new(), Vec::new());
        for (&id, stored) in &mut self.findings {
            let (has_changed, next) = stored.age(now, thresholds);
            changed.extend(has_changed.then_some(stored.controller_id));
            if next < now {
                expired.push(id);
            } else {
                until = until.min(next);
            }
        }
        self.unchanged_until = Some((until, spans));
        for controller_id in changed {
            self.revise(controller_id);
        }
        for id in expired {
            self.remove(id);
        }
    }

    pub fn revisions(&self) -> Vec<(Arc<str>, u64)> {
        self.controllers.values().map(|controller| (controller.name.clone(), controller.revision)).collect()
    }

    pub fn ongoing(&self) -> BTreeMap<(FindingKind, Severity), usize> {
        let mut ongoing = BTreeMap::new();
        for finding in self.findings.values().map(|stored| &stored.finding).filter(|finding| !finding.ended) {
            *ongoing.entry((finding.kind, finding.severity)).or_default() += 1;
        }
        ongoing
    }

    /// The findings of one controller, or of all. With `now`, their rates are brought up to that time.
    pub fn snapshot(
        &self,
        totals: &Cache<ControllerTotals>,
        only: Option<u64>,
        now: Option<Now>,
    ) -> FindingsSnapshot {
        let controllers: Vec<_> = match only {
            Some(id) => self.controllers.get_key_value(&id).into_iter().collect(),
            None => self.controllers.iter().collect(),
        };
        let findings = controllers.iter().flat_map(|(_, controller)| &controller.findings).filter_map(|id| {
            let stored = self.findings.get(id)?;
            Some((stored.finding.clone(), now.map(|now| stored.rate_per_minute(now.wall))))
        });
        let with_totals = |&(&id, controller): &(&u64, &ControllerFindings)| Controller {
            name: controller.name.to_string(),
            totals: totals.get(id).map(|kept| kept.totals).unwrap_or_default(),
        };
        FindingsSnapshot {
            findings: findings.collect(),
            controllers: controllers.iter().map(with_totals).collect(),
        }
    }

    /// Starts again from a stored report. Revisions go on rising.
    pub fn restore(
        &mut self,
        totals: &mut Cache<ControllerTotals>,
        report: Report,
        environment: &Environment<'_>,
    ) {
        let Environment { digester, now, .. } = *environment;
        *self = Self { revision: self.revision, ..Self::default() };
        for finding in report.findings {
            let id = id_of(&finding, digester);
            self.remove(id);
            self.insert(id, finding, digester, now);
        }
        for controller in report.controllers {
            let stamp = Stamp { second: now.second(), ..Stamp::default() };
            totals.change(digester.keyed(controller.name.as_str()), stamp, |kept| {
                *kept = ControllerTotals { totals: controller.totals, has_findings: true };
            });
        }
    }
}

impl Evictable for FindingStore {
    fn bytes(&self) -> usize {
        self.bytes
    }

    /// The least severe go first, and of those the longest silent. One in 32 goes at once, as ranking them is slow.
    fn evict(&mut self, _now_second: u32) -> Option<Loss> {
        let mut ranked: Vec<_> =
            self.findings.iter().map(|(&id, stored)| ((stored.finding.severity, stored.last), id)).collect();
        let last_to_go = ranked.len().checked_sub(1)? / 32;
        ranked.select_nth_unstable_by_key(last_to_go, |(rank, _)| *rank);
        let least = ranked[..=last_to_go].iter().map(|((severity, _), _)| *severity).min()?;
        let mut loss = Loss::default();
        for &((_, last), id) in ranked[..=last_to_go].iter().filter(|((severity, _), _)| *severity == least) {
            self.remove(id);
            loss.findings += 1;
            loss.second = loss.second.max(last.as_secs().try_into().unwrap_or(u32::MAX));
        }
        Some(loss)
    }
}

/// What is taken from the store under the lock. Making a report of it takes too long to be done there.
pub struct FindingsSnapshot {
    controllers: Vec<Controller>,
    findings: Vec<(Arc<Finding>, Option<f64>)>,
}

impl FindingsSnapshot {
    pub fn into_report(mut self) -> Report {
        self.controllers.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        self.findings.sort_unstable_by(|(a, _), (b, _)| a.worst_first(b));
        let findings = self.findings.into_iter().map(|(finding, rate)| {
            let mut finding = Arc::unwrap_or_clone(finding);
            if let Some(rate) = rate.filter(|_| finding.active_since.is_some() && !finding.ended) {
                finding.set_rate(rate);
            }
            finding
        });
        Report { controllers: self.controllers, findings: findings.collect() }
    }
}
