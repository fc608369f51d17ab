//! A reconcile run by kube-rs's real `Controller`, with a client that retries as it does by default.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::runtime::{Controller, controller::Action, watcher};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::{Actor, Outcome};

/// kube-rs has no back-off of its own between reconciles. This is the wait that its examples use.
const AFTER_ERROR: Duration = Duration::from_secs(5);

/// Runs until it is dropped.
pub struct KubeRsController {
    _task: AbortOnDropHandle<()>,
}

impl KubeRsController {
    /// Reconciles each `period`, and when an object like `owner` or a child of it like `child` changes.
    pub async fn start<F>(
        actor: &Actor,
        (owner, child): (&Value, &Value),
        period: Duration,
        reconcile: impl Fn(Actor) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Outcome<()>> + Send + 'static,
    {
        let actor = actor.clone().retrying().await;
        let all = watcher::Config::default;
        let controller = Controller::new_with(actor.api(owner), all(), actor.locate(owner).0);
        let reconciles = controller.owns_with(actor.api(child), actor.locate(child).0, all()).run(
            move |_, _| {
                let outcome = reconcile(actor.clone());
                async move {
                    outcome.await.map_err(|failure| std::io::Error::other(failure.message))?;
                    Ok(Action::requeue(period))
                }
            },
            |_, _: &std::io::Error, _| Action::requeue(AFTER_ERROR),
            Arc::new(()),
        );
        Self { _task: AbortOnDropHandle::new(tokio::spawn(reconciles.for_each(async |_| ()))) }
    }
}
