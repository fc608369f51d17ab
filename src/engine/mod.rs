//! `decide(write, now) -> decision`: the memory of past writes, breakers and findings.
//!
//! Nothing here does I/O or reads a clock. Admission, watches and audit logs share one [`Engine`].

#![allow(unused_variables, clippy::needless_pass_by_value, clippy::unused_self)]

mod decision;
mod write;

use std::sync::Arc;

use arc_swap::ArcSwap;

pub use decision::{Decision, Gauges, Notice, Outcome, Patch};
pub use write::{
    Namespace, Now, ObjectRef, Operation, Reference, Request, RequestResult, Target, Write, Writer,
};

use crate::policy::Config;
use crate::report::{Report, Verdict};

/// The annotation on a recreated object: how many times it has been recreated.
pub const RECREATED_KEY: &str = "churnguard.dev/recreated";

pub struct Engine {
    config: ArcSwap<Config>,
}

impl Engine {
    /// `key` must be random and stay in the process: it keys the digests that stand in for values.
    pub fn new(config: Config, key: [u8; 16]) -> Self {
        Self {
            config: ArcSwap::from_pointee(config),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    pub fn set_config(&self, config: Config) {
        self.config.store(Arc::new(config));
    }

    /// The mutating stage: annotates a recreated object, or absorbs a cosmetic update. Counts nothing.
    pub fn mutate(&self, write: &Write<'_>, now: Now) -> Option<Patch> {
        None
    }

    /// The validating stage. A dry run, or a write whose mode is `off`, gets no decision.
    pub fn decide(&self, write: &Write<'_>, now: Now) -> Option<Decision> {
        (!write.dry_run).then(|| Decision::plain(Verdict::Unexamined))
    }

    /// Like [`Self::decide`], for a write that has already happened: it never acts.
    pub fn observe(&self, write: &Write<'_>, now: Now) -> Option<Decision> {
        self.decide(write, now)
    }

    /// Counts a write from an audit log whose contents are unknown, or that failed.
    pub fn observe_request(&self, request: &Request<'_>, now: Now) {}

    /// Says that a watch supplies namespaces: from now on, nothing in an unknown one is acted on.
    pub fn expect_namespaces(&self) {}

    pub fn set_namespace(&self, name: &str, namespace: Namespace) {}

    /// Forgets a deleted namespace, and the history of what was in it.
    pub fn remove_namespace(&self, name: &str) {}

    /// Removes every namespace that a fresh listing no longer has.
    pub fn retain_namespaces(&self, exists: impl Fn(&str) -> bool) {}

    /// Replaces all known references to Services, raising and ending `dangling` findings.
    pub fn set_references(&self, references: Vec<Reference>, now: Now) -> Vec<Notice> {
        Vec::new()
    }

    /// The controllers that have findings, and those findings, worst first. Expired ones are left
    /// out. Two reports are equal unless something was written, ended or expired between them.
    pub fn report(&self, now: Now) -> Report {
        Report::default()
    }

    /// Like [`Self::report`], for one controller.
    pub fn report_of(&self, controller: &str, now: Now) -> Report {
        Report::default()
    }

    /// Each controller that has findings, with a number that moves whenever its report does.
    pub fn revisions(&self, now: Now) -> Vec<(Arc<str>, u64)> {
        Vec::new()
    }

    pub fn gauges(&self, now: Now) -> Gauges {
        Gauges::default()
    }

    /// Carries on from a stored report, on becoming the active replica. Call it before the first
    /// write. It replaces all findings and totals, and closes all breakers.
    pub fn restore(&self, report: Report, now: Now) {}
}
