//! The installed guard, in real pods. `tests/pods/run` starts the node, and runs these in it one at a time.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken helper fails the test")]

use churnguard_harness as harness;

mod certificates;
mod failures;
mod lifecycle;
mod node;
mod steady;
mod trace;
