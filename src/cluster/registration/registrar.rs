//! Writes the configurations whenever what they depend on changes, and proves that the API server has loaded them.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    configuration::STAGES,
    coverage,
    desired::{Address, DesiredWebhooks, Endpoint, WebhookInputs},
    discovery::ServedResources,
    prober::{self, Reachability},
    stored::{StoredConfiguration, bring_up_to_date},
};
use crate::{
    clock,
    cluster::{
        api::Error,
        task::{Signals, TaskContext},
    },
    compare::Stage,
    policy::Config,
};

/// A watch says when our configurations change. This is for when it has failed to.
const RESYNC: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(2);
/// A refused mutating configuration is tried again after a pause that doubles up to this. Some platforms never take it.
const LAST_RETRY_IF_REFUSED: Duration = Duration::from_mins(10);
const CONFIG_POLL: Duration = Duration::from_millis(250);

pub struct Registrar<'a> {
    context: &'a TaskContext,
    endpoint: watch::Receiver<Endpoint>,
    served: watch::Receiver<Option<ServedResources>>,
    reach: watch::Receiver<Reachability>,
    /// Whether a missing right is still fatal.
    strict: bool,
    /// Whether this term has registered yet.
    registered: bool,
    /// By stage, the revision that the API server is known to have loaded.
    proven: [Option<String>; 2],
    refused: Option<RefusedRevision>,
}

/// A revision of the mutating configuration that the cluster would not take.
struct RefusedRevision {
    revision: String,
    at: Instant,
    pause: Duration,
}

impl<'a> Registrar<'a> {
    pub fn new(
        context: &'a TaskContext,
        endpoint: watch::Receiver<Endpoint>,
        served: watch::Receiver<Option<ServedResources>>,
        reach: watch::Receiver<Reachability>,
        strict: bool,
    ) -> Self {
        Self {
            context,
            endpoint,
            served,
            reach,
            strict,
            registered: false,
            proven: [None, None],
            refused: None,
        }
    }

    pub async fn run(mut self, signals: &Signals) -> Error {
        // Without discovery, a new leader would shrink the rules for a moment.
        let _ = self.served.wait_for(Option::is_some).await;
        let mut retry = FIRST_RETRY;
        loop {
            let config = self.context.engine.config();
            let settled = match self.reconcile(&config, signals).await {
                Ok(settled) => settled,
                Err(error @ Error::Occupied(_)) => return error,
                Err(error @ Error::Forbidden { .. }) if self.strict => return error,
                Err(error) => {
                    if !error.is_conflict() {
                        self.context.limiter.log_failure("register the webhooks", &error);
                    }
                    false
                }
            };
            let pause = if settled { RESYNC } else { retry };
            retry = (pause * 2).min(LAST_RETRY);
            if settled {
                retry = FIRST_RETRY;
            }
            self.wait(pause, &config, signals).await;
        }
    }

    async fn wait(&mut self, pause: Duration, config: &Arc<Config>, signals: &Signals) {
        let reloaded = async {
            let began = Instant::now();
            while began.elapsed() < pause && Arc::ptr_eq(config, &self.context.engine.config()) {
                sleep(CONFIG_POLL.min(pause)).await;
            }
        };
        tokio::select! {
            () = reloaded => {}
            () = signals.registration_changed.notified() => {}
            Ok(()) = self.endpoint.changed() => {}
            Ok(()) = self.served.changed() => {}
            Ok(()) = self.reach.changed() => {}
        }
    }

