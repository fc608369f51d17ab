//! Churn from public bug reports, and healthy traffic that looks like it, each played against the guard.
//!
//! docs/testing.md lists the cases with their sources. Unless a test starts its own plane, it runs
//! in a namespace of the shared one, with the default thresholds and the real controller manager.

mod absorbing;
mod behind_a_loop;
mod bring_up;
mod cosmetic;
pub(crate) mod expect;
mod fights;
mod finite_work;
mod healthy_cluster;
mod healthy_workloads;
mod healthy_writers;
mod helm;
mod hot;
mod misread;
mod needed_deletes;
mod needed_values;
mod no_ops;
mod own_components;
mod policies;
mod preview;
mod promises;
mod recipes;
mod recreated_kinds;
mod recreated_route;
mod secrecy;
mod steady;
mod unguarded;
