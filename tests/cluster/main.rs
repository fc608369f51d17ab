//! Tests on a real control plane. They are one binary so that they can share one plane.
//! Most of their time is waiting, so `scripts/test` runs many at once.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "helpers of tests fail as tests do"
)]

use churnguard_harness as harness;

mod audit_log;
mod cases;
mod commands;
mod guard;
mod trace;
mod watch;
