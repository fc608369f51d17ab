//! The client, the engine and the state that every task of a replica is given.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::health::ReplicaHealth;
use crate::{
    clock,
    cluster::{
        api::{Error, WriteLimiter, attempt, owner_reference},
        heartbeat::Heartbeat,
    },
    engine::{Engine, Notice},
    policy::ResourceNames,
    report::Losses,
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
    pub fn is_pod(&self) -> bool {
        self.own_namespace().is_some()
    }

    pub fn own_namespace(&self) -> Option<&str> {
        match self {
            Self::Outside => None,
            Self::Pod { namespace, .. } => Some(namespace),
        }
    }

    /// Outside, `default`: every cluster has it, and nobody can delete it.
    pub fn lease_namespace(&self) -> &str {
        self.own_namespace().unwrap_or("default")
    }
}

/// What a replica is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplicaState {
    /// It holds the Lease, and has taken over the stored counts.
    pub active: bool,
    /// The probe arrives at this replica, and the full rules are in effect.
    pub called: bool,
    /// The latest CA bundle that the API server is proven to have loaded.
    pub ca_bundle: Vec<u8>,
}

/// The ties to the part of the process that answers reviews.
pub struct ServerHooks {
    /// How many probes have arrived at this process.
    pub probes: watch::Receiver<u64>,
    /// Takes a notice that came from a watch the way of those from reviews.
    pub on_notice: Box<dyn Fn(Notice) + Send + Sync>,
    /// The webhook adds the reviews that it does not examine, and the replica the reports that others alter.
    pub losses: Arc<Mutex<Losses>>,
    /// Takes the names of the served resources, each time that discovery is read.
    pub on_discovery: Box<dyn Fn(ResourceNames) + Send + Sync>,
    /// Counts a write that failed.
    pub on_write_error: Box<dyn Fn() + Send + Sync>,
}

pub struct TaskContext {
    pub client: Client,
    pub engine: Arc<Engine>,
    pub identity: String,
    pub placement: Placement,
    pub probes: watch::Receiver<u64>,
    pub on_notice: Box<dyn Fn(Notice) + Send + Sync>,
    pub on_discovery: Box<dyn Fn(ResourceNames) + Send + Sync>,
    pub losses: Arc<Mutex<Losses>>,
    pub limiter: WriteLimiter,
    pub state: watch::Sender<ReplicaState>,
    pub health: Mutex<ReplicaHealth>,
}

impl TaskContext {
    /// Records a fact for the next heartbeat, and passes on whether the guard is being called.
    pub fn record(&self, fact: impl FnOnce(&mut ReplicaHealth)) {
        let mut health = self.health.lock();
        fact(&mut health);
        let called = health.is_called();
        self.state.send_if_modified(|state| std::mem::replace(&mut state.called, called) != called);
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let (config, now) = (self.engine.config(), clock::now().wall);
        // A loss is told for as long as a finding that it hid would have been.
        let expired = now.checked_sub(config.thresholds.findings.expire_after.0).unwrap_or(now);
        let losses = Losses { dropped: self.engine.dropped(), ..self.losses.lock().clone() }.since(expired);
        Heartbeat { losses, ..self.health.lock().heartbeat(config.mode.to_string(), now) }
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
