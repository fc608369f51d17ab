//! Writes that go on through a fault, and show what it cost them.
//!
//! The writer re-creates one ConfigMap over and over. It comes back annotated only if the guard saw
//! both the DELETE and the CREATE, so each cycle tells whether the guard was working.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::{harness::*, node::Node};

const PAUSE: Duration = Duration::from_millis(100);
/// The webhooks' timeout. A write that took this long probably waited on it.
const TIMEOUT: Duration = Duration::from_secs(1);

struct Cycle {
    began: Instant,
    slowest_write: Duration,
    /// Whether the guard saw it, or `None` if the API server did not take it.
    guarded: Option<bool>,
}

pub struct Steady {
    writer: Actor,
    cycles: Arc<Mutex<Vec<Cycle>>>,
    task: JoinHandle<()>,
}

impl Steady {
    /// Returns once the guard is seeing the writes.
    pub async fn start(node: &Node) -> Self {
        let writer = node.controller("steady", "audit").await;
        let object = objects::config_map("steady", "value");
        writer.apply(&object).await.unwrap();
        let cycles = Arc::<Mutex<Vec<Cycle>>>::default();
        let (actor, record) = (writer.clone(), cycles.clone());
        let task = tokio::spawn(async move {
            loop {
                let cycle = cycle(&actor, &object).await;
                record.lock().push(cycle);
                tokio::time::sleep(PAUSE).await;
            }
        });
        let steady = Self { writer, cycles, task };
        steady.await_guarded(true).await;
        steady.cycles.lock().clear();
        steady
    }

    /// Waits for a run of new cycles that the guard sees, or that it does not.
    pub async fn await_guarded(&self, guarded: bool) {
        let from = Instant::now();
        let as_wanted = |cycle: &Cycle| cycle.began > from && cycle.guarded == Some(guarded);
        eventually(&format!("writes with guarded = {guarded}"), async || {
            let cycles = self.cycles.lock();
            // The guard leaves its annotation off one cycle in ten, so a run cannot be longer than nine.
            let run = cycles.iter().rev().take_while(|cycle| as_wanted(cycle)).count();
            (run >= 4).then_some(())
        })
        .await;
    }

    /// Waits for the guard to work again, prints what the fault cost, and gives the writes that failed.
    pub async fn finish(self, fault: &str) -> Vec<Failure> {
        self.await_guarded(true).await;
        let cycles = self.cycles.lock();
        let (mut unguarded, mut since) = (Duration::ZERO, None);
        for cycle in cycles.iter() {
            match cycle.guarded {
                Some(false) => since = since.or(Some(cycle.began)),
                Some(true) => {
                    unguarded = unguarded.max(cycle.began - since.take().unwrap_or(cycle.began));
                }
                None => {}
            }
        }
        let taken = || cycles.iter().filter(|cycle| cycle.guarded.is_some());
        let slowest = taken().map(|cycle| cycle.slowest_write).max().unwrap();
        let slow: Vec<_> = taken().filter(|cycle| cycle.slowest_write >= TIMEOUT).collect();
        let slow_for =
            slow.last().map_or(Duration::ZERO, |last| last.began + last.slowest_write - slow[0].began);
        println!(
            "\n    {fault}: {} writes, the slowest {} ms; waiting on the timeout for {:.1} s; unguarded for {:.1} s",
            cycles.len() * 2,
            slowest.as_millis(),
            slow_for.as_secs_f64(),
            unguarded.as_secs_f64(),
        );
        self.writer.failures()
    }

    /// As [`Self::finish`], where no write may fail.
    pub async fn expect_no_failure(self, fault: &str) {
        let failures = self.finish(fault).await;
        assert!(failures.is_empty(), "writes failed: {failures:#?}");
    }
}

impl Drop for Steady {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn cycle(writer: &Actor, object: &Value) -> Cycle {
    let began = Instant::now();
    let deleted = writer.delete(object).await;
    let deleting = began.elapsed();
    let created = writer.create(object).await;
    let annotated = |stored: Value| stored["metadata"]["annotations"]["churnguard.dev/recreated"].is_string();
    Cycle {
        began,
        slowest_write: deleting.max(began.elapsed().saturating_sub(deleting)),
        guarded: deleted.and(created).ok().map(annotated),
    }
}
