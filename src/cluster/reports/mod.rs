//! Kubernetes is the database: one ChurnReport for each controller that has findings.

mod definition;
mod publisher;
mod resource;

use std::time::Duration;

use jiff::Timestamp;
use kube::{
    Api, Client,
    api::ListParams,
    core::{DeserializeGuard, ObjectList},
};
use tokio::time::sleep;

pub use definition::CRD_NAME;
pub(super) use definition::define;
pub(super) use publisher::Publisher;
pub use resource::ChurnReport;

use super::{Error, context::Context, error::attempt};
use crate::report::{Controller, Finding, Report};

const LIST: &str = "list the ChurnReports";
/// The guard has little memory, and a page is held whole.
const PAGE: u32 = 20;

/// All that the stored reports say, worst first. It needs no running guard.
pub async fn list_reports(client: &Client) -> Result<Report, Error> {
    Ok(Listing::fresh(client).await?.report)
}

/// Like [`list_reports`], from the API server's cache: several times as fast, and perhaps a moment behind.
pub async fn list_cached_reports(client: &Client) -> Result<Report, Error> {
    Ok(Listing::cached(client).await?.report)
}

/// The stored reports, and what they had no room for.
pub struct Listing {
    pub report: Report,
    /// For each report that was cut at its size limit: when any of its findings last happened, and a note that says so.
    cut: Vec<(Timestamp, String)>,
}

impl Listing {
    pub async fn fresh(client: &Client) -> Result<Self, Error> {
        Self::read(client, &ListParams::default()).await
    }

    pub async fn cached(client: &Client) -> Result<Self, Error> {
        Self::read(client, &ListParams::default().match_any()).await
    }

    async fn read(client: &Client, params: &ListParams) -> Result<Self, Error> {
        let api = Api::<ChurnReport>::all(client.clone());
        let listed = attempt(LIST, api.list(params)).await;
        Ok(Self::of(listed.map_err(Error::or_no_crd)?.items))
    }

    pub(super) fn of(stored: Vec<ChurnReport>) -> Self {
        let cut = stored.iter().filter(|one| one.is_genuine()).filter_map(|one| {
            let (summary, kept) = (one.summary.as_ref()?, one.findings.len());
            (kept < summary.findings).then(|| {
                let (controller, all) = (one.controller.escape_debug(), summary.findings);
                let note = format!("The report of {controller} is at its size limit, and holds only the worst {kept} of {all} findings.");
                (summary.last_seen, note)
            })
        });
        Self { cut: cut.collect(), report: combine(stored) }
    }

    /// A note for each report that may have left out a finding from this time or later.
    pub fn cut_since(&self, start: Timestamp) -> Vec<String> {
        let active = self.cut.iter().filter(|(last_seen, _)| *last_seen >= start);
        active.map(|(_, note)| note.clone()).collect()
    }
}

pub(super) fn combine(stored: Vec<ChurnReport>) -> Report {
    let mut report = Report::default();
    for one in stored.into_iter().filter(ChurnReport::is_genuine) {
        report.controllers.push(Controller { name: one.controller, totals: one.totals });
        report.findings.extend(one.findings);
    }
    report.findings.sort_unstable_by(Finding::worst_first);
    report
}

/// Installs the CRD, and returns the reports that are stored under it.
pub(super) async fn open(context: &Context) -> Result<Vec<ChurnReport>, Error> {
    define(context).await?;
    // A new definition takes a moment to be served.
    for _ in 0..20 {
        match read_all(&context.client).await {
            Err(Error::NoCrd | Error::Refused { code: 429, .. }) => {
                sleep(Duration::from_millis(100)).await;
            }
            outcome => return outcome,
        }
    }
    read_all(&context.client).await
}

/// Leaves out a report that cannot be read, such as one by a later release: that must not keep the guard from working.
async fn read_all(client: &Client) -> Result<Vec<ChurnReport>, Error> {
    let api = Api::<DeserializeGuard<ChurnReport>>::all(client.clone());
    let mut params = ListParams::default().limit(PAGE);
    let mut reports = Vec::new();
    loop {
        let page = attempt(LIST, api.list(&params)).await;
        let ObjectList { items, metadata, .. } = page.map_err(Error::or_no_crd)?;
        let readable = items.into_iter().filter_map(|item| item.0.ok());
        reports.extend(readable.filter(ChurnReport::is_genuine));
        match metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(reports),
        }
    }
}
