//! Elects the one active replica.
//!
//! Every write is conditional on the resourceVersion last read, so two replicas cannot both hold it. Expiry is measured
//! on the local monotonic clock from when a renewal was seen, so the clocks of nodes need not agree.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api,
    api::{DeleteParams, PostParams, Preconditions},
    runtime::watcher,
};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::cluster::{
    api::{Error, attempt},
    heartbeat::{Heartbeat, holder},
    names::{FIELD_MANAGER, NAME},
    seen_names::SeenPublisher,
    task::{TaskContext, follow},
};

/// How long a standby waits for a holder that has stopped renewing.
const DURATION_SECONDS: u8 = 15;
const DURATION: Duration = Duration::from_secs(DURATION_SECONDS as u64);
/// A holder that could not renew for this long steps down, well before a standby may step up.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);
/// Short enough that a renewal stuck on a dead connection is tried again before that deadline.
const ONE_TRY: Duration = Duration::from_secs(4);

/// What was last seen of another holder.
struct OtherHolder {
    identity: String,
    renewed: Option<MicroTime>,
    seen: Instant,
}

pub(super) struct Election<'a> {
    context: &'a TaskContext,
    api: Api<Lease>,
    /// The Lease as we last wrote it, and when that write began.
    held: Option<(Lease, Instant)>,
    other_holder: Option<OtherHolder>,
    seen: SeenPublisher,
    /// Whether anybody else may have written reports since this process last did.
    succeeded_another: bool,
}

impl<'a> Election<'a> {
    pub fn new(context: &'a TaskContext) -> Self {
        Self {
            api: Api::namespaced(context.client.clone(), context.placement.lease_namespace()),
            context,
            held: None,
            other_holder: None,
            seen: SeenPublisher::default(),
            succeeded_another: true,
        }
    }

    /// Whether the stored reports may be ahead of this process's memory.
    pub fn succeeded_another(&self) -> bool {
        self.succeeded_another
    }

    pub fn caught_up(&mut self) {
        self.succeeded_another = false;
    }

    /// Takes the Lease whoever holds it, for a caller that knows the holder to be dead.
    pub async fn force_acquire(&mut self) -> Result<(), Error> {
        let live = self.read().await?;
        self.write(live, &self.context.heartbeat()).await
    }

    /// Waits until the Lease is ours. Only a guard outside the cluster gives up, as it has no standby role.
    pub async fn acquire(&mut self) -> Result<(), Error> {
        let ours = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
        let mut changes = pin!(follow(self.context, self.api.clone(), ours));
        loop {
            let heartbeat = self.context.heartbeat();
            match timeout(ONE_TRY, self.claim(&heartbeat)).await {
                Ok(Ok(true)) => return Ok(()),
                Ok(Ok(false)) if !self.context.placement.is_pod() => {
                    return Err(Error::Occupied("another churnguard has taken over this cluster".into()));
                }
                Ok(Err(error)) if !error.is_conflict() => {
                    self.context.limiter.log_failure("write the Lease", &error);
                    sleep(RENEWAL).await;
                }
                _ => drop(timeout(RENEWAL, changes.next()).await),
            }
        }
    }

    /// Renews the Lease, with a fresh heartbeat each time, and returns when it can no longer be counted on.
    pub async fn keep_renewing(&mut self) {
        let mut previous = None;
        let mut due = Instant::now();
        while let Some((_, renewed)) = self.held {
            let renewal = async {
                sleep_until(due).await;
                due = Instant::now() + RENEWAL;
                let heartbeat = Heartbeat { previous, ..self.context.heartbeat() };
                timeout(ONE_TRY, self.renew(&heartbeat)).await
            };
            tokio::select! {
                // A process that wakes from a freeze must step down before it does anything else.
                biased;
                () = sleep_until(renewed + RENEW_DEADLINE) => return,
                outcome = renewal => match outcome {
                    Ok(Ok(true)) => previous = Some(Timestamp::now()),
                    Ok(Ok(false)) => return,
                    _ => previous = None,
                },
            }
        }
    }

