//! Probes the guard through the API server for as long as it is active, and judges whether it can be reached.

use std::{convert::Infallible, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::{
    clock,
    cluster::{
        api::Error,
        probe, reports,
        task::{Signals, TaskContext},
    },
};

const PERIOD: Duration = Duration::from_secs(2);
/// After a handover the Service takes a moment to follow, so the first misses are repeated at once.
const QUICK_TRIES: u32 = 10;
const QUICK_PERIOD: Duration = Duration::from_millis(200);
/// Longer than a handover or a hiccup, and short enough to spare writes the timeout within half a minute.
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);

const UNDELIVERED: &str = "the API server does not get through to the guard; check firewalls, network policies, \
                           and the address and CA bundle in the webhook configuration";

/// Whether the API server gets through to this replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reachability {
    Unknown,
    Arrives,
    Lost,
}

/// Whether a probe with this label reaches this very process, and not a replica that the Service still selects.
pub async fn arrives(context: &TaskContext, selector: &str) -> Result<bool, Error> {
    let before = *context.probes.borrow();
    let answer = probe::send(&context.client, selector).await?;
    Ok(answer.is_some() && *context.probes.borrow() != before)
}

pub async fn run(
    context: &TaskContext,
    signals: &Signals,
    reach: &watch::Sender<Reachability>,
) -> Infallible {
    let conclude = |new| reach.send_if_modified(|old| std::mem::replace(old, new) != new);
    let mut misses = 0_u32;
    let mut first_miss = None;
    signals.registered.notified().await;
    loop {
        let (sent, began) = (clock::now().wall, Instant::now());
        let mut period = PERIOD;
        match arrives(context, probe::ANY_REVISION).await {
            Ok(true) => {
                (misses, first_miss) = (0, None);
                context.record(|health| health.probe_arrived(sent, began));
                if conclude(Reachability::Arrives) {
                    tracing::info!("the probe arrives");
                }
            }
            Ok(false) => {
                first_miss.get_or_insert(began);
                misses = misses.saturating_add(1);
                context.record(|health| health.probe_lost(UNDELIVERED.into()));
                if misses <= QUICK_TRIES {
                    context.limiter.wait_for_slot().await;
                    period = QUICK_PERIOD;
                }
            }
            Err(error) => {
                context.limiter.log_failure("probe", &error);
                context.record(|health| health.probe_failed(error.to_string(), Instant::now()));
                // An API server that is down or overloaded says nothing about its path to the guard.
                first_miss = match error {
                    Error::Unreachable { .. } | Error::Refused { code: 429 | 500.., .. } => None,
                    _ => first_miss.or(Some(began)),
                };
                if matches!(error, Error::NoCrd) && reports::define(context).await.is_ok() {
                    signals.reports_lost.notify_one();
                }
            }
        }
        if first_miss.is_some_and(|first| first.elapsed() >= GIVE_UP_AFTER) && conclude(Reachability::Lost) {
            let cause = context.heartbeat().problem;
            tracing::warn!(cause, "the probe does not arrive: keeping only its rule");
        }
        sleep_until(began + period).await;
    }
}
