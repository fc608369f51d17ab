//! Reads the cluster's ChurnReports, and learns from the guard's Lease how far they can be trusted.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::Client;
use tokio::time::timeout;

use crate::cli::filter::Filter;
use crate::cli::gate::{Evidence, Judgement};
use crate::cli::scope;
use crate::cli::watch::pointer::pointing_to_watch;
use crate::cluster::{self, ChurnReport, Heartbeat, RegisteredGuard, ReportListing};
use crate::render::{counted, time};
use crate::report::{FindingKind, Losses, Report, Seen};
use crate::sources::audit_log::Moment;

/// Far longer than the Lease's period, so that clocks a little apart raise no alarm.
const STALE_AFTER: SignedDuration = SignedDuration::from_secs(30);
const NEXT_HEARTBEAT: Duration = Duration::from_secs(3);

/// What the user asked to see.
pub struct Query {
    pub client: Client,
    pub filter: Filter,
    /// Controllers, or the names of their ChurnReports.
    pub names: Vec<String>,
    pub since: Option<Moment>,
}

impl Query {
    pub async fn read(&self) -> Result<Judgement, cluster::Error> {
        let (listing, watching) =
            tokio::join!(ReportListing::cached(&self.client), is_watching(&self.client, &self.filter));
        let (listing, mut now) = (listing?, Timestamp::now());
        let since = self.since.map(|moment| moment.in_log_ending(now));
        let gaps = listing.gaps_since(since.unwrap_or(Timestamp::MIN));
        let mut evidence = Evidence { gaps, report: listing.into_report(), ..Evidence::default() };
        let filter =
            self.filter.with_controllers(self.names.iter().map(|name| controller(name, &evidence.report)));
        match watching {
            Ok((heartbeat, notes, mut seen)) => {
                seen.add_findings(&evidence.report.findings);
                evidence.seen = Some(seen);
                (evidence.notes, evidence.losses) = (notes, heartbeat.standing_losses());
                if let Some(start) = since {
                    vouch(&mut evidence, &heartbeat, start);
                }
                // Against the present, every loop in reports that lag would seem to have stopped.
                if let Some(until) =
                    heartbeat.reported_until.filter(|until| now.duration_since(*until) > STALE_AFTER)
                {
                    evidence.notes.push(format!("The reports lag, and are shown as of {}.", time(until)));
                    now = until;
                }
            }
            // Reading the reports takes fewer rights than asking after the guard.
            Err(cluster::Error::Forbidden { action, .. }) => {
                evidence
                    .notes
                    .push(format!("Whether the guard is running is unknown: no permission to {action}."));
            }
            Err(error) => {
                evidence.failure = Some(format!(
                    "Churn may be missing here: {}. Run `churnguard doctor`.",
                    pointing_to_watch(error.into())
                ));
            }
        }
        evidence
            .report
            .findings
            .iter_mut()
            .for_each(|finding| finding.refresh_rates(now.max(finding.last_seen)));
        if let Some(start) = since {
            leave_out_before(&mut evidence, &filter, start);
        }
        let mut judgement = evidence.judge(&filter, "the cluster's ChurnReports".to_owned(), now);
        judgement.origin.since = since;
        Ok(judgement)
    }
}

/// The controller whose ChurnReport has this name, or else the name itself.
fn controller(name: &str, report: &Report) -> String {
    let bare = name
        .split_once('/')
        .filter(|(kind, _)| kind.starts_with("churnreport"))
        .map_or(name, |(_, bare)| bare);
    let mut users = report.controllers.iter().map(|controller| controller.name.as_str());
    users.find(|user| ChurnReport::name_for(user) == bare).unwrap_or(name).to_owned()
}

/// Says how much of the time from `start` on the guard cannot answer for.
fn vouch(evidence: &mut Evidence, heartbeat: &Heartbeat, start: Timestamp) {
    // Whoever deletes a report after a fix means to start afresh.
    evidence.losses = Losses { report_altered: None, ..heartbeat.losses.clone().since(start) };
    if heartbeat.reported_until.is_none_or(|until| until < start) {
        evidence.gaps.push(
            "The reports do not reach into that period yet. Ask again, or give a longer --since.".to_owned(),
        );
    } else if let Some(called) = heartbeat.called_since.filter(|called| *called > start) {
        evidence.notes.push(format!("The guard has watched without a gap only since {}.", time(called)));
    }
}

fn leave_out_before(evidence: &mut Evidence, filter: &Filter, start: Timestamp) {
    // A registration that still dangles is a state, and needs no write to go on.
    let over = evidence
        .report
        .findings
        .extract_if(.., |f| f.last_seen < start && (f.ended || f.kind != FindingKind::Dangling));
    let over: Vec<_> =
        over.filter(|finding| filter.matches(finding)).map(|finding| finding.last_seen).collect();
    if let Some(last) = over.iter().max() {
        let findings = counted(over.len() as u64, "earlier finding");
        evidence.notes.push(format!("--since left out {findings}, last seen at {}.", time(*last)));
    }
}

/// A quick look: the reports of a guard that is gone must not read as all quiet.
async fn is_watching(
    client: &Client,
    filter: &Filter,
) -> Result<(Heartbeat, Vec<String>, Seen), cluster::Error> {
    let guard = RegisteredGuard::find(client).await?;
    let mut heartbeat = guard.heartbeat().await?;
    // A guard that has just become ready says so only in its next heartbeat.
    if heartbeat.problem.is_some()
        && let Ok(next) = timeout(NEXT_HEARTBEAT, guard.next_heartbeat()).await
    {
        heartbeat = next?;
    }
    let age = Timestamp::now().duration_since(heartbeat.time);
    let problem = if heartbeat.holder.is_none() {
        Some("no replica of the guard is active".to_owned())
    } else if age > STALE_AFTER {
        Some(format!("the guard has been silent since {}", time(heartbeat.time)))
    } else {
        heartbeat.problem.clone()
    };
    if let Some(problem) = guard.coverage.problem.clone().or(problem) {
        return Err(cluster::Error::Blind(problem));
    }
    let notes = scope::require_watched(client, &guard.coverage, &heartbeat.mode, filter.namespaces()).await?;
    Ok((heartbeat, notes, scope::seen(client, &guard, filter).await?))
}