    /// Returns whether there is nothing left to do until something changes.
    async fn reconcile(&mut self, config: &Config, signals: &Signals) -> Result<bool, Error> {
        let context = self.context;
        let endpoint = self.endpoint.borrow_and_update().clone();
        let reach = *self.reach.borrow_and_update();
        let served = self.served.borrow_and_update().clone();

        let validating = StoredConfiguration::read(&context.client, Stage::Validating).await?;
        let problem = self.examine(validating.as_ref(), &endpoint)?;
        let full = !validating.as_ref().is_some_and(StoredConfiguration::is_off)
            && match reach {
                Reachability::Arrives => true,
                Reachability::Lost => false,
                // A new leader keeps what its predecessor had.
                Reachability::Unknown => validating
                    .as_ref()
                    .is_some_and(|stored| stored.is_at(&endpoint.address) && coverage::has_rules(stored)),
            };
        let inputs = WebhookInputs {
            endpoint: &endpoint,
            config,
            served: &served.filter(|_| full).unwrap_or_default(),
            own_namespace: context.placement.own_namespace(),
        };
        let desired = STAGES.map(|stage| inputs.desired(stage));
        let written = self.register(Stage::Validating, &endpoint.address, &desired[0], validating).await?;
        self.register_mutating(&endpoint.address, &desired[1]).await?;
        self.strict = false;
        if !std::mem::replace(&mut self.registered, true) {
            signals.registered.notify_one();
        }
        if reach != Reachability::Arrives {
            return Ok(true);
        }

        for (stage, desired) in STAGES.into_iter().zip(desired) {
            let proven = &mut self.proven[stage as usize];
            if proven.is_none() && (stage == Stage::Validating || self.refused.is_none()) {
                context.limiter.wait_for_slot().await;
                if !prober::arrives(context, &desired.revision).await? {
                    return Ok(false);
                }
                *proven = Some(desired.revision);
            }
        }
        context.state.send_if_modified(|state| {
            std::mem::replace(&mut state.ca_bundle, endpoint.ca_bundle) != state.ca_bundle
        });
        if full && !problem && signals.knows_namespaces() {
            context.record(|health| health.rules_proven(clock::now().wall));
        }
        // The next pass shows whether the write has mended the problem.
        Ok(!(problem && written))
    }

    /// Returns whether it had to write.
    async fn register(
        &mut self,
        stage: Stage,
        address: &Address,
        desired: &DesiredWebhooks,
        stored: Option<StoredConfiguration>,
    ) -> Result<bool, Error> {
        self.proven[stage as usize].take_if(|proven| stored.is_none() || *proven != desired.revision);
        bring_up_to_date(self.context, stage, address, desired, stored.as_ref()).await
    }

    /// A refusal is no error here, since the validating stage finds and rejects without the mutating one.
    async fn register_mutating(&mut self, address: &Address, desired: &DesiredWebhooks) -> Result<(), Error> {
        let same = self.refused.as_ref().filter(|refused| refused.revision == desired.revision);
        if same.is_some_and(|refused| refused.at.elapsed() < refused.pause) {
            return Ok(());
        }
        let pause = same.map_or(LAST_RETRY, |refused| (refused.pause * 2).min(LAST_RETRY_IF_REFUSED));
        let outcome = match StoredConfiguration::read(&self.context.client, Stage::Mutating).await {
            Ok(stored) => self.register(Stage::Mutating, address, desired, stored).await,
            Err(error) => Err(error),
        };
        let cause = match outcome {
            Ok(_) => None,
            Err(error) if error.is_refusal() => Some(error.to_string()),
            Err(error) => return Err(error),
        };
        if cause.is_some() && self.refused.is_none() {
            tracing::warn!(cause, "the mutating configuration is refused: nothing is annotated or absorbed");
        }
        let revision = desired.revision.clone();
        self.refused = cause.is_some().then(|| RefusedRevision { revision, at: Instant::now(), pause });
        self.context.record(|health| health.mutating_refused = cause);
        Ok(())
    }

    /// Records and returns whether writes may be passing the guard by. Fails if another guard has taken its place.
    fn examine(&self, stored: Option<&StoredConfiguration>, endpoint: &Endpoint) -> Result<bool, Error> {
        let problem = match stored {
            None => Some("the guard's webhook configuration is missing".into()),
            Some(stored) => {
                let replaced = self.registered && !stored.is_at(&endpoint.address);
                if !self.context.placement.is_pod() && (replaced || stored.is_installed()) {
                    return Err(stored.occupied());
                }
                coverage::problem(stored)
            }
        };
        let found = problem.is_some();
        if let Some(why) = problem {
            self.context.record(|health| health.rules_lost(why));
        }
        Ok(found)
    }
}
