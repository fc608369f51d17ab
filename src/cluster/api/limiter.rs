//! All our writes pass through here, which limits their rate, and counts and logs their failures.

use std::{collections::HashMap, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::error::{Error, attempt};

/// Four writes a second. The Lease and the probe, which must not queue, add one more.
const SPACING: Duration = Duration::from_millis(250);
/// How much unused allowance is kept, so that a few writes after a pause need not wait.
const BURST: Duration = Duration::from_secs(1);
/// A failure that persists is logged this often.
const LOG_INTERVAL: Duration = Duration::from_mins(1);

pub struct WriteLimiter {
    /// When the next write may start. Tokio's mutex is fair, so no kind of write starves another.
    next: tokio::sync::Mutex<Instant>,
    logged: parking_lot::Mutex<HashMap<&'static str, Instant>>,
    on_error: Box<dyn Fn() + Send + Sync>,
}

impl WriteLimiter {
    pub fn new(on_error: Box<dyn Fn() + Send + Sync>) -> Self {
        let now = Instant::now();
        Self {
            next: now.checked_sub(BURST).unwrap_or(now).into(),
            logged: parking_lot::Mutex::default(),
            on_error,
        }
    }

    /// Waits until the rate allows one more write.
    pub async fn wait_for_slot(&self) {
        let mut next = self.next.lock().await;
        let now = Instant::now();
        let slot = (*next).max(now.checked_sub(BURST).unwrap_or(now));
        sleep_until(slot).await;
        *next = slot + SPACING;
    }

    /// Makes a write in its turn.
    pub async fn write<T>(
        &self,
        action: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        self.wait_for_slot().await;
        self.write_now(action, request).await
    }

    /// Makes a write that has had its turn, or that has a slow period of its own.
    pub async fn write_now<T>(
        &self,
        action: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        attempt(action, request).await.inspect_err(|error| {
            // These two are how a conditional write learns that it must look again.
            if !error.is_conflict() && !error.is_not_found() {
                (self.on_error)();
                self.log_failure(action, error);
            }
        })
    }

    /// Logs a failure, unless one on the same topic was logged lately.
    pub fn log_failure(&self, topic: &'static str, error: &Error) {
        let mut logged = self.logged.lock();
        if logged.get(topic).is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            logged.insert(topic, Instant::now());
            tracing::warn!(%error, "a request to the API server failed");
        }
    }
}
