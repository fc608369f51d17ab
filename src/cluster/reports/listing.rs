//! Lists the stored ChurnReports, for a reader and for a replica that takes over.

use jiff::Timestamp;
use kube::{
    Api, Client,
    api::ListParams,
    core::{DeserializeGuard, ObjectList},
};

use super::resource::ChurnReport;
use crate::{
    cluster::api::{Error, attempt},
    report::{Controller, Finding, Report},
};

/// The guard has little memory, and a page is held whole.
const SMALL_PAGE: u32 = 20;

/// The stored reports. Reading them needs no running guard.
#[derive(Default)]
pub struct ReportListing {
    pub(super) reports: Vec<ChurnReport>,
    /// The names of those that this release cannot read, such as one by a later release.
    unreadable: Vec<String>,
}

impl ReportListing {
    pub async fn fresh(client: &Client) -> Result<Self, Error> {
        Self::read(client, ListParams::default()).await
    }

    /// From the API server's cache: several times as fast, and perhaps a moment behind.
    pub async fn cached(client: &Client) -> Result<Self, Error> {
        Self::read(client, ListParams::default().match_any()).await
    }

    pub(super) async fn in_small_pages(client: &Client) -> Result<Self, Error> {
        Self::read(client, ListParams::default().limit(SMALL_PAGE)).await
    }

    async fn read(client: &Client, mut params: ListParams) -> Result<Self, Error> {
        let api = Api::<DeserializeGuard<ChurnReport>>::all(client.clone());
        let mut listing = Self::default();
        loop {
            let page = attempt("list the ChurnReports", api.list(&params)).await;
            let ObjectList { items, metadata, .. } = page.map_err(Error::or_no_crd)?;
            for item in items {
                match item.0 {
                    Ok(report) => listing.reports.extend(report.has_expected_name().then_some(report)),
                    Err(invalid) => listing.unreadable.extend(invalid.metadata.name),
                }
            }
            match metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(listing),
            }
        }
    }

    /// A sentence for each report that may hide a finding from `start` or later.
    pub fn gaps_since(&self, start: Timestamp) -> Vec<String> {
        let truncated = self.reports.iter().filter_map(|one| {
            let (summary, kept) = (one.summary.as_ref()?, one.findings.len());
            (kept < summary.findings && summary.last_seen >= start).then(|| {
                let (controller, all) = (&one.controller, summary.findings);
                format!("The report of {controller} is at its size limit, and holds only the worst {kept} of {all} findings.")
            })
        });
        let unreadable = self.unreadable.iter().map(|name| {
            format!("The ChurnReport {name} is left out: this version of churnguard cannot read it.")
        });
        truncated.chain(unreadable).collect()
    }

    /// All that the reports say, worst first.
    pub fn into_report(self) -> Report {
        let mut report = Report::default();
        for one in self.reports {
            report.controllers.push(Controller { name: one.controller, totals: one.totals });
            report.findings.extend(one.findings);
        }
        report.findings.sort_unstable_by(Finding::worst_first);
        report
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_keeps_the_worst_findings_that_fit() {
        let finding = |count| Finding { count, fields: vec!["<".repeat(1_000)], ..Finding::default() };
        let report = ChurnReport::of(Report {
            controllers: vec![Controller::default()],
            findings: (1..=5_000).rev().map(finding).collect(),
        })
        .unwrap();
        let stored = serde_json::to_string(&report).unwrap().replace('<', r"\u003c");
        assert!((500 * 1024..513 * 1024).contains(&stored.len()));
        assert_eq!(report.findings[0].count, 5_000);
        let listing = ReportListing { reports: vec![report], ..ReportListing::default() };
        assert!(listing.gaps_since(Timestamp::MIN)[0].contains("of 5000 findings"));
        assert!(listing.gaps_since(Timestamp::MAX).is_empty());
    }
}
