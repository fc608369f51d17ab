//! What the tasks of one replica share.

use std::sync::Arc;

use k8s_openapi::{api::rbac::v1::ClusterRole, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Api, Client, Resource, api::PatchParams};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Error, FIELD_MANAGER, Heartbeat, error::attempt, heartbeat::Vitals, writer::Writer};
use crate::{
    clock,
    engine::{Engine, Notice},
};

/// Where the guard runs.
#[derive(Clone, Debug)]
pub enum Placement {
    /// Beside a test cluster, alone. It registers for as long as it runs.
    Outside,
    /// As one of the replicas of an installation. All that they create is owned by the ClusterRole, and goes with it.
    Pod { namespace: String, cluster_role: String },
}

impl Placement {
    pub(super) fn is_pod(&self) -> bool {
        self.own_namespace().is_some()
    }

    pub(super) fn own_namespace(&self) -> Option<&str> {
        match self {
            Self::Outside => None,
            Self::Pod { namespace, .. } => Some(namespace),
        }
    }

    /// Outside, `default`: every cluster has it, and nobody can delete it.
    pub(super) fn lease_namespace(&self) -> &str {
        self.own_namespace().unwrap_or("default")
    }
}

/// What a replica is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// It holds the Lease, and has taken over the stored counts.
    pub active: bool,
    /// The probe arrives at this replica, and the full rules are in effect.
    pub called: bool,
    /// The latest CA bundle that the API server is proven to have loaded.
    pub ca_bundle: Vec<u8>,
}

/// The ties to the part of the process that answers reviews.
pub struct Hooks {
    /// How many probes have arrived at this process.
    pub probes: watch::Receiver<u64>,
    /// Takes a notice that came from a watch the way of those from reviews.
    pub on_notice: Box<dyn Fn(Notice) + Send + Sync>,
    /// Counts a write that failed.
    pub on_write_error: Box<dyn Fn() + Send + Sync>,
}

pub(super) struct Context {
    pub client: Client,
    pub engine: Arc<Engine>,
    pub identity: String,
    pub placement: Placement,
    pub probes: watch::Receiver<u64>,
    pub on_notice: Box<dyn Fn(Notice) + Send + Sync>,
    pub writer: Writer,
    pub state: watch::Sender<State>,
    pub vitals: Mutex<Vitals>,
}

impl Context {
    /// Records a fact for the next heartbeat, and passes on whether the guard is being called.
    pub fn record(&self, fact: impl FnOnce(&mut Vitals)) {
        let mut vitals = self.vitals.lock();
        fact(&mut vitals);
        let called = vitals.is_called();
        self.state.send_if_modified(|state| std::mem::replace(&mut state.called, called) != called);
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let mode = self.engine.config().mode.to_string();
        self.vitals.lock().heartbeat(mode, clock::now().wall)
    }

    /// The owners for an object about to be written. While the ClusterRole is gone this fails, so that a guard that
    /// is being uninstalled puts nothing back.
    pub async fn owners(&self) -> Result<Vec<OwnerReference>, Error> {
        let Placement::Pod { cluster_role, .. } = &self.placement else {
            return Ok(Vec::new());
        };
        let request = owner_reference(&self.client, cluster_role);
        Ok(vec![attempt("read our ClusterRole", request).await?])
    }
}

/// A reference that has an object collected together with this ClusterRole.
pub async fn owner_reference(client: &Client, cluster_role: &str) -> kube::Result<OwnerReference> {
    let roles = Api::<ClusterRole>::all(client.clone());
    let role = roles.get_metadata(cluster_role).await?;
    Ok(OwnerReference {
        api_version: ClusterRole::api_version(&()).into(),
        kind: ClusterRole::kind(&()).into(),
        name: cluster_role.into(),
        uid: role.metadata.uid.unwrap_or_default(),
        ..OwnerReference::default()
    })
}

/// Creates or updates an object by server-side apply, which RBAC can limit to one name even when it creates.
pub(super) async fn apply<K>(
    api: &Api<K>,
    name: &str,
    object: &(impl serde::Serialize + std::fmt::Debug),
) -> kube::Result<()>
where
    K: Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let patch = kube::api::Patch::Apply(object);
    api.patch_metadata(name, &params, &patch).await.map(drop)
}
