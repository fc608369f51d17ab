//! `decide(write, now) -> decision`: the memory of past writes, breakers and findings.
//!
//! Nothing here does I/O or reads a clock. Admission, watches and audit logs share one [`Engine`].
//!
//! A write becomes a `context`, which `pipeline` takes through the memories: `recreate` for deletes and
//! creates, `idle_updates` for no-op and cosmetic updates, `fields` for fights and hot loops, `runaway`
//! for runaways. Each counts repeats in a `counter`, which the `recorder` books in the `store`.
//! A `breaker` says when to act, and `holds` when not to.

mod cache;
mod context;
mod decision;
mod detect;
mod enforce;
mod findings;
mod namespaces;
mod pipeline;
mod versions;
mod write;
mod writers;

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::{Mutex, MutexGuard, RwLock};

pub use crate::compare::RECREATED_KEY;
pub use decision::{Decision, Gauges, Notice, Outcome, Patch};
pub use write::{
    Namespace, Now, ObjectRef, Operation, Reference, Request, RequestResult, Target, Write, Writer, digest,
    incarnation_key,
};

use crate::compare::{Digester, Kind};
use crate::policy::{Config, Mode};
use crate::report::{Controller, Finding, Report, Verdict};
use cache::{Tag, share};
use context::{Environment, Objects, WriteContext, object_id};
use namespaces::Namespaces;
use pipeline::{Pipeline, State};

pub struct Engine {
    config: ArcSwap<Config>,
    digester: Digester,
    widening: usize,
    namespaces: RwLock<Namespaces>,
    state: Mutex<State>,
}

