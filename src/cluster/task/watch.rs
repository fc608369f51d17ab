//! Watches a resource for as long as a task runs.

use std::fmt::Debug;

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;

use super::context::TaskContext;
use crate::cluster::api::Error;

/// The events of a watch that never ends: failures are logged, and retried with back-off.
pub fn follow<K>(
    context: &TaskContext,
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
            context.limiter.log_failure(ACTION, &Error::of(ACTION, error));
        }
        std::future::ready(event.ok())
    })
}
