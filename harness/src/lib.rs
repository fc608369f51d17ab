//! A real control plane, the real guard, and small controllers to misbehave between them.
//!
//! Most tests start from [`Namespace::shared`]. Those that break or reconfigure something start a
//! [`Plane`] of their own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken harness fails the test")]

mod actor;
mod controller;
pub mod exports;
pub mod faults;
mod guard;
mod kube_rs;
mod kubelet;
mod metrics;
mod mutator;
mod namespace;
pub mod objects;
mod plane;
mod process;
mod report;
pub mod table;
pub mod tools;
mod turns;
mod wait;
pub mod webhook;

pub use actor::{Actor, Failure, Outcome, Sent, Style};
pub use controller::{Controller, Running};
pub use guard::{Guard, GuardBuilder};
pub use kube_rs::KubeRsController;
pub use kubelet::Kubelet;
pub use metrics::{Metrics, http_get};
pub use mutator::Mutator;
pub use namespace::{Namespace, Shared, shared};
pub use plane::{Plane, PlaneBuilder};
pub use process::{Port, Process, Ran, run, scratch};
pub use report::{Finding, Report};
pub use turns::step_aside;
pub use wait::{PATIENCE, eventually, eventually_eq, eventually_within};
