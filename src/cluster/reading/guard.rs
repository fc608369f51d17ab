//! Finds a cluster's guard from its webhook configuration, wherever it runs, and asks after its health.

use std::time::Duration;

use kube::Client;
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{
        api::Error,
        heartbeat::{Heartbeat, fetch_lease},
        probe::{self, ProbeAnswer},
        registration::{Coverage, StoredConfiguration, mutating_edit},
        seen_names,
    },
    compare::Stage,
    report::Seen,
};

/// The guard renews its Lease every two seconds, and steps down after ten without.
pub const SILENCE: Duration = Duration::from_secs(12);
const POLL: Duration = Duration::from_millis(200);

/// A guard, as its registration describes it.
#[derive(Clone)]
pub struct RegisteredGuard {
    client: Client,
    /// `https://127.0.0.1:8443` or `Service namespace/name:443`, without the token.
    pub location: String,
    /// Whether it runs in the cluster's own pods.
    pub installed: bool,
    /// The namespace of its Lease.
    pub namespace: String,
    /// Whether the mutating configuration exists too.
    pub mutating: bool,
    /// Why writes may pass it by, and how to mend that.
    pub mutating_edit: Option<String>,
    pub coverage: Coverage,
}

impl RegisteredGuard {
    pub async fn find(client: &Client) -> Result<Self, Error> {
        let validating = StoredConfiguration::read(client, Stage::Validating).await?;
        let ours = validating.filter(|stored| !stored.lease_namespace().is_empty());
        let stored = ours.ok_or(Error::NoGuard)?;
        let mutating = StoredConfiguration::read(client, Stage::Mutating).await?;
        Ok(Self {
            client: client.clone(),
            location: stored.address().into(),
            installed: stored.is_installed(),
            namespace: stored.lease_namespace().into(),
            mutating: mutating.is_some(),
            mutating_edit: mutating.as_ref().and_then(mutating_edit),
            coverage: Coverage::of(&stored),
        })
    }

    /// Its latest heartbeat, which a dead guard leaves behind too.
    pub async fn heartbeat(&self) -> Result<Heartbeat, Error> {
        Heartbeat::fetch(&self.client, &self.namespace).await
    }

    /// The names of all writes that it has judged, as of its latest heartbeat.
    pub async fn seen(&self) -> Result<Seen, Error> {
        Ok(seen_names::read(&fetch_lease(&self.client, &self.namespace).await?.unwrap_or_default()))
    }

    /// Waits for a heartbeat that is stored after this call, which proves that the guard lives.
    pub async fn next_heartbeat(&self) -> Result<Heartbeat, Error> {
        self.heartbeat_after(&self.heartbeat().await?).await
    }

    pub(super) async fn heartbeat_after(&self, earlier: &Heartbeat) -> Result<Heartbeat, Error> {
        let began = Instant::now();
        loop {
            sleep(POLL).await;
            let overdue = began.elapsed() > SILENCE;
            let heartbeat = self.heartbeat().await?;
            if heartbeat.time != earlier.time {
                return Ok(heartbeat);
            }
            if overdue {
                return Err(Error::Blind(format!(
                    "the guard has not renewed its Lease for {} s: it is dead, frozen or cut off from the API server",
                    SILENCE.as_secs()
                )));
            }
        }
    }

    /// Sends a probe. `None` means that the API server accepted it without reaching the guard.
    pub async fn probe(&self) -> Result<Option<ProbeAnswer>, Error> {
        probe::send(&self.client, probe::ANY_REVISION).await
    }
}
