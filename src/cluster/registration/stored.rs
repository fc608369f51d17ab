//! Reads, writes and deletes our webhook configurations in the cluster.

use k8s_openapi::api::admissionregistration::v1::MutatingWebhook;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ObjectMeta, Preconditions},
};

use super::{
    configuration::{STAGES, WebhookConfiguration},
    desired::{Address, DesiredWebhooks},
    last_applied::LastApplied,
};
use crate::{
    cluster::{
        api::{Error, apply, attempt},
        names::NAME,
        task::TaskContext,
    },
    compare::Stage,
    report::printable,
};

/// Set by a person, to `true`: the guard keeps only the probe's rule.
pub const OFF: &str = "churnguard.dev/off";
const ADDRESS: &str = "churnguard.dev/address";
const LEASE_NAMESPACE: &str = "churnguard.dev/lease-namespace";
const LAST_APPLIED: &str = "churnguard.dev/applied";

fn api(client: &Client, stage: Stage) -> Api<WebhookConfiguration> {
    Api::all_with(client.clone(), &stage)
}

/// One of our configurations as the cluster has it.
pub struct StoredConfiguration(WebhookConfiguration);

impl StoredConfiguration {
    pub async fn read(client: &Client, stage: Stage) -> Result<Option<Self>, Error> {
        let api = api(client, stage);
        let found = attempt("read the guard's webhook configuration", api.get_opt(NAME)).await?;
        Ok(found.map(Self))
    }

    /// Where the guard that wrote this runs, without its token.
    pub fn address(&self) -> &str {
        self.annotation(ADDRESS)
    }

    pub fn lease_namespace(&self) -> &str {
        self.annotation(LEASE_NAMESPACE)
    }

    pub fn is_installed(&self) -> bool {
        self.webhooks().any(|webhook| webhook.client_config.service.is_some())
    }

    pub(super) fn is_at(&self, address: &Address) -> bool {
        self.address() == address.to_string()
    }

    pub(super) fn is_off(&self) -> bool {
        self.annotation(OFF) == "true"
    }

    pub(super) fn last_applied(&self) -> LastApplied {
        LastApplied::parse(self.annotation(LAST_APPLIED))
    }

    pub(super) fn webhook(&self, name: &str) -> Option<&MutatingWebhook> {
        self.webhooks().find(|webhook| webhook.name == name)
    }

    /// The refusal for a guard outside the cluster that meets this registration.
    pub(super) fn occupied(&self) -> Error {
        let at = printable(self.address());
        Error::Occupied(if self.is_installed() {
            format!(
                "this cluster has an installed guard ({at}); read it with `churnguard report`, or uninstall it first"
            )
        } else {
            format!("another `churnguard serve` guards this cluster, at {at}; stop it first")
        })
    }

    pub(super) fn webhooks(&self) -> impl Iterator<Item = &MutatingWebhook> {
        self.0.webhooks.iter()
    }

    fn annotation(&self, key: &str) -> &str {
        self.0.annotations().get(key).map_or("", String::as_str)
    }
}

/// Writes a configuration, unless `stored` was last applied with the same values, and returns whether it did.
pub async fn bring_up_to_date(
    context: &TaskContext,
    stage: Stage,
    address: &Address,
    desired: &DesiredWebhooks,
    stored: Option<&StoredConfiguration>,
) -> Result<bool, Error> {
    let applied = LastApplied::of(&desired.webhooks);
    let earlier = stored.map(StoredConfiguration::last_applied).unwrap_or_default();
    if earlier == applied {
        return Ok(false);
    }
    let webhooks = desired.webhooks.iter().map(|webhook| {
        match stored.and_then(|stored| stored.webhook(&webhook.name)) {
            Some(stored) => earlier.merge(webhook, stored),
            None => webhook.clone(),
        }
    });
    let annotations = [
        (ADDRESS, address.to_string()),
        (LEASE_NAMESPACE, context.placement.lease_namespace().to_owned()),
        (LAST_APPLIED, applied.text()),
    ];
    let metadata = ObjectMeta {
        name: Some(NAME.to_owned()),
        // The merge holds only for the version that was read.
        resource_version: stored.and_then(|stored| stored.0.resource_version()),
        owner_references: Some(context.owners().await?),
        labels: Some([("app.kubernetes.io/name".to_owned(), NAME.to_owned())].into()),
        annotations: Some(annotations.map(|(key, value)| (key.to_owned(), value)).into()),
        ..ObjectMeta::default()
    };
    let configuration = WebhookConfiguration::new(stage, metadata, webhooks.collect());
    let api = api(&context.client, stage);
    let request = apply(&api, NAME, &configuration);
    context.limiter.write("register the webhooks", request).await?;
    Ok(true)
}

/// Deletes the configurations, unless another guard has made them its own.
pub async fn unregister(context: &TaskContext, address: &Address) -> Result<(), Error> {
    for stage in STAGES {
        let stored = match StoredConfiguration::read(&context.client, stage).await {
            // Then it could not be registered either.
            Err(Error::Forbidden { .. }) if stage == Stage::Mutating => None,
            read => read?,
        };
        if let Some(StoredConfiguration(ours)) = stored.filter(|stored| stored.is_at(address)) {
            let params = DeleteParams::default()
                .preconditions(Preconditions { uid: ours.uid(), resource_version: None });
            let api = api(&context.client, stage);
            let request = api.delete_opt(NAME, &params);
            let action = "unregister the webhooks";
            context.limiter.write_now(action, request).await?;
        }
    }
    Ok(())
}
