//! Watches what admission cannot show, and feeds it to the engine.

mod blame;
mod mirror;
mod namespaces;
mod references;
mod webhook_fights;

use std::{
    convert::Infallible,
    fmt::Debug,
    sync::atomic::{AtomicBool, Ordering},
};

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use super::{Error, context::Context};

/// How the duties of one term wake each other.
#[derive(Default)]
pub struct Signals {
    /// A CRD or an APIService has changed, so discovery may have.
    pub apis_changed: Notify,
    /// One of our webhook configurations has changed, or something else that the registrar waits for.
    pub registration_changed: Notify,
    /// There is a webhook for the probe to arrive by.
    pub registered: Notify,
    /// The ChurnReport CRD was deleted, and all reports with it.
    pub reports_lost: Notify,
    namespaces_listed: AtomicBool,
}

impl Signals {
    /// Until it does, the engine acts in no namespace, and the guard must not call itself ready.
    pub fn knows_namespaces(&self) -> bool {
        self.namespaces_listed.load(Ordering::Relaxed)
    }
}

pub async fn feed(context: &Context, signals: &Signals) -> Infallible {
    tokio::join!(namespaces::feed(context, signals), references::feed(context, signals));
    std::future::pending().await
}

/// The events of a watch that never ends: failures are logged, and retried with back-off.
pub fn follow<K>(
    context: &Context,
    api: Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Event<K>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    const ACTION: &str = "watch the cluster";
    watcher(api, config).default_backoff().filter_map(|event| {
        // A watch that merely breaks off is started again, and it is that start which may fail.
        if let Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) =
            &event
        {
            context.writer.complain(ACTION, &Error::of(ACTION, error));
        }
        std::future::ready(event.ok())
    })
}
