//! Waiting on conditions, so that tests pass on slow machines and stay quick on fast ones.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

/// How long a condition may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_mins(2);

/// Polls until `probe` gives a value.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, probe).await
}

/// As [`eventually`], with a deadline of one's own.
pub async fn eventually_within<T>(limit: Duration, what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    let found = poll(limit, probe).await;
    found.unwrap_or_else(|| panic!("gave up after {limit:?} waiting for: {what}"))
}

/// Polls until `probe` gives `expected`. A failure shows the last value.
pub async fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(
    what: &str,
    expected: E,
    mut probe: impl AsyncFnMut() -> T,
) {
    let mut last = None;
    let equal = async || (*last.insert(probe().await) == expected).then_some(());
    let reached = poll(PATIENCE, equal).await.is_some();
    assert!(reached, "{what}:\nexpected {expected:#?}\nbut after {PATIENCE:?} it is {:#?}", last.unwrap());
}

async fn poll<T>(limit: Duration, mut probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(value) = probe().await {
            return Some(value);
        }
        // Long waits poll less often: dozens of tests wait side by side.
        let pause = (start.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_secs(1));
        tokio::time::sleep(pause).await;
    }
    probe().await
}
