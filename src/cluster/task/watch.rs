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
    log_failures(context, watcher(api, config))
}

/// As [`follow`], and the resource is among the guard's losses for as long as it cannot be listed.
pub fn follow_or_note_loss<K>(
    context: &TaskContext,
    api: Api<K>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Event<K>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let resource = api.resource_url().rsplit('/').next().unwrap_or_default().to_owned();
    let events = watcher(api, config).inspect(move |event| match event {
        Err(watcher::Error::InitialListFailed(_)) => {
            context.losses.lock().unlisted.insert(resource.clone());
        }
        Ok(watcher::Event::InitDone) => {
            context.losses.lock().unlisted.remove(&resource);
        }
        _ => {}
    });
    log_failures(context, events)
}

fn log_failures<K: Send>(
    context: &TaskContext,
    events: impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send,
) -> impl Stream<Item = watcher::Event<K>> + Send {
    const ACTION: &str = "watch the cluster";
    events.default_backoff().filter_map(|event| {
        // A watch that merely breaks off is started again, and it is that start which may fail.
        if let Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) =
            &event
        {
            context.limiter.log_failure(ACTION, &Error::of(ACTION, error));
        }
        std::future::ready(event.ok())
    })
}
