//! The breakers that absorb: one for each path that a controller keeps rewriting to no effect.

use std::time::Duration;

use crate::compare::Difference;
use crate::engine::cache::RecentList;
use crate::engine::context::WriteContext;
use crate::engine::enforce::breaker::{Breaker, Terms};
use crate::report::Cause;

#[derive(Default)]
pub struct Absorber {
    paths: RecentList<Guarded, 64>,
}

#[derive(Default)]
struct Guarded {
    breaker: Breaker,
    stored: Duration,
}

fn paths<'d>(
    context: &'d WriteContext<'_>,
    difference: &'d Difference<'_>,
) -> impl Iterator<Item = (Cause, u64)> {
    difference.cosmetic().map(|(cause, change)| (cause, context.digester.fast(&change.path)))
}

impl Absorber {
    /// Counts an absorbable write that is being stored.
    pub fn count(&mut self, context: &WriteContext<'_>, difference: &Difference<'_>) {
        let breakers = &context.config.thresholds.breakers;
        for (cause, path) in paths(context, difference) {
            let guarded = self.paths.entry(path);
            guarded.stored = context.now.steady;
            if cause == Cause::Timestamp {
                guarded.breaker.prolong(context.now.steady, breakers.timestamps.within.0);
                guarded
                    .breaker
                    .count(context.now, Terms::absorbing(breakers.timestamps, breakers.timestamps.within.0));
            } else {
                guarded
                    .breaker
                    .count(context.now, Terms::absorbing(breakers.order, breakers.absorb_order_for.0));
            }
        }
    }

    /// Whether every path of an absorbable write has an open breaker, and no heartbeat is repeats.
    pub fn absorbs(&self, context: &WriteContext<'_>, difference: &Difference<'_>) -> bool {
        let (now, heartbeat) = (context.now.steady, context.config.thresholds.breakers.heartbeat_every.0);
        paths(context, difference).all(|(cause, path)| {
            self.paths.get(path).is_some_and(|guarded| {
                guarded.breaker.open(now).is_some()
                    && (cause != Cause::Timestamp || now < guarded.stored + heartbeat)
            })
        })
    }

    pub fn open_until(&self, now: Duration) -> Option<Duration> {
        self.paths.values().filter_map(|guarded| Some(guarded.breaker.open(now)?.until)).max()
    }

    pub fn is_open(&self, now: Duration) -> bool {
        self.open_until(now).is_some()
    }

    pub fn heap_bytes(&self) -> usize {
        self.paths.heap_bytes(|guarded| guarded.breaker.heap_bytes())
    }
}
