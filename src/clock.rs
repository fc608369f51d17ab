//! The one place where the engine's time is read from the system.

use std::sync::LazyLock;
use std::time::Instant;

use jiff::Timestamp;

use crate::engine::Now;

static START: LazyLock<(Now, Instant)> = LazyLock::new(|| (Now::at(Timestamp::now()), Instant::now()));

/// The present. Its steady part is unmoved by a jump of the system clock.
pub fn now() -> Now {
    let (start, instant) = *START;
    Now { wall: Timestamp::now(), steady: start.steady + instant.elapsed() }
}