impl Engine {
    /// `key` must be random and stay in the process: it keys the digests that stand in for values.
    pub fn new(config: Config, key: [u8; 16]) -> Self {
        Self {
            config: ArcSwap::from_pointee(config),
            digester: Digester::new(key),
            widening: 1,
            namespaces: RwLock::default(),
            state: Mutex::default(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    pub fn set_config(&self, config: Config) {
        self.config.store(Arc::new(config));
    }

    /// Multiplies the capacity for findings and for the history of objects.
    pub fn widened(self, widening: usize) -> Self {
        Self { widening, ..self }
    }

    fn environment<'a>(&'a self, config: &'a Config, now: Now, ceiling: Mode) -> Environment<'a> {
        Environment { config, digester: &self.digester, now, ceiling, widening: self.widening }
    }

    /// The mutating stage: annotates a recreated object, or absorbs a cosmetic update. Counts nothing.
    pub fn mutate(&self, write: &Write<'_>, now: Now) -> Option<Patch> {
        if write.dry_run {
            return None;
        }
        let (config, objects) = (self.config.load(), Objects::read(&write.operation)?);
        let environment = self.environment(&config, now, Mode::Strict);
        let context = WriteContext::new(
            environment,
            &self.namespaces.read(),
            (write.writer, write.target),
            Some(&objects),
        )?;
        match &objects {
            _ if context.mode == Mode::Off => None,
            Objects::Created(new) => Pipeline(&self.state).annotate(&context, new),
            Objects::Updated(old, new) => Pipeline(&self.state).absorb(context, old, new),
            Objects::Deleted(_) => None,
        }
    }

    /// The validating stage. A dry run, or a write whose mode is `off`, gets no decision.
    pub fn decide(&self, write: &Write<'_>, now: Now) -> Option<Decision> {
        self.pipeline(write, now, Mode::Strict)
    }

    /// Like [`Self::decide`], for a write that has already happened: it never acts.
    pub fn observe(&self, write: &Write<'_>, now: Now) -> Option<Decision> {
        self.pipeline(write, now, Mode::Audit)
    }

    fn pipeline(&self, write: &Write<'_>, now: Now, ceiling: Mode) -> Option<Decision> {
        if write.dry_run {
            return None;
        }
        let (config, objects) = (self.config.load(), Objects::read(&write.operation));
        if objects.is_none() && matches!(write.operation, Operation::Delete { .. }) {
            self.missed_delete(now);
        }
        let environment = self.environment(&config, now, ceiling);
        let Some(context) = WriteContext::new(
            environment,
            &self.namespaces.read(),
            (write.writer, write.target),
            objects.as_ref(),
        ) else {
            return Some(Decision::plain(Verdict::Unexamined));
        };
        let pipeline = Pipeline(&self.state);
        match &objects {
            Some(Objects::Created(_)) => pipeline.create(context),
            Some(Objects::Deleted(_)) => self.delete(&context),
            _ if context.mode == Mode::Off => None,
            Some(Objects::Updated(old, new)) => Some(pipeline.update(context, old, new)),
            None => Some(pipeline.unexamined(&context, false)),
        }
    }

    fn delete(&self, context: &WriteContext<'_>) -> Option<Decision> {
        let decision = Pipeline(&self.state).delete(context);
        if context.kind == Kind::Namespace
            && decision.as_ref().is_none_or(|decision| decision.outcome == Outcome::Allowed)
        {
            self.namespaces.write().forget(self.digester.fast(context.name));
        }
        decision
    }

    /// Says that a DELETE was allowed unexamined. A rejection now could keep its object from coming back.
    pub fn missed_delete(&self, now: Now) {
        let wait = self.config.load().thresholds.breakers.wait_for_missing.0;
        self.state.lock().holds.in_doubt_until = now.steady + wait;
    }

    /// Counts a write from an audit log whose contents are unknown, or that failed.
    pub fn observe_request(&self, request: &Request<'_>, now: Now) {
        let config = self.config.load();
        let context = WriteContext::new(
            self.environment(&config, now, Mode::Audit),
            &self.namespaces.read(),
            (request.writer, request.target),
            None,
        );
        let Some(context) = context.filter(|context| context.mode != Mode::Off) else {
            return;
        };
        let pipeline = Pipeline(&self.state);
        match request.result {
            RequestResult::Created => drop(pipeline.create(context)),
            RequestResult::Deleted => drop(self.delete(&context)),
            RequestResult::Updated => drop(pipeline.unexamined(&context, true)),
            RequestResult::Failed(cause) => pipeline.failed(&context, cause),
        }
    }

    /// Forgets the objects that will never be written again, known by [`Target::key`] or [`incarnation_key`],
    /// and those of deleted namespaces. Their findings stay. It walks all entries, and gives the number left.
    pub fn forget(&self, is_finished: impl Fn(u64) -> bool) -> usize {
        let namespaces = self.namespaces.read();
        let is_finished = |tag: Tag| is_finished(tag.object) || tag.epoch != namespaces.epoch(tag.namespace);
        self.state.lock().histories().into_iter().map(|history| history.forget(&is_finished)).sum()
    }

    /// Whether a finding, or the history of an object, has been lost for lack of capacity.
    pub fn has_overflowed(&self) -> bool {
        let state = &mut *self.state.lock();
        state.store.overflowed || state.histories().iter().any(|history| history.has_overflowed())
    }

    /// Says that a watch supplies namespaces: from now on, nothing in an unknown one is acted on.
    pub fn expect_namespaces(&self) {
        self.namespaces.write().watched = true;
    }

    pub fn set_namespace(&self, name: &str, namespace: Namespace) {
        self.namespaces.write().known.insert(name.into(), namespace);
    }

    /// Forgets a deleted namespace, and the history of what was in it.
    pub fn remove_namespace(&self, name: &str) {
        let mut namespaces = self.namespaces.write();
        namespaces.known.remove(name);
        namespaces.forget(self.digester.fast(name));
    }

    /// Removes every namespace that a fresh listing no longer has.
    pub fn retain_namespaces(&self, exists: impl Fn(&str) -> bool) {
        let gone: Vec<_> =
            self.namespaces.read().known.keys().filter(|name| !exists(name)).cloned().collect();
        for name in gone {
            self.remove_namespace(&name);
        }
    }

    /// Replaces all known references to Services, raising and ending `dangling` findings.
    pub fn set_references(&self, mut references: Vec<Reference>, now: Now) -> Vec<Notice> {
        references.sort_unstable();
        let (config, namespaces) = (self.config.load(), self.namespaces.read());
        let environment = self.environment(&config, now, Mode::Audit);
        let state = &mut *self.state.lock();
        state.references.0 = references;
        state.references.book(
            &mut state.store,
            environment,
            environment.capacity(share::FINDINGS),
            |reference| {
                state.recreate.deleter(object_id(
                    &self.digester,
                    &namespaces,
                    "services",
                    &reference.service_namespace,
                    &reference.service_name,
                ))
            },
        )
    }

    /// The state, with its findings ended and expired up to now.
    fn swept(&self, now: Now) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.store.sweep(now, &self.config.load().thresholds.findings);
        state
    }

    /// The controllers that have findings, and those findings, worst first. Expired ones are left
    /// out. Two reports are equal unless something was written, ended or expired between them.
    pub fn report(&self, now: Now) -> Report {
        let all = self.swept(now).store.extract(None);
        sorted(all)
    }

    /// Like [`Self::report`], with no second copy of the findings.
    pub fn into_report(self, now: Now) -> Report {
        let all = self.swept(now).store.extract(None);
        drop(self);
        sorted(all)
    }

    /// Like [`Self::report`], for one controller, as of the last call of [`Self::revisions`] or later.
    pub fn report_of(&self, controller: &str) -> Report {
        let own = self.state.lock().store.extract(Some(self.digester.keyed(controller)));
        sorted(own)
    }

    /// Each controller that has findings, with a number that moves whenever its report does.
    pub fn revisions(&self, now: Now) -> Vec<(Arc<str>, u64)> {
        self.swept(now).store.revisions()
    }

    pub fn gauges(&self, now: Now) -> Gauges {
        let state = self.swept(now);
        let open_breakers =
            state.recreate.open_breakers(now.steady) + state.idle_updates.open_breakers(now.steady);
        Gauges { open_breakers, findings: state.store.ongoing() }
    }

    /// Carries on from a stored report, on becoming the active replica. Call it before the first
    /// write. It replaces all findings and totals, and closes all breakers.
    pub fn restore(&self, report: Report, now: Now) {
        let capacity = self.environment(&self.config.load(), now, Mode::Audit).capacity(share::FINDINGS);
        let mut state = self.state.lock();
        state.forget_writes();
        state.store.restore(&report.controllers, report.findings, &self.digester, now, capacity);
    }
}

/// Takes too long to be done under the lock.
fn sorted((mut controllers, mut findings): (Vec<Controller>, Vec<Arc<Finding>>)) -> Report {
    controllers.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    findings.sort_unstable_by(|a, b| a.worst_first(b));
    Report { controllers, findings: findings.into_iter().map(Arc::unwrap_or_clone).collect() }
}
