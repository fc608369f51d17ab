//! The ways to see writes without a webhook. Each turns its input into observed writes for [`crate::replay`].

pub mod audit_log;
pub mod trace;
pub mod watch;
