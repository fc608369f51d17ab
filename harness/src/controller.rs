//! A controller's work loop as controller-runtime has it: watch, reconcile, requeue, and back off on errors.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::OptionFuture};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Actor, Outcome, PATIENCE};

const FIRST_BACK_OFF: Duration = Duration::from_millis(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(1000);

pub struct Controller {
    actor: Actor,
    watched: Vec<Value>,
    period: Option<Duration>,
    limit: u64,
}

impl Controller {
    pub fn new(actor: &Actor) -> Self {
        Self { actor: actor.clone(), watched: Vec::new(), period: None, limit: u64::MAX }
    }

    /// Reconciles whenever the object of this kind and name changes, even while backing off.
    pub fn watching(mut self, object: &Value) -> Self {
        self.watched.push(object.clone());
        self
    }

    /// Requeues this many milliseconds after the start of each successful reconcile.
    pub fn every_ms(mut self, period: u64) -> Self {
        self.period = Some(Duration::from_millis(period));
        self
    }

    /// Ends after this many successful reconciles.
    pub fn times(mut self, limit: u64) -> Self {
        self.limit = limit;
        self
    }

    /// Starts the loop. `reconcile` gets the actor and the number of successful reconciles so far.
    pub fn run<F>(self, mut reconcile: impl FnMut(Actor, u64) -> F + Send + 'static) -> Running
    where
        F: Future<Output = Outcome<()>> + Send,
    {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let (progress, reconciles) = watch::channel(0);
        let task = tokio::spawn(async move {
            let changed = Arc::new(Notify::new());
            let mut watches = JoinSet::new();
            for object in &self.watched {
                watches.spawn(notify_of_changes(self.actor.clone(), object.clone(), changed.clone()));
            }
            let (mut done, mut back_off) = (0, FIRST_BACK_OFF);
            while done < self.limit {
                let mut requeue = self.period.map(tokio::time::sleep);
                if reconcile(self.actor.clone(), done).await.is_ok() {
                    done += 1;
                    progress.send_replace(done);
                    back_off = FIRST_BACK_OFF;
                } else {
                    requeue = Some(tokio::time::sleep(back_off));
                    back_off = LONGEST_BACK_OFF.min(back_off * 2);
                }
                tokio::select! {
                    biased;
                    () = stopped.cancelled() => break,
                    () = changed.notified() => {}
                    Some(()) = OptionFuture::from(requeue) => {}
                }
            }
        });
        Running { task: AbortOnDropHandle::new(task), stop, reconciles }
    }
}

async fn notify_of_changes(actor: Actor, object: Value, changed: Arc<Notify>) {
    let config =
        watcher::Config::default().fields(&format!("metadata.name={}", super::objects::name(&object)));
    let mut events = watcher(actor.api(&object), config).default_backoff().touched_objects().boxed();
    while events.next().await.is_some() {
        changed.notify_one();
    }
}

/// A controller at work. Dropping it stops it at once, perhaps half way through a reconcile.
pub struct Running {
    task: AbortOnDropHandle<()>,
    stop: CancellationToken,
    reconciles: watch::Receiver<u64>,
}

impl Running {
    /// How many reconciles have succeeded.
    pub fn reconciles(&self) -> u64 {
        *self.reconciles.borrow()
    }

    /// Waits until this many reconciles have succeeded, for as long as they keep coming.
    pub async fn reach(&self, count: u64) {
        let mut reconciles = self.reconciles.clone();
        while *reconciles.borrow_and_update() < count {
            let progress = tokio::time::timeout(PATIENCE, reconciles.changed()).await;
            assert!(
                matches!(progress, Ok(Ok(()))),
                "stuck after {} of {count} reconciles",
                self.reconciles()
            );
        }
    }

    /// Lets the current reconcile finish, and returns how many succeeded.
    pub async fn stop(self) -> u64 {
        self.stop.cancel();
        self.task.await.unwrap();
        *self.reconciles.borrow()
    }
}
