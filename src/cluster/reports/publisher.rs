//! Writes the ChurnReports as the engine's findings change, and keeps track of how far they have caught up.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    hash::{BuildHasher, RandomState},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ObjectMeta},
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};
use tokio::time::{Instant, sleep_until};

use super::{
    listing::ReportListing,
    resource::{ChurnReport, SEVERITY_LABEL},
};
use crate::{
    clock,
    cluster::{
        api::{Error, apply},
        task::{Signals, TaskContext, follow},
    },
    report::Totals,
};

/// One report is written at most this often.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);

/// What the cluster has of a report.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct ReportDigest {
    /// A digest.
    findings: u64,
    totals: Totals,
}

/// Tells our own last write of a report from what somebody else has done to it since.
#[derive(Clone)]
struct ReportVersion {
    uid: String,
    /// The API server raises it by one with each change outside `metadata`.
    generation: i64,
}

impl ReportVersion {
    fn of(metadata: &ObjectMeta) -> Self {
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
        }
    }
}

/// How one controller's report stands.
struct ReportSync {
    /// The engine's revision at the last scan. None once it has no findings for the controller.
    revision: Option<u64>,
    /// Whether the engine's report may differ from the stored one.
    dirty: bool,
    /// The stored report was complete at this time.
    complete_at: Timestamp,
    stored: Option<ReportDigest>,
    version: Option<ReportVersion>,
    /// When it was last looked at.
    tried: Option<Instant>,
    failure: Option<String>,
}

impl ReportSync {
    fn new(complete_at: Timestamp) -> Self {
        Self {
            revision: None,
            dirty: true,
            complete_at,
            stored: None,
            version: None,
            tried: None,
            failure: None,
        }
    }

    fn uid(&self) -> Option<&str> {
        Some(&self.version.as_ref()?.uid)
    }

    /// Has the report written or deleted whatever it holds, and vouches for no time until then.
    fn distrust(&mut self) {
        (self.stored, self.dirty, self.complete_at) =
            (Some(ReportDigest::default()), true, Timestamp::UNIX_EPOCH);
    }
}

pub struct Publisher<'a> {
    context: &'a TaskContext,
    api: Api<ChurnReport>,
    entries: HashMap<Arc<str>, ReportSync>,
    scanned: Timestamp,
    hasher: RandomState,
}

impl<'a> Publisher<'a> {
    pub fn new(context: &'a TaskContext, stored: &ReportListing) -> Self {
        let mut publisher = Self {
            context,
            api: Api::all(context.client.clone()),
            entries: HashMap::new(),
            scanned: clock::now().wall,
            hasher: RandomState::new(),
        };
        for report in &stored.reports {
            let entry = ReportSync {
                stored: Some(publisher.content(report)),
                version: Some(ReportVersion::of(&report.metadata)),
                ..ReportSync::new(publisher.scanned)
            };
            let controller = report.controller.as_str().into();
            publisher.entries.insert(controller, entry);
        }
        publisher
    }

    /// Takes the changed reports in turn, so that under any load each is written once before any is written twice.
    pub async fn run(&mut self, signals: &Signals) -> Infallible {
        let metadata = Api::<PartialObjectMeta<ChurnReport>>::all(self.context.client.clone());
        let mut events = pin!(follow(self.context, metadata, Config::default()));
        // The uids that existed before a listing began, and that it has not shown yet.
        let mut unlisted = HashSet::new();
        loop {
            if signals.reports_lost.notified().now_or_never().is_some() {
                self.entries.values_mut().for_each(ReportSync::distrust);
            }
            self.scan();
            let scanned = Instant::now();
            let is_due = |entry: &ReportSync| entry.tried.is_none_or(|at| at.elapsed() >= MIN_INTERVAL);
            for controller in self.queue(|entry| entry.dirty && is_due(entry)) {
                // A failure is noted in the entry, which stays in line.
                let _ = self.publish(&controller, false).await;
                if scanned.elapsed() >= POLL {
                    break;
                }
            }
            loop {
                let event = tokio::select! {
                    biased;
                    Some(event) = events.next() => event,
                    () = sleep_until(scanned + POLL) => break,
                };
                match event {
                    Event::Init => {
                        unlisted =
                            self.entries.values().filter_map(ReportSync::uid).map(String::from).collect();
                    }
                    Event::InitApply(report) | Event::Apply(report) => {
                        let version = ReportVersion::of(&report.metadata);
                        unlisted.remove(&version.uid);
                        self.undo_if_edited(version);
                    }
                    Event::InitDone => unlisted.drain().for_each(|uid| self.clear_deleted(&uid)),
                    Event::Delete(report) => self.clear_deleted(&report.uid().unwrap_or_default()),
                }
            }
        }
    }

    fn undo_if_edited(&mut self, seen: ReportVersion) {
        let is_older = |ours: &ReportVersion| ours.uid == seen.uid && ours.generation < seen.generation;
        let mut entries = self.entries.iter_mut();
        if let Some((controller, entry)) =
            entries.find(|(_, entry)| entry.version.as_ref().is_some_and(is_older))
        {
            note_edit(self.context, controller);
            entry.distrust();
            entry.version = Some(seen);
        }
    }

