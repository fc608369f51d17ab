//! One replica's life in a cluster: it waits for the Lease, runs the active guard's tasks, and hands over.

use std::{sync::Arc, time::Duration};

use kube::Client;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::election::Election;
use crate::{
    clock,
    cluster::{
        api::{Error, WriteLimiter},
        events,
        registration::{self, Endpoint},
        reports::{self, Publisher},
        task::{Placement, ReplicaHealth, ReplicaState, ServerHooks, Signals, TaskContext},
        watches,
    },
    engine::{Engine, Notice},
};

/// How long the last reports may take. In a pod this delays the handover, which must stay under five seconds.
const FLUSH_IN_POD: Duration = Duration::from_millis(2_500);
const FLUSH_OUTSIDE: Duration = Duration::from_secs(10);
/// For each step of cleaning up. A test suite may well have stopped its API server first.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ReplicaSettings {
    pub client: Client,
    pub engine: Arc<Engine>,
    /// Unique among the replicas: the pod's name.
    pub identity: String,
    pub placement: Placement,
    /// Where the API server is to call. The registration follows each new value.
    pub endpoint: watch::Receiver<Endpoint>,
    pub hooks: ServerHooks,
}

/// One replica of the guard.
pub struct Replica {
    context: TaskContext,
    endpoint: watch::Receiver<Endpoint>,
}

impl Replica {
    pub fn new(settings: ReplicaSettings) -> Self {
        settings.engine.expect_namespaces();
        Self {
            endpoint: settings.endpoint,
            context: TaskContext {
                client: settings.client,
                engine: settings.engine,
                identity: settings.identity,
                placement: settings.placement,
                probes: settings.hooks.probes,
                on_notice: settings.hooks.on_notice,
                on_discovery: settings.hooks.on_discovery,
                losses: settings.hooks.losses,
                limiter: WriteLimiter::new(settings.hooks.on_write_error),
                state: watch::Sender::default(),
                health: Mutex::default(),
            },
        }
    }

    pub fn state(&self) -> watch::Receiver<ReplicaState> {
        self.context.state.subscribe()
    }

    /// Takes part until `shutdown`, then writes the last reports and gives up the Lease.
    ///
    /// A pod never gives up. Outside the cluster, lacking a right at the start or meeting another guard is an error.
    pub async fn run(
        self,
        mut notices: mpsc::Receiver<Notice>,
        shutdown: CancellationToken,
    ) -> Result<(), Error> {
        let mut election = Election::new(&self.context);
        let outside = !self.context.placement.is_pod();
        if outside {
            let entry = async {
                registration::refuse_if_occupied(&self.context.client).await?;
                election.force_acquire().await
            };
            let entered = shutdown.run_until_cancelled(Box::pin(entry)).await;
            entered.transpose()?;
        }
        let outcome = Box::pin(self.serve_terms(&mut election, &mut notices, &shutdown)).await;
        let clean_up = async {
            if outside {
                let address = self.endpoint.borrow().address.clone();
                registration::unregister(&self.context, &address).await?;
            }
            election.release().await
        };
        match timeout(CLEAN_UP_TIMEOUT, Box::pin(clean_up)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "could not clean up in the cluster"),
            Err(_) => tracing::warn!("could not clean up in the cluster: it does not answer"),
        }
        outcome
    }

    async fn serve_terms(
        &self,
        election: &mut Election<'_>,
        notices: &mut mpsc::Receiver<Notice>,
        shutdown: &CancellationToken,
    ) -> Result<(), Error> {
        let mut first = true;
        while let Some(acquired) = shutdown.run_until_cancelled(Box::pin(election.acquire())).await {
            acquired?;
            tracing::info!(identity = self.context.identity, "holding the Lease");
            let term = LeaseTerm {
                restore: election.succeeded_another(),
                // Later terms follow outages, and an API server that has just started refuses everything.
                strict: std::mem::take(&mut first) && !self.context.placement.is_pod(),
            };
            let outcome = tokio::select! {
                biased;
                () = election.keep_renewing() => None,
                outcome = self.serve(term, notices, shutdown) => Some(outcome),
            };
            self.context.record(|health| *health = ReplicaHealth::default());
            if let Some(outcome) = outcome {
                // A replica that is leaving stays active: it answers reviews until its successor does.
                return outcome;
            }
            tracing::warn!("lost the Lease");
            if self.context.state.send_replace(ReplicaState::default()).active {
                election.caught_up();
            }
        }
        Ok(())
    }

    /// The tasks of the active replica. Each term starts its watches afresh, so none is left backing off.
    async fn serve(
        &self,
        term: LeaseTerm,
        notices: &mut mpsc::Receiver<Notice>,
        shutdown: &CancellationToken,
    ) -> Result<(), Error> {
        let context = &self.context;
        let Some(publisher) = shutdown.run_until_cancelled(self.take_over(term)).await else {
            return Ok(());
        };
        let mut publisher = publisher?;
        context.state.send_modify(|state| state.active = true);
        let signals = Signals::default();
        let endpoint = self.endpoint.clone();
        tokio::select! {
            () = shutdown.cancelled() => {}
            error = registration::maintain(context, endpoint, &signals, term.strict) => return Err(error),
            never = watches::feed(context, &signals) => match never {},
            never = publisher.run(&signals) => match never {},
            never = events::publish(context, notices) => match never {},
        }
        context.record(|health| health.rules_lost("the guard is stopping".into()));
        let limit = if context.placement.is_pod() { FLUSH_IN_POD } else { FLUSH_OUTSIDE };
        if !matches!(timeout(limit, publisher.flush()).await, Ok(Ok(()))) {
            tracing::warn!("the latest counts of some reports were not stored");
        }
        Ok(())
    }

    /// Makes sure that reports can be stored, and carries on from those that are.
    async fn take_over(&self, term: LeaseTerm) -> Result<Publisher<'_>, Error> {
        let context = &self.context;
        let stored = loop {
            match reports::define_and_list(context).await {
                Ok(stored) => break stored,
                Err(error @ Error::Forbidden { .. }) if term.strict => return Err(error),
                Err(error) => {
                    context.limiter.log_failure("open the reports", &error);
                    context.record(|health| health.report_problem = Some(error.to_string()));
                    sleep(Duration::from_secs(2)).await;
                }
            }
        };
        let publisher = Publisher::new(context, &stored);
        if term.restore {
            context.engine.restore(stored.into_report(), clock::now());
        }
        Ok(publisher)
    }
}

/// One unbroken spell of holding the Lease.
#[derive(Clone, Copy)]
struct LeaseTerm {
    /// Whether the stored reports are ahead of the engine.
    restore: bool,
    /// Whether a missing right ends the process, for the person who has just started it to see.
    strict: bool,
}
