//! What the active guard says about itself at each renewal of its Lease, so that a reader can tell quiet from blind.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use super::{
    api::{Error, attempt},
    names::NAME,
};
use crate::report::Losses;

/// How long a loss counts as recent, for somebody who asks how things stand now.
const RECENT: SignedDuration = SignedDuration::from_mins(10);
const ANNOTATION: &str = "churnguard.dev/heartbeat";

/// The guard's account of itself. All times are on its own clock, as those of its findings are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Heartbeat {
    /// The active replica. There is none between a release and the next election.
    #[serde(skip)]
    pub holder: Option<String>,
    pub version: String,
    /// The default mode.
    pub mode: String,
    /// When this was written.
    pub time: Timestamp,
    /// By when the heartbeat before this one had been stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Timestamp>,
    /// Since when the API server has called the guard without a gap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_since: Option<Timestamp>,
    /// When the latest probe that arrived was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_until: Option<Timestamp>,
    /// The ChurnReports hold all that was found up to this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_until: Option<Timestamp>,
    /// How many ChurnReports wait to be written.
    pub backlog: u32,
    /// Why the guard is not being called, or cannot write its reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Why the cluster does not take the mutating configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mutating_refused: Option<String>,
    #[serde(skip_serializing_if = "Losses::is_empty")]
    pub losses: Losses,
}

impl Heartbeat {
    /// The heartbeat on the Lease in this namespace. With no Lease, it is one that vouches for nothing.
    pub async fn fetch(client: &Client, namespace: &str) -> Result<Self, Error> {
        let lease = fetch_lease(client, namespace).await?;
        Ok(lease.as_ref().map(Self::read).unwrap_or_default())
    }

    /// The losses for which the stored reports, as they stand, may lack findings.
    ///
    /// An altered report is none of them: the guard undoes an edit, and a deletion is meant to clear findings.
    pub fn standing_losses(&self) -> Losses {
        Losses { dropped: self.losses.dropped, report_altered: None, ..self.recent_losses() }
    }

    pub fn recent_losses(&self) -> Losses {
        self.losses.clone().since(self.time.checked_sub(RECENT).unwrap_or(self.time))
    }

    fn read(lease: &Lease) -> Self {
        let written = lease.annotations().get(ANNOTATION);
        Self {
            holder: holder(lease).map(String::from),
            ..written.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
        }
    }

    pub(super) fn write(&self, lease: &mut Lease) {
        let text = serde_json::json!(self).to_string();
        lease.annotations_mut().insert(ANNOTATION.into(), text);
    }
}

pub(super) fn holder(lease: &Lease) -> Option<&str> {
    let identity = lease.spec.as_ref()?.holder_identity.as_deref()?;
    (!identity.is_empty()).then_some(identity)
}

pub(super) async fn fetch_lease(client: &Client, namespace: &str) -> Result<Option<Lease>, Error> {
    let leases = Api::namespaced(client.clone(), namespace);
    attempt("read the guard's Lease", leases.get_opt(NAME)).await
}