    /// A report that the guard deleted itself has no uid here any more.
    fn clear_deleted(&mut self, uid: &str) {
        if let Some((controller, entry)) = self.entries.iter_mut().find(|(_, entry)| entry.uid() == Some(uid))
        {
            tracing::info!(controller = &**controller, "a ChurnReport was deleted: clearing its findings");
            self.context.losses.lock().report_altered = Some(clock::now().wall);
            self.context.engine.clear(controller);
            *entry = ReportSync::new(self.scanned);
        }
    }

    /// Up to when the engine has all findings.
    fn decided_until(&self, now: Timestamp) -> Timestamp {
        let undecided = self.context.health.lock().undecided_since;
        undecided.map_or(now, |since| since.min(now))
    }

    /// Writes all that differs, with no pause, changed findings first.
    pub async fn flush(&mut self) -> Result<(), Error> {
        self.scan();
        let mut queue = self.queue(|entry| entry.dirty);
        queue.extend(self.queue(|entry| !entry.dirty));
        let mut outcome = Ok(());
        for controller in queue {
            outcome = outcome.and(self.publish(&controller, true).await);
        }
        outcome
    }

    /// The chosen controllers, longest waiting first.
    fn queue(&self, chosen: impl Fn(&ReportSync) -> bool) -> Vec<Arc<str>> {
        let mut entries = self.entries.iter().filter(|(_, entry)| chosen(entry)).collect::<Vec<_>>();
        // One that keeps failing goes to the back.
        entries.sort_by_key(|(_, entry)| (entry.failure.as_ref().and(entry.tried), entry.complete_at));
        entries.into_iter().map(|(name, _)| name.clone()).collect()
    }

    /// Marks the reports that have changed, and records up to when all of them are complete.
    fn scan(&mut self) {
        let now = clock::now();
        let decided = self.decided_until(now.wall);
        let mut revisions: HashMap<_, _> = self.context.engine.revisions(now).into_iter().collect();
        for controller in revisions.keys() {
            let entry = self.entries.entry(controller.clone());
            entry.or_insert_with(|| ReportSync::new(self.scanned));
        }
        self.entries.retain(|controller, entry| {
            let revision = revisions.remove(controller);
            entry.dirty |= std::mem::replace(&mut entry.revision, revision) != revision;
            if !entry.dirty {
                entry.complete_at = decided;
            }
            entry.dirty || revision.is_some()
        });
        self.scanned = decided;
        let dirty = || self.entries.values().filter(|entry| entry.dirty);
        let oldest = dirty().map(|entry| entry.complete_at).min();
        self.context.record(|health| {
            health.reported_until = Some(oldest.map_or(decided, |oldest| oldest.min(decided)));
            health.backlog = dirty().count().try_into().unwrap_or(u32::MAX);
            health.report_problem = dirty().find_map(|entry| entry.failure.clone());
        });
    }

    /// Writes or deletes one report, if it has changed.
    async fn publish(&mut self, controller: &str, is_final: bool) -> Result<(), Error> {
        let now = clock::now();
        let decided = self.decided_until(now.wall);
        let mut report = ChurnReport::of(self.context.engine.report_of(controller));
        let content = report.as_ref().map(|report| self.content(report));
        let Some(entry) = self.entries.get_mut(controller) else {
            return Ok(());
        };
        // A controller that has mended its ways goes on writing, and that alone must not keep the guard writing.
        let totals_matter = is_final || report.as_ref().is_some_and(ChurnReport::is_ongoing);
        let findings = |content: Option<ReportDigest>| content.map(|content| content.findings);
        let changed = findings(content) != findings(entry.stored) || totals_matter && content != entry.stored;
        entry.tried = Some(Instant::now());
        if changed {
            let name = ChurnReport::name_for(controller);
            // With the uid in it, an apply fails rather than bring back a report that somebody has just deleted.
            let uid = entry.uid().map(String::from);
            if let Some(report) = &mut report {
                report.metadata.uid.clone_from(&uid);
            }
            let request = async {
                match &report {
                    Some(report) => Ok(Some(ReportVersion::of(&apply(&self.api, &name, report).await?))),
                    None => (self.api.delete_opt(&name, &DeleteParams::default()).await).map(|_| None),
                }
            };
            let written = self.context.limiter.write("write a ChurnReport", request).await;
            if let Some(uid) = uid.filter(|_| written.as_ref().is_err_and(Error::is_conflict)) {
                self.clear_deleted(&uid);
                return Ok(());
            }
            let version = written.inspect_err(|error| entry.failure = Some(error.to_string()))?;
            // This write may have overtaken the watch's news of somebody else's.
            if let (Some(old), Some(new)) = (&entry.version, &version)
                && new.generation > old.generation + 1
            {
                note_edit(self.context, controller);
            }
            (entry.stored, entry.version) = (content, version);
        } else {
            // Hundreds of unchanged reports in a row must not hold up the Lease.
            tokio::task::yield_now().await;
        }
        (entry.dirty, entry.failure, entry.complete_at) = (false, None, decided);
        Ok(())
    }

    fn content(&self, report: &ChurnReport) -> ReportDigest {
        // The labels follow from the findings, but a report that an earlier release stored has none.
        let labelled = report.labels().contains_key(SEVERITY_LABEL);
        let findings = serde_json::to_vec(&(&report.findings, labelled)).unwrap_or_default();
        ReportDigest { findings: self.hasher.hash_one(findings), totals: report.totals }
    }
}

fn note_edit(context: &TaskContext, controller: &str) {
    tracing::warn!(controller, "somebody edited a ChurnReport: writing it again");
    context.losses.lock().report_altered = Some(clock::now().wall);
}
