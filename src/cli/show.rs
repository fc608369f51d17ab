//! `top` and `report`: read the cluster's ChurnReports and show them.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use tokio::time::timeout;

use super::filter::Filter;
use super::output::{OutputArgs, terminal};
use crate::cluster::{self, ClusterArgs, RegisteredGuard, ReportListing};
use crate::render::{Origin, View};

/// Far longer than the Lease's period, so that clocks a little apart raise no alarm.
const STALE_AFTER: SignedDuration = SignedDuration::from_secs(30);
const NEXT_HEARTBEAT: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub struct TopArgs {
    #[command(flatten)]
    target: ClusterArgs,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    target: ClusterArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn top(args: TopArgs) -> Result<ExitCode> {
    show(&args.target, &args.filter, |view| view.top()).await
}

pub async fn report(args: ReportArgs) -> Result<ExitCode> {
    show(&args.target, &args.output.filter, |view| view.render(args.output.format)).await
}

async fn show(
    target: &ClusterArgs,
    filter: &Filter,
    render: impl Fn(View<'_>) -> Result<String>,
) -> Result<ExitCode> {
    let client = cluster::connect(target).await?;
    let filter = &super::scope::resolve(&client, filter).await?;
    let (listing, watching) = tokio::join!(ReportListing::cached(&client), is_watching(&client, filter));
    let listing = listing?;
    let mut notes = listing.gaps_since(Timestamp::MIN);
    let mut report = listing.into_report();
    notes.extend(filter.narrow(&mut report));
    let blind = match watching {
        Ok(remarks) => {
            notes.extend(remarks);
            None
        }
        // Reading the reports takes fewer rights than asking after the guard.
        Err(cluster::Error::Forbidden { action, .. }) => {
            notes.push(format!("Whether the guard is running is unknown: no permission to {action}."));
            None
        }
        Err(error) => Some(format!("Churn may be missing here: {error}. Run `churnguard doctor`.")),
    };
    let origin = Origin { source: "the cluster's ChurnReports".to_owned(), now: Timestamp::now(), notes };
    super::stdio::print(&render(View::new(&report, &origin).blind(blind.as_deref()).on(terminal()))?)?;
    Ok(ExitCode::SUCCESS)
}

/// A quick look: the reports of a guard that is gone must not read as all quiet.
async fn is_watching(client: &Client, filter: &Filter) -> Result<Vec<String>, cluster::Error> {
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
        Some(format!("the guard has been silent since {}", heartbeat.time.strftime("%F %T UTC")))
    } else {
        heartbeat.problem.clone()
    };
    match guard.coverage.problem.clone().or(problem) {
        Some(problem) => Err(cluster::Error::Blind(problem)),
        None => {
            super::scope::require_watched(client, &guard.coverage, &heartbeat.mode, filter.namespaces()).await
        }
    }
}
