//! The findings and each controller's totals: everything that a report is made from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use hashlink::LinkedHashMap;

use crate::compare::Digester;
use crate::engine::cache::{Cache, CacheValue, Capacity};
use crate::engine::findings::counter::Repeats;
use crate::engine::findings::{advice, severity};
use crate::engine::write::Now;
use crate::policy::Findings;
use crate::report::{Action, Controller, Finding, FindingKind, Severity, Totals, Verdict};

/// A digest of a finding's key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FindingId(u64);

#[derive(Default)]
pub struct FindingStore {
    /// Least recently active first.
    entries: LinkedHashMap<FindingId, StoredFinding>,
    bytes: usize,
    /// Whether a finding has ever had to give way.
    pub overflowed: bool,
    /// The controllers that have findings.
    accounts: HashMap<u64, ControllerFindings>,
    /// The totals of the others, in case they get one.
    others: Cache<Totals>,
    revision: u64,
    /// Until when a sweep would find nothing, and under which thresholds. It holds up reviews.
    nothing_due: Option<(Duration, (Duration, Duration))>,
}

impl CacheValue for Totals {
    fn is_suspect(&self) -> bool {
        self.churn() > 0
    }
}

struct ControllerFindings {
    name: Arc<str>,
    totals: Totals,
    findings: HashSet<FindingId>,
    revision: u64,
}

struct StoredFinding {
    /// Shared, so that taking a report holds the lock for no copying.
    finding: Arc<Finding>,
    account: u64,
    bytes: usize,
    objects: HashSet<u64>,
    last: Duration,
    /// The start of the latest spell of churn, and the count since.
    spell: Option<(Duration, u64)>,
}

/// The names that a finding lists, and the objects that it tells apart.
const MOST_NAMED: usize = 5;
const MOST_TOLD_APART: usize = 10_000;

impl FindingStore {
    pub fn count(&mut self, controller: u64, verdict: Verdict, action: Action, capacity: Capacity) {
        match self.accounts.get_mut(&controller) {
            Some(account) => account.totals.count(verdict, action),
            None => self.others.change(controller, capacity, |totals| totals.count(verdict, action)),
        }
        self.revise(controller);
    }

    fn revise(&mut self, controller: u64) {
        if let Some(account) = self.accounts.get_mut(&controller) {
            self.revision += 1;
            account.revision = self.revision;
        }
    }

    pub fn get(&self, id: FindingId) -> Option<&Arc<Finding>> {
        self.entries.get(&id).map(|entry| &entry.finding)
    }

    pub fn of_kind(&self, kind: FindingKind) -> impl Iterator<Item = (FindingId, &Arc<Finding>)> {
        self.entries
            .iter()
            .map(|(id, entry)| (*id, &entry.finding))
            .filter(move |(_, finding)| finding.kind == kind)
    }

    /// Files a new finding, unless one with its key is there already.
    pub fn open(
        &mut self,
        mut draft: Finding,
        digester: &Digester,
        now: Now,
        capacity: Capacity,
    ) -> FindingId {
        let id = FindingId(digester.keyed(draft.key()));
        if !self.entries.contains_key(&id) {
            draft.severity = severity::of(&draft);
            draft.advice = advice::on(&draft);
            (draft.first_seen, draft.last_seen, draft.ended) = (now.wall, now.wall, true);
            self.insert(id, draft, digester, now, capacity);
        }
        id
    }

    fn insert(&mut self, id: FindingId, finding: Finding, digester: &Digester, now: Now, capacity: Capacity) {
        let texts = [&finding.controller, &finding.resource, &finding.namespace, &finding.advice]
            .into_iter()
            .chain(&finding.fields);
        let values = finding.values.iter().flat_map(|values| [&values.field, &values.value, &values.other]);
        // The constant covers the tables, the optional names and the first object.
        let bytes = size_of::<Finding>()
            + size_of::<StoredFinding>()
            + 400
            + texts.chain(values).map(|text| text.len() + 32).sum::<usize>();
        self.bytes += bytes;
        self.evict(capacity);

        let account = digester.keyed(finding.controller.as_str());
        let open_account = || ControllerFindings {
            name: finding.controller.as_str().into(),
            totals: self.others.remove(account).unwrap_or_default(),
            findings: HashSet::default(),
            revision: 0,
        };
        self.accounts.entry(account).or_insert_with(open_account).findings.insert(id);
        self.revise(account);
        let age = now.wall.duration_since(finding.last_seen).try_into().unwrap_or_default();
        let last = now.steady.saturating_sub(age);
        self.entries.insert(
            id,
            StoredFinding {
                finding: Arc::new(finding),
                account,
                bytes,
                objects: HashSet::default(),
                last,
                spell: None,
            },
        );
    }

    fn evict(&mut self, capacity: Capacity) {
        while let Some((&id, _)) = self.entries.front().filter(|_| self.bytes > capacity.bytes) {
            self.overflowed = true;
            self.remove(id);
        }
    }

    fn remove(&mut self, id: FindingId) {
        let Some(entry) = self.entries.remove(&id) else {
            return;
        };
        self.bytes -= entry.bytes;
        self.revise(entry.account);
        if let Some(account) = self.accounts.get_mut(&entry.account) {
            account.findings.remove(&id);
            if account.findings.is_empty() {
                self.accounts.remove(&entry.account);
            }
        }
    }

