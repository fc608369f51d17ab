//! The engine's interface: writes and facts about the cluster in, decisions and reports out.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::context::{Environment, Objects, WriteContext};
use super::decision::{DanglingUpdate, Decision, Gauges, Outcome, Patch};
use super::enforce::annotate::Validators;
use super::findings::store::FindingsSnapshot;
use super::memory::cache::Cache;
use super::namespaces::Namespaces;
use super::options::EngineOptions;
use super::pipeline::Pipeline;
use super::state::{EngineState, WriteHistory};
use super::write::{Namespace, Now, Operation, Reference, Target, ValidatorRule, Write};
use crate::compare::{Digester, Kind, ValueDisplay};
use crate::policy::{Config, Mode, qualified};
use crate::report::{Dropped, Report, Seen, Verdict};

pub struct Engine {
    pub(super) config: ArcSwap<Config>,
    options: EngineOptions,
    digester: Digester,
    pub(super) namespaces: RwLock<Namespaces>,
    pub(super) state: Mutex<EngineState>,
}

impl Engine {
    /// `key` must be random and stay in the process: it keys the digests that stand in for values.
    pub fn new(config: Config, key: [u8; 16]) -> Self {
        Self {
            config: ArcSwap::from_pointee(config),
            options: EngineOptions::default(),
            digester: Digester::new(key),
            namespaces: RwLock::default(),
            state: Mutex::default(),
        }
    }

    pub fn with_options(self, options: EngineOptions) -> Self {
        Self { options, ..self }
    }

    pub fn options(&self) -> EngineOptions {
        self.options
    }

    pub fn digester(&self) -> &Digester {
        &self.digester
    }

