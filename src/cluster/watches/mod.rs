//! Watches what admission cannot show, and feeds it to the engine.

mod cache;
mod empty_lists;
mod namespaces;
mod references;
mod validators;
mod webhook_updates;

use std::convert::Infallible;

pub use references::WATCH_LAG;

use super::task::{Signals, TaskContext};

pub async fn feed(context: &TaskContext, signals: &Signals) -> Infallible {
    tokio::join!(
        namespaces::feed(context, signals),
        references::feed(context, signals),
        validators::feed(context)
    );
    std::future::pending().await
}
