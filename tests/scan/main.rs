//! `churnguard scan` on recorded logs, with no cluster.
//!
//! `logs/` holds what two users did in the namespace `shop`, as kube-apiserver 1.34 logged it: writes
//! at `RequestResponse` level, reads at `Metadata`, all stages. Routes were served by a second API
//! server behind an APIService, so both logs have them, as on OpenShift. [`support::FINDINGS`] says
//! what the users did wrong.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod baseline;
mod blind;
mod exports;
mod failing;
mod files;
mod findings;
mod fuzz;
mod merging;
mod support;