    /// Changes a finding, and marks it as active now.
    pub fn touch(&mut self, id: FindingId, now: Now, change: impl FnOnce(&mut Finding)) {
        let Some(entry) = self.entries.to_back(&id) else {
            return;
        };
        let finding = Arc::make_mut(&mut entry.finding);
        (entry.last, finding.last_seen, finding.ended) =
            (now.steady, now.wall.max(finding.first_seen), false);
        change(finding);
        let account = entry.account;
        self.revise(account);
    }

    /// Adds repeats on one object to a finding.
    pub fn add(
        &mut self,
        id: FindingId,
        repeats: Repeats,
        (object, name): (u64, &str),
        now: Now,
        capacity: Capacity,
    ) {
        let Some(entry) = self.entries.get_mut(&id) else {
            return;
        };
        let finding = Arc::make_mut(&mut entry.finding);
        let (start, before) = entry.spell.filter(|_| !finding.ended).unwrap_or((repeats.since, 0));
        let (start, total) = *entry.spell.insert((start.min(repeats.since), before + repeats.count));
        if total > 1 {
            let minutes = now.steady.saturating_sub(start).max(Duration::from_secs(1)).as_secs_f64() / 60.0;
            finding.rate_per_minute = ((total - 1) as f64 / minutes * 1000.0).round() / 1000.0;
        }
        finding.count = finding.count.saturating_add(repeats.count);
        let began = now.wall.checked_sub(now.steady.saturating_sub(repeats.since)).unwrap_or(now.wall);
        finding.first_seen = finding.first_seen.min(began);

        let mut grown = 0;
        if entry.objects.len() < MOST_TOLD_APART && entry.objects.insert(object) {
            grown = 2 * size_of::<u64>();
            if finding.objects.len() < MOST_NAMED && !finding.objects.iter().any(|listed| listed == name) {
                finding.objects.push(name.to_owned());
                grown += name.len() + 32;
            }
            // After a restart the objects are told apart anew, so the stored count is a floor.
            finding.object_count =
                finding.object_count.max(entry.objects.len().max(finding.objects.len()) as u64);
        }
        entry.bytes += grown;
        self.bytes += grown;
        self.touch(id, now, |_| {});
        self.evict(capacity);
    }

    /// Ends the findings that have gone silent, and drops those that ended long ago.
    pub fn sweep(&mut self, now: Now, thresholds: &Findings) {
        let spans = (thresholds.end_after.0, thresholds.expire_after.0);
        if self.nothing_due.is_some_and(|(until, under)| now.steady <= until && under == spans) {
            return;
        }
        let (end_after, expire_after) = spans;
        // No finding that is active from now on can fall repeats before this.
        let mut next = now.steady + end_after.min(expire_after);
        let (mut ended, mut expired) = (Vec::new(), Vec::new());
        for (&id, entry) in &mut self.entries {
            if !entry.finding.ended && entry.finding.kind != FindingKind::Dangling {
                // A slow loop has not ended until it has missed a few of its own turns.
                let turns = Duration::try_from_secs_f64(3.0 * 60.0 / entry.finding.rate_per_minute)
                    .unwrap_or_default();
                let ends = entry.last + end_after.max(turns.min(expire_after));
                if now.steady > ends {
                    Arc::make_mut(&mut entry.finding).ended = true;
                    ended.push(entry.account);
                } else {
                    next = next.min(ends);
                }
            }
            if entry.finding.ended && now.steady > entry.last + expire_after {
                expired.push(id);
            } else if entry.finding.ended {
                next = next.min(entry.last + expire_after);
            }
        }
        self.nothing_due = Some((next, spans));
        for account in ended {
            self.revise(account);
        }
        for id in expired {
            self.remove(id);
        }
    }

    pub fn revisions(&self) -> Vec<(Arc<str>, u64)> {
        self.accounts.values().map(|account| (account.name.clone(), account.revision)).collect()
    }

    pub fn ongoing(&self) -> BTreeMap<(FindingKind, Severity), usize> {
        let mut ongoing = BTreeMap::new();
        for finding in self.entries.values().map(|entry| &entry.finding).filter(|finding| !finding.ended) {
            *ongoing.entry((finding.kind, finding.severity)).or_default() += 1;
        }
        ongoing
    }

    /// The totals and findings of one controller, or of all.
    pub fn extract(&self, controller: Option<u64>) -> (Vec<Controller>, Vec<Arc<Finding>>) {
        let accounts: Vec<_> = match controller {
            Some(controller) => self.accounts.get(&controller).into_iter().collect(),
            None => self.accounts.values().collect(),
        };
        let controllers = accounts
            .iter()
            .map(|account| Controller { name: account.name.to_string(), totals: account.totals });
        let findings =
            accounts.iter().flat_map(|account| &account.findings).filter_map(|&id| self.get(id).cloned());
        (controllers.collect(), findings.collect())
    }

    /// Starts again from a stored report. Revisions go on rising.
    pub fn restore(
        &mut self,
        controllers: &[Controller],
        mut findings: Vec<Finding>,
        digester: &Digester,
        now: Now,
        capacity: Capacity,
    ) {
        *self = Self { revision: self.revision, ..Self::default() };
        // The worst go in last, and so are the last to be evicted.
        findings.sort_by(|a, b| b.worst_first(a));
        for finding in findings {
            let id = FindingId(digester.keyed(finding.key()));
            self.remove(id);
            self.insert(id, finding, digester, now, capacity);
        }
        for controller in controllers {
            if let Some(account) = self.accounts.get_mut(&digester.keyed(controller.name.as_str())) {
                account.totals = controller.totals;
            }
        }
    }
}