    /// Shows an object's values as its findings do.
    pub fn values(&self, target: &Target<'_>, now: Now) -> ValueDisplay<'_> {
        let (config, resource) = (self.config.load(), qualified(target.group, target.resource));
        let environment = self.environment(&config, now, Mode::Audit);
        ValueDisplay {
            kind: Kind::of(target.group, target.resource),
            digester: &self.digester,
            identity: environment.object_id(
                &self.namespaces.read(),
                &resource,
                target.namespace,
                target.name,
            ),
            show_values: self.options.show_values,
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    pub fn set_config(&self, config: Config) {
        self.config.store(Arc::new(config));
    }

    pub(super) fn environment<'a>(&'a self, config: &'a Config, now: Now, ceiling: Mode) -> Environment<'a> {
        Environment { config, options: &self.options, digester: &self.digester, now, ceiling }
    }

    /// The mutating stage: annotates a recreated object, or absorbs a cosmetic update. Counts nothing.
    pub fn mutate(&self, write: &Write<'_>, now: Now) -> Option<Patch> {
        if write.dry_run {
            return None;
        }
        let (config, objects) = (self.config.load(), Objects::read(&write.operation)?);
        let (environment, parts) =
            (self.environment(&config, now, Mode::Strict), (write.writer, write.target, write.details));
        let context = WriteContext::new(environment, &self.namespaces.read(), parts, Some(&objects))?;
        match &objects {
            _ if context.mode == Mode::Off => None,
            Objects::Created(new) => Pipeline(&self.state).annotate(context, new),
            Objects::Updated(old, new) => Pipeline(&self.state).absorb(context, old, new),
            Objects::Deleted(_) => None,
        }
    }

    /// The validating stage. A dry run, or a write whose mode is `off`, gets no decision.
    pub fn decide(&self, write: &Write<'_>, now: Now) -> Option<Decision> {
        self.judge(write, now, Mode::Strict)
    }

    /// Like [`Self::decide`], for a write that has already happened: it never acts.
    pub fn observe(&self, write: &Write<'_>, now: Now) -> Option<Decision> {
        self.judge(write, now, Mode::Audit)
    }

    fn judge(&self, write: &Write<'_>, now: Now, ceiling: Mode) -> Option<Decision> {
        if write.dry_run {
            return None;
        }
        let (config, objects) = (self.config.load(), Objects::read(&write.operation));
        if objects.is_none() && matches!(write.operation, Operation::Delete { .. }) {
            self.missed_delete(now);
        }
        let (environment, parts) =
            (self.environment(&config, now, ceiling), (write.writer, write.target, write.details));
        let Some(context) = WriteContext::new(environment, &self.namespaces.read(), parts, objects.as_ref())
        else {
            return Some(Decision::plain(Verdict::Unexamined));
        };
        let pipeline = Pipeline(&self.state);
        match &objects {
            Some(Objects::Created(_)) => pipeline.create(context),
            Some(Objects::Deleted(_)) => self.delete(&context),
            Some(Objects::Updated(old, new)) => pipeline.update(context, old, new),
            None if context.mode == Mode::Off => None,
            // In doubt, it was real work.
            None => Some(pipeline.record(&context, ("update", Verdict::Unexamined), |_, writes| {
                writes.rejecter.note_progress(&context);
            })),
        }
    }

    pub(super) fn delete(&self, context: &WriteContext<'_>) -> Option<Decision> {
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
        self.state.lock().writes.rejecter.suspend_until(now.steady + wait);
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

    /// Says which CREATEs other validating webhooks and policies cover. `None` is "any of them".
    pub fn set_validators(&self, rules: Option<Vec<ValidatorRule>>) {
        self.state.lock().annotator.validators = rules.map_or(Validators::NotListed, Validators::Listed);
    }

    /// Replaces all known references to Services, and then does as [`Self::check_references`].
    pub fn set_references(&self, references: Vec<Reference>, now: Now) -> DanglingUpdate {
        {
            let EngineState { dangling, store, .. } = &mut *self.state.lock();
            dangling.set_references(references, store, now);
        }
        self.check_references(now)
    }

    /// Raises and ends `dangling` findings. Call it again while a reference is undecided, or when rules change.
    pub fn check_references(&self, now: Now) -> DanglingUpdate {
        let (config, namespaces) = (self.config.load(), self.namespaces.read());
        let environment = self.environment(&config, now, Mode::Audit);
        let state = &mut *self.state.lock();
        let update = state.dangling.report(&mut state.store, &environment, &namespaces, &|reference| {
            let (namespace, name) = reference.service();
            state
                .writes
                .recreate
                .deleter(environment.object_id(&namespaces, "services", namespace, name))
                .map(str::to_owned)
        });
        state.fit(&environment);
        update
    }

    /// The state, with its findings ended and expired up to now.
    fn aged(&self, now: Now) -> MutexGuard<'_, EngineState> {
        let mut state = self.state.lock();
        state.store.age(now.steady, &self.config.load().thresholds.findings);
        state
    }

    pub(super) fn snapshot(&self, now: Now) -> FindingsSnapshot {
        let state = self.aged(now);
        state.store.snapshot(&state.totals, None, Some(now))
    }

    /// The controllers that have findings, and those findings, worst first, with their rates as of now.
    pub fn report(&self, now: Now) -> Report {
        self.snapshot(now).into_report()
    }

    /// The report of one controller, as of the last call of [`Self::revisions`] or later. Each rate is that at
    /// the finding's last write, so that the report stands still while nothing is written.
    pub fn report_of(&self, controller: &str) -> Report {
        let snapshot = {
            let state = self.state.lock();
            state.store.snapshot(&state.totals, Some(self.digester.keyed(controller)), None)
        };
        snapshot.into_report()
    }

    /// Each controller that has findings, with a number that moves whenever its report does.
    pub fn revisions(&self, now: Now) -> Vec<(Arc<str>, u64)> {
        self.aged(now).store.revisions()
    }

    pub fn gauges(&self, now: Now) -> Gauges {
        let EngineState { store, writes, .. } = &*self.aged(now);
        let open_breakers =
            writes.rejecter.open_breakers(now.steady) + writes.absorber.open_breakers(now.steady);
        Gauges { open_breakers, findings: store.ongoing() }
    }

    pub fn seen(&self) -> Seen {
        self.state.lock().seen.all()
    }

    pub fn dropped(&self) -> Dropped {
        self.state.lock().dropped
    }

    /// Removes one controller's findings and totals. A loop that is still running raises its finding again.
    pub fn clear(&self, controller: &str) {
        let (id, state) = (self.digester.keyed(controller), &mut *self.state.lock());
        state.store.clear(id);
        state.totals.remove(id);
    }

    /// Carries on from a stored report, on becoming the active replica. Call it before the first write.
    /// It replaces all findings and totals, and forgets all earlier writes.
    pub fn restore(&self, report: Report, now: Now) {
        let config = self.config.load();
        let environment = self.environment(&config, now, Mode::Audit);
        let state = &mut *self.state.lock();
        (state.writes, state.totals) = (WriteHistory::default(), Cache::default());
        state.store.restore(&mut state.totals, report, &environment);
        state.fit(&environment);
    }
}
