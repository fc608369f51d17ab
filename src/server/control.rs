//! The switches by which the rest of the process opens and closes the webhook, and hears of probes.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::report::Losses;

/// Starts closed, and not ready.
#[derive(Debug, Default)]
pub struct Control {
    /// While open, what must follow `/validate` or `/mutate`: nothing, or `/TOKEN`.
    suffix: ArcSwapOption<String>,
    /// Lasts from `open` to `close`, and the connections with it.
    session: Mutex<Option<CancellationToken>>,
    readiness: Mutex<Readiness>,
    probes: watch::Sender<u64>,
    /// The webhook adds each review that it does not examine.
    pub losses: Arc<Mutex<Losses>>,
}

/// Whether the guard is ready, and has been.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Readiness {
    pub now: bool,
    pub history: ReadinessHistory,
    stopping: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum ReadinessHistory {
    #[default]
    NeverReady,
    Unbroken,
    /// It ceased to be ready at least once, before it was told to stop.
    Lapsed,
}

impl Control {
    /// Serves reviews, to callers that know `token` if there is one. Call it again to change that.
    pub fn open(&self, token: Option<&str>) {
        let mut session = self.session.lock();
        let suffix = token.map(|token| format!("/{token}")).unwrap_or_default();
        self.suffix.store(Some(Arc::new(suffix)));
        session.get_or_insert_default();
    }

    /// Closes every connection and refuses new ones, so that the API server finds another replica.
    pub fn close(&self) {
        let mut session = self.session.lock();
        self.suffix.store(None);
        if let Some(session) = session.take() {
            session.cancel();
        }
    }

    pub fn is_open(&self) -> bool {
        self.suffix.load().is_some()
    }

    /// Sets the answer of `/readyz`.
    pub fn set_ready(&self, ready: bool) {
        let mut readiness = self.readiness.lock();
        if readiness.stopping || readiness.now == ready {
            return;
        }
        readiness.now = ready;
        readiness.history = match readiness.history {
            ReadinessHistory::NeverReady => ReadinessHistory::Unbroken,
            _ => ReadinessHistory::Lapsed,
        };
        drop(readiness);
        if ready {
            tracing::info!("ready");
        }
    }

    /// Not ready from here on, which is no lapse. Reviews are still served.
    pub fn set_stopping(&self) {
        let mut readiness = self.readiness.lock();
        (readiness.now, readiness.stopping) = (false, true);
    }

    pub fn readiness(&self) -> Readiness {
        *self.readiness.lock()
    }

    /// Counts the probes that have arrived.
    pub fn probes(&self) -> watch::Receiver<u64> {
        self.probes.subscribe()
    }

    pub(super) fn note_probe(&self) {
        self.probes.send_modify(|count| *count += 1);
    }

    pub(super) fn session(&self) -> Option<CancellationToken> {
        self.session.lock().clone()
    }

    /// Whether a path that ends in `suffix` is served. The time taken tells nothing of the token.
    pub(super) fn admits(&self, suffix: &str) -> bool {
        let expected = self.suffix.load();
        let matches = |expected: &str| expected.as_bytes().ct_eq(suffix.as_bytes()).into();
        expected.as_ref().is_some_and(|expected| matches(expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gap_before_stopping_is_a_lapse() {
        for (steps, history) in [
            (&[false][..], ReadinessHistory::NeverReady),
            (&[false, true, true], ReadinessHistory::Unbroken),
            (&[true, false, true], ReadinessHistory::Lapsed),
        ] {
            let control = Control::default();
            for &ready in steps {
                control.set_ready(ready);
            }
            control.set_stopping();
            control.set_ready(true);
            let readiness = control.readiness();
            assert_eq!((readiness.now, readiness.history), (false, history));
        }
    }
}