    /// Gives the Lease up, if it is still ours, so that a standby need not wait for it to expire.
    pub async fn release(&mut self) -> Result<(), Error> {
        let Some(mut lease) = self.read_own().await? else {
            return Ok(());
        };
        let limiter = &self.context.limiter;
        if self.context.placement.is_pod() {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.context.heartbeat().write(&mut lease);
            let params = post_params();
            let request = self.api.replace(NAME, &params, &lease);
            limiter.write_now("release the Lease", request).await?;
        } else {
            let params = DeleteParams::default().preconditions(Preconditions {
                resource_version: lease.metadata.resource_version,
                uid: None,
            });
            let request = self.api.delete(NAME, &params);
            limiter.write_now("delete the Lease", request).await?;
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<Lease>, Error> {
        attempt("read the Lease", self.api.get_opt(NAME)).await
    }

    async fn read_own(&self) -> Result<Option<Lease>, Error> {
        let live = self.read().await?;
        Ok(live.filter(|lease| holder(lease) == Some(&self.context.identity)))
    }

    /// Returns whether the Lease is still ours.
    async fn renew(&mut self, heartbeat: &Heartbeat) -> Result<bool, Error> {
        let known = self.held.as_ref().map(|(lease, _)| lease.clone());
        match self.write(known, heartbeat).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                // Somebody has edited, deleted or taken it. Only the first two let this term go on.
                let live = self.read().await?;
                let ours = |lease| holder(lease) == Some(&self.context.identity);
                if !live.as_ref().is_none_or(ours) {
                    return Ok(false);
                }
                self.write(live, heartbeat).await.map(|()| true)
            }
            outcome => outcome.map(|()| true),
        }
    }

    /// Takes the Lease if it is free, expired or ours already, and returns whether it did.
    async fn claim(&mut self, heartbeat: &Heartbeat) -> Result<bool, Error> {
        let live = self.read().await?;
        // A deleted Lease says nothing of its holder, who will write it again if alive.
        if let Some(lease) = &live {
            self.note_holder(lease);
        }
        let alive = |other_holder: &OtherHolder| other_holder.seen.elapsed() < DURATION;
        if self.other_holder.as_ref().is_some_and(alive) {
            return Ok(false);
        }
        self.write(live, heartbeat).await.map(|()| true)
    }

    fn note_holder(&mut self, lease: &Lease) {
        let identity = holder(lease);
        let ours = identity == Some(&self.context.identity);
        self.succeeded_another |= !ours;
        let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.clone());
        let known = self.other_holder.take();
        self.other_holder = identity.filter(|_| !ours).map(|identity| {
            let unchanged = |other_holder: &OtherHolder| {
                other_holder.identity == identity && other_holder.renewed == renewed
            };
            known.filter(unchanged).unwrap_or_else(|| OtherHolder {
                identity: identity.into(),
                renewed,
                seen: Instant::now(),
            })
        });
    }

    async fn write(&mut self, live: Option<Lease>, heartbeat: &Heartbeat) -> Result<(), Error> {
        let began = Instant::now();
        let exists = live.is_some();
        let mut lease = live.unwrap_or_default();
        let now = Some(MicroTime(Timestamp::now()));
        // A restarted container finds its own name on the Lease.
        if self.held.is_none() || holder(&lease) != Some(&self.context.identity) {
            self.seen.inherit(&lease);
        }
        if holder(&lease) != Some(&self.context.identity) {
            lease.metadata.name = Some(NAME.into());
            lease.metadata.owner_references = Some(self.context.owners().await?);
            let spec = lease.spec.get_or_insert_default();
            spec.holder_identity = Some(self.context.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        let spec = lease.spec.get_or_insert_default();
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        spec.renew_time = now;
        heartbeat.write(&mut lease);
        self.seen.write(self.context.engine.seen(), &mut lease);
        let request = async {
            if exists {
                self.api.replace(NAME, &post_params(), &lease).await
            } else {
                self.api.create(&post_params(), &lease).await
            }
        };
        let limiter = &self.context.limiter;
        self.held = Some((limiter.write_now("write the Lease", request).await?, began));
        self.other_holder = None;
        Ok(())
    }
}

fn post_params() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) }
}
