//! The ChurnReport: its fields, its name, and the bound on its size.

use std::{borrow::Cow, mem::take};

use jiff::Timestamp;
use k8s_openapi::ClusterResourceScope;
use kube::{
    Resource,
    api::{ObjectMeta, TypeMeta},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::names::object_name,
    report::{Finding, FindingKind, Report, Severity, Totals, named_enum::named_enum},
};

/// For the findings of one report. etcd takes 1.5 MiB, and the API server's encoder may write `<` in six bytes.
const MAX_FINDINGS_BYTES: usize = 512 * 1024;
/// They repeat the summary, since kubectl selects by label.
pub const SEVERITY_LABEL: &str = "churnguard.dev/severity";
const STATE_LABEL: &str = "churnguard.dev/state";

/// The churn of one controller, as found by churnguard. `churnguard report` shows all of them together.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChurnReport {
    #[serde(default, skip_deserializing)]
    #[schemars(skip)]
    api_version: String,
    #[serde(default, skip_deserializing)]
    #[schemars(skip)]
    kind: String,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The authenticated user name of the writer. All nodes count as `system:node`.
    #[serde(default)]
    pub controller: String,
    /// The report in brief.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// The controller's reviews, by verdict and by action.
    #[serde(default)]
    pub totals: Totals,
    /// Its findings, worst first, as many as fit in 512 KiB.
    #[serde(default)]
    pub findings: Vec<Finding>,
}

/// What `kubectl get churnreports` shows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Whether any finding is still going on.
    pub state: ReportState,
    /// The severity of the worst finding.
    pub severity: Severity,
    /// The kind of the worst finding.
    pub kind: FindingKind,
    /// The resource of the worst finding.
    pub resource: String,
    /// How many findings there are, those left out for size included.
    pub findings: usize,
    /// How many times they happened in all.
    pub count: u64,
    /// The rate of those that are still going on, rounded up.
    pub rate_per_minute: u64,
    /// When any of them last happened.
    pub last_seen: Timestamp,
}

named_enum! {
    /// Whether any finding of a report is still going on.
    ReportState {
        Ongoing = "ongoing",
        Ended = "ended",
    }
}

impl ChurnReport {
    /// The report of one controller, from the engine's. One with no findings has none.
    pub(super) fn of(report: Report) -> Option<Self> {
        let controller = report.controllers.into_iter().next()?;
        let summary = Summary::of(&report.findings)?;
        let findings = fit_within(report.findings, MAX_FINDINGS_BYTES);
        let labels = [(SEVERITY_LABEL, summary.severity.as_str()), (STATE_LABEL, summary.state.as_str())];
        let TypeMeta { api_version, kind } = TypeMeta::resource::<Self>();
        Some(Self {
            api_version,
            kind,
            metadata: ObjectMeta {
                name: Some(Self::name_for(&controller.name)),
                labels: Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
                ..ObjectMeta::default()
            },
            controller: controller.name,
            summary: Some(summary),
            totals: controller.totals,
            findings,
        })
    }

    /// The name of a controller's report.
    pub fn name_for(controller: &str) -> String {
        let account = controller.strip_prefix("system:serviceaccount:");
        object_name(account.unwrap_or(controller), controller)
    }

    /// A copy under another name would count twice, and never expire.
    pub(super) fn has_expected_name(&self) -> bool {
        self.metadata.name == Some(Self::name_for(&self.controller))
    }

    pub(super) fn is_ongoing(&self) -> bool {
        let summary = self.summary.as_ref();
        summary.is_some_and(|summary| summary.state == ReportState::Ongoing)
    }
}

/// Keeps the first findings that fit. `recent` and `timeline` get only the room that is then left, so that no finding
/// is left out for the details of another.
fn fit_within(findings: Vec<Finding>, mut room: usize) -> Vec<Finding> {
    let mut take_room = |size| room.checked_sub(size).map(|left| room = left).is_some();
    let mut kept = Vec::new();
    for mut finding in findings {
        let whole = stored_size(&finding);
        let details = (take(&mut finding.recent), take(&mut finding.timeline));
        let bare = stored_size(&finding);
        if take_room(bare) {
            kept.push((finding, details, whole - bare));
        }
    }
    let with_details =
        kept.into_iter().map(
            |(finding, (recent, timeline), size)| {
                if take_room(size) { Finding { recent, timeline, ..finding } } else { finding }
            },
        );
    with_details.collect()
}

/// The most bytes that the API server needs for a finding. It escapes what HTML gives a meaning to.
fn stored_size(finding: &Finding) -> usize {
    let text = serde_json::to_string(finding).unwrap_or_default();
    let escaped = text.matches(['<', '>', '&', '\u{2028}', '\u{2029}']);
    text.len() + 5 * escaped.count() + 1
}

impl Summary {
    /// Takes the findings worst first.
    fn of(findings: &[Finding]) -> Option<Self> {
        let worst = findings.first()?;
        let ongoing = findings.iter().filter(|finding| !finding.ended);
        let rate: f64 = ongoing.map(|finding| finding.rate_per_minute).sum();
        let counts = findings.iter().map(|finding| finding.count);
        Some(Self {
            state: if worst.ended { ReportState::Ended } else { ReportState::Ongoing },
            severity: worst.severity,
            kind: worst.kind,
            resource: worst.resource.clone(),
            findings: findings.len(),
            count: counts.fold(0, u64::saturating_add),
            #[expect(
                clippy::cast_possible_truncation,
                clippy::cast_sign_loss,
                reason = "the cast saturates"
            )]
            rate_per_minute: rate.ceil() as u64,
            last_seen: findings.iter().map(|finding| finding.last_seen).max()?,
        })
    }
}

impl Resource for ChurnReport {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "ChurnReport".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        crate::report::GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1alpha1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        crate::report::RESOURCE.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Renaming would strand the reports of earlier releases.
    #[test]
    fn names_stay_the_same() {
        let name = ChurnReport::name_for("system:serviceaccount:shop:operator");
        assert_eq!(name, "shop-operator-2fedc1f7cf");
    }

    #[test]
    fn details_give_way_before_any_finding_does() {
        let detailed =
            Finding { recent: vec![crate::report::RecentWrite::default(); 50], ..Finding::default() };
        let room = stored_size(&detailed) + 2 * stored_size(&Finding::default());
        let kept = fit_within(vec![detailed; 3], room);
        assert_eq!(kept.iter().map(|finding| finding.recent.len()).collect::<Vec<_>>(), [50, 0, 0]);
    }
}
