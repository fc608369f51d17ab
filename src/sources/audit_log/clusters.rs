//! Keeps the clusters of one export apart: numbers them while reading, and joins their reports at the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::error::ScanError;
use super::logged_write::ClusterId;
use crate::report::{Controller, Finding, Report, Totals};

/// Each has an engine of its own.
const MAX_CLUSTERS: u16 = 1000;

/// By [`ClusterId`]. Events that name no cluster count as one cluster.
#[derive(Default)]
pub struct ClusterNames(Mutex<Vec<Option<Arc<str>>>>);

impl ClusterNames {
    pub fn id(&self, name: Option<&str>) -> Result<ClusterId, ScanError> {
        let mut names = self.0.lock();
        let index = names.iter().position(|known| known.as_deref() == name).unwrap_or_else(|| {
            names.push(name.map(Arc::from));
            names.len() - 1
        });
        let id = u16::try_from(index).ok().filter(|id| *id < MAX_CLUSTERS);
        id.map(ClusterId).ok_or(ScanError::TooManyClusters(MAX_CLUSTERS.into()))
    }

    pub fn into_names(self) -> Vec<Option<Arc<str>>> {
        self.0.into_inner()
    }
}

/// One report from that of each cluster. Where there are several, each finding names its own.
pub fn joined_report(names: &[Option<Arc<str>>], mut reports: impl Iterator<Item = Report>) -> Report {
    if names.len() <= 1 {
        return reports.next().unwrap_or_default();
    }
    let (mut totals, mut findings) = (BTreeMap::<String, Totals>::new(), Vec::new());
    for (name, report) in names.iter().zip(reports) {
        for controller in report.controllers {
            let sum = totals.entry(controller.name).or_default();
            *sum = sum.zip(controller.totals, u64::saturating_add);
        }
        findings.extend(report.findings.into_iter().map(|mut finding| {
            finding.cluster = name.as_deref().map(String::from);
            finding
        }));
    }
    findings.sort_unstable_by(Finding::worst_first);
    let controllers = totals.into_iter().map(|(name, totals)| Controller { name, totals });
    Report { controllers: controllers.collect(), findings }
}
