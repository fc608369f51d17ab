//! Keeps the guard's two webhook configurations registered, with rules as wide as is safe.
//!
//! The rules are *full* while the probe arrives. Otherwise only the probe's own rule is kept, so that no write waits
//! on a guard that the API server cannot reach.

mod configuration;
mod coverage;
mod desired;
mod discovery;
mod last_applied;
mod prober;
mod registrar;
mod rules;
mod stored;

use kube::Client;
use tokio::sync::watch;

pub use configuration::{STAGES, configuration_resource};
pub use coverage::{Coverage, mutating_edit};
pub use desired::{Address, Endpoint, new_token};
pub use discovery::discover_names;
pub use stored::{StoredConfiguration, unregister};

use super::{
    api::Error,
    probe,
    task::{Signals, TaskContext},
};
use crate::compare::Stage;

/// Runs until another guard takes over or, if `strict`, until a right turns out to be missing.
pub(super) async fn maintain(
    context: &TaskContext,
    endpoint: watch::Receiver<Endpoint>,
    signals: &Signals,
    strict: bool,
) -> Error {
    let (publish_served, served) = watch::channel(None);
    let (publish_reach, reach) = watch::channel(prober::Reachability::Unknown);
    let registrar = registrar::Registrar::new(context, endpoint, served, reach, strict);
    tokio::select! {
        error = registrar.run(signals) => error,
        never = discovery::follow(context, &signals.apis_changed, &publish_served) => match never {},
        never = prober::run(context, signals, &publish_reach) => match never {},
    }
}

/// Fails if the cluster has an installed guard, or one outside that still answers. What a dead one left is no obstacle.
pub(super) async fn refuse_if_occupied(client: &Client) -> Result<(), Error> {
    let Some(stored) = StoredConfiguration::read(client, Stage::Validating).await? else {
        return Ok(());
    };
    let answers = async || matches!(probe::send(client, probe::ANY_REVISION).await, Ok(Some(_)));
    if stored.is_installed() || answers().await {
        return Err(stored.occupied());
    }
    Ok(())
}
