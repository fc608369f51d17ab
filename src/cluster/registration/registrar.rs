//! Writes the configurations whenever what they depend on changes, and proves that the API server has loaded them.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    configuration::STAGES,
    coverage,
    desired::{Endpoint, WebhookInputs},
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
}

impl<'a> Registrar<'a> {
    pub fn new(
        context: &'a TaskContext,
        endpoint: watch::Receiver<Endpoint>,
        served: watch::Receiver<Option<ServedResources>>,
        reach: watch::Receiver<Reachability>,
        strict: bool,
    ) -> Self {
        Self { context, endpoint, served, reach, strict, registered: false, proven: [None, None] }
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
        let mutating = StoredConfiguration::read(&context.client, Stage::Mutating).await?;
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
        let mut written = false;
        for (index, stored) in [validating, mutating].iter().enumerate() {
            let (stage, desired) = (STAGES[index], &desired[index]);
            self.proven[index].take_if(|proven| stored.is_none() || *proven != desired.revision);
            written |= bring_up_to_date(context, stage, &endpoint.address, desired, stored.as_ref()).await?;
        }
        self.strict = false;
        if !std::mem::replace(&mut self.registered, true) {
            signals.registered.notify_one();
        }
        if reach != Reachability::Arrives {
            return Ok(true);
        }

        for (proven, desired) in self.proven.iter_mut().zip(desired) {
            if proven.is_none() {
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
