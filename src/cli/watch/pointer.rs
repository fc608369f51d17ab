//! Tells those who have no guard, or may not read it, about `watch`.

use anyhow::anyhow;

use crate::cluster::Error;

/// Adds the pointer to an error that `watch` is a way around.
pub fn pointing_to_watch(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Error::NoCrd | Error::NoGuard | Error::Forbidden { .. }) => {
            anyhow!("{error:#}. `churnguard watch` finds churn with no guard, and needs only read access")
        }
        _ => error,
    }
}
