//! The label by which the Service selects the active replica's pod, and no other.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PartialObjectMeta, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::time::sleep;

use crate::cluster::{
    api::{Error, WriteLimiter, attempt},
    names::FIELD_MANAGER,
    task::ServerHooks,
};

const LABEL: &str = "churnguard.dev/active";
const SELECTOR: &str = "churnguard.dev/active=true";
/// Between attempts, so that neither a failure nor another labeller makes a hot loop.
const PAUSE: Duration = Duration::from_secs(1);
const ACTION: &str = "point the Service at the active replica";

pub struct ActivePod {
    pods: Api<PartialObjectMeta<Pod>>,
    name: String,
    limiter: WriteLimiter,
}

impl ActivePod {
    /// `name` is the pod that this process runs in.
    pub fn new(client: Client, namespace: &str, name: &str, hooks: ServerHooks) -> Self {
        Self {
            pods: Api::namespaced(client, namespace),
            name: name.to_owned(),
            limiter: WriteLimiter::new(hooks.on_write_error),
        }
    }

    /// Keeps the label on this pod and off all others, which may be frozen. It ends when dropped.
    pub async fn hold(&self) {
        let labelled = watcher(self.pods.clone(), watcher::Config::default().labels(SELECTOR));
        let mut changes = labelled.default_backoff().ready_chunks(64).boxed();
        loop {
            self.reconcile(true).await;
            tokio::join!(changes.next(), sleep(PAUSE));
        }
    }

    /// Takes the label off this pod, which keeps it when its container restarts.
    pub async fn release(&self) {
        self.reconcile(false).await;
    }

    async fn reconcile(&self, active: bool) {
        while let Err(error) = self.relabel(active).await {
            self.limiter.log_failure(ACTION, &error);
            sleep(PAUSE).await;
        }
    }

    async fn relabel(&self, active: bool) -> Result<(), Error> {
        let selected = ListParams::default().labels(SELECTOR);
        let labelled = attempt(ACTION, self.pods.list(&selected)).await?;
        let (own, others): (Vec<_>, Vec<_>) =
            (labelled.iter().map(ResourceExt::name_any)).partition(|name| *name == self.name);
        if own.is_empty() == active {
            self.label(&self.name, active).await?;
        }
        if active {
            for other in others {
                self.label(&other, false).await?;
            }
        }
        Ok(())
    }

    async fn label(&self, pod: &str, active: bool) -> Result<(), Error> {
        let patch = Patch::Merge(json!({"metadata": {"labels": {LABEL: active.then_some("true")}}}));
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        match self.limiter.write(ACTION, self.pods.patch(pod, &params, &patch)).await {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
