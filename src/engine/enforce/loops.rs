//! Which useless writes amount to a loop, and the progress that ends one.

use std::time::Duration;

use super::breaker::Rejections;
use super::missing::Overlap;
use crate::engine::context::WriteContext;
use crate::engine::memory::budget::Part;
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::engine::memory::recent_list::RecentList;
use crate::engine::memory::recent_times::RecentTimes;
use crate::engine::writers;
use crate::policy::Rate;

#[derive(Default)]
pub struct Loops {
    runs: Cache<RepeatRun>,
    /// By controller and namespace. Progress removes the entry, and so voids every run that was counted under it.
    scopes: Cache<LoopScope>,
    /// By controller: a serial number that moves with its progress in any namespace.
    progress: Cache<u64>,
    /// By the uid of a repeated object or of its owner: the scopes that a change to it clears, with their controllers.
    owners: Cache<RecentList<u64, 4>>,
    serial: u64,
}

#[derive(Default)]
struct LoopScope {
    serial: u64,
    was_rejected: bool,
}

/// One controller's useless writes to one object, with no progress between them.
#[derive(Default)]
pub struct RepeatRun {
    scope_serial: u64,
    progress_serial: u64,
    began: Duration,
    times: RecentTimes,
    /// When it was last tried, if that attempt went through. A long pause after that ends the run. A pause after a
    /// rejection does not, because the client is only backing off.
    pub last_allowed: Option<Duration>,
    pub is_loop: bool,
    pub rejections: Rejections,
    pub overlap: Overlap,
}

impl CacheValue for RepeatRun {
    fn heap_bytes(&self) -> usize {
        self.times.heap_bytes() + self.overlap.heap_bytes()
    }

    fn is_suspect(&self) -> bool {
        self.is_loop
    }
}

impl CacheValue for LoopScope {
    fn is_suspect(&self) -> bool {
        self.was_rejected
    }
}

impl CacheValue for RecentList<u64, 4> {
    fn heap_bytes(&self) -> usize {
        RecentList::heap_bytes(self, |_| 0)
    }
}

/// Names a run: whose writes, of which kind, and the rate that makes them a loop.
#[derive(Clone, Copy)]
pub struct RunKey {
    pub id: u64,
    pub controller_id: u64,
    pub rate: Rate,
}

fn scope_key(context: &WriteContext<'_>, controller_id: u64, namespace: &str) -> u64 {
    context.digester.fast((controller_id, namespace))
}

impl Loops {
    /// Counts a useless write. The run is a loop once it reaches its rate and has gone on for `least`.
    pub fn count(&mut self, context: &WriteContext<'_>, key: RunKey, least: Duration) {
        let (now, next_serial) = (context.now.steady, self.serial + 1);
        let scope = scope_key(context, key.controller_id, context.namespace);
        let scope_serial = self.scopes.change(scope, context.namespace_stamp(), |scope| {
            if scope.serial == 0 {
                (scope.serial, self.serial) = (next_serial, next_serial);
            }
            scope.serial
        });
        let progress_serial =
            self.progress.change(key.controller_id, context.lasting_stamp(), |serial| *serial);
        let is_newly_at_rate = self.runs.change(key.id, context.stamp, |run| {
            if !run.is_current(scope_serial, key.rate, now) {
                *run = RepeatRun { scope_serial, progress_serial, began: now, ..RepeatRun::default() };
            }
            // Useless writes that alternate with real work anywhere are part of that work.
            if std::mem::replace(&mut run.progress_serial, progress_serial) != progress_serial {
                run.times = RecentTimes::default();
            }
            let was_at_rate = run.times.len() >= key.rate.count.get().into();
            let is_at_rate = run.times.hit(now, key.rate);
            run.is_loop |= is_at_rate && now >= run.began + least;
            run.last_allowed = Some(now);
            is_at_rate && !was_at_rate
        });
        if is_newly_at_rate {
            self.follow_owners(context, key.controller_id);
        }
    }

    /// Gives the run to `attempt` if it is a loop.
    pub fn with_loop<R>(
        &mut self,
        context: &WriteContext<'_>,
        key: RunKey,
        attempt: impl FnOnce(&mut RepeatRun) -> R,
    ) -> Option<R> {
        let run = self.runs.get(key.id).filter(|run| run.is_loop)?;
        let scope = self.scopes.get(scope_key(context, key.controller_id, context.namespace))?;
        run.is_current(scope.serial, key.rate, context.now.steady)
            .then(|| self.runs.amend(key.id, context.stamp, attempt))?
    }

    pub fn end(&mut self, key: RunKey) {
        self.runs.remove(key.id);
    }

    pub fn note_rejection(&mut self, context: &WriteContext<'_>) {
        let scope = scope_key(context, context.controller_id, context.namespace);
        self.scopes.amend(scope, context.namespace_stamp(), |scope| scope.was_rejected = true);
        self.follow_owners(context, context.controller_id);
    }

    fn follow_owners(&mut self, context: &WriteContext<'_>, controller_id: u64) {
        let scope = scope_key(context, controller_id, context.namespace);
        for uid in context.meta().into_iter().flat_map(|meta| meta.owner_uids().take(8).chain([meta.uid])) {
            self.owners.change(context.digester.fast(uid), context.namespace_stamp(), |scopes| {
                *scopes.entry(scope) = controller_id;
            });
        }
    }

    /// Clears the writer's loops in this namespace, at cluster scope and in its own namespace, since any reconcile
    /// may write to the last two. Says whether one of them was being rejected.
    pub fn note_progress(&mut self, context: &WriteContext<'_>) -> bool {
        let id = context.controller_id;
        if self.progress.amend(id, context.lasting_stamp(), |serial| *serial += 1).is_none() {
            return false;
        }
        let namespaces =
            [context.subject().namespace, "", writers::own_namespace(context.controller).unwrap_or_default()];
        namespaces.map(|namespace| self.clear(scope_key(context, id, namespace))).contains(&true)
    }

    /// Clears other controllers' loops on this object and on its children, which now have real work to do.
    /// Gives the controllers that were being rejected.
    pub fn note_request_for_work(&mut self, context: &WriteContext<'_>) -> Vec<u64> {
        let scopes = self.owners.get(context.uid()).into_iter().flat_map(RecentList::iter);
        let scopes: Vec<_> =
            scopes.map(|(scope, &id)| (scope, id)).filter(|&(_, id)| id != context.controller_id).collect();
        scopes.into_iter().filter(|&(scope, _)| self.clear(scope)).map(|(_, id)| id).collect()
    }

    fn clear(&mut self, scope: u64) -> bool {
        self.scopes.remove(scope).is_some_and(|scope| scope.was_rejected)
    }

    pub fn parts(&mut self) -> [Part<'_>; 4] {
        [(4, &mut self.runs), (2, &mut self.scopes), (1, &mut self.progress), (1, &mut self.owners)]
    }
}

impl RepeatRun {
    fn is_current(&self, scope_serial: u64, rate: Rate, now: Duration) -> bool {
        self.scope_serial == scope_serial
            && self.last_allowed.is_none_or(|last| now <= last + rate.longest_pause())
    }
}
