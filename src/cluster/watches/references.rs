//! Checks the APIServices, webhooks and conversion webhooks against the Services that they call.
//!
//! Only the references are kept, and the names of Services: a cluster's CRDs alone can run to hundreds of megabytes.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::Service, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{MissedTickBehavior, interval};

use super::{cache::WatchCache, webhook_updates::WebhookUpdates};
use crate::{
    clock,
    cluster::{
        names::NAME,
        registration::{STAGES, configuration_resource},
        task::{Signals, TaskContext, follow_or_note_loss},
    },
    compare::Json,
    engine::Reference,
    policy::qualified,
};

/// How long after a change the guard may learn of it from a watch.
pub const WATCH_LAG: Duration = Duration::from_secs(2);
const PERIOD: Duration = Duration::from_millis(200);
/// A page of a listing is held whole, and one CRD can be over a megabyte.
const CRD_PAGE: u32 = 4;

/// A CRD without its schemas.
#[derive(Clone, Debug, Serialize, Deserialize, Resource)]
#[resource(inherit = CustomResourceDefinition)]
struct CrdConversion {
    metadata: ObjectMeta,
    spec: CrdConversionSpec,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct CrdConversionSpec {
    #[serde(default)]
    conversion: Value,
}

#[derive(Default)]
struct ReferenceCaches {
    services: WatchCache<()>,
    definitions: WatchCache<Vec<Reference>>,
    api_services: WatchCache<Vec<Reference>>,
    /// By stage.
    webhooks: [WatchCache<Vec<Reference>>; 2],
}

pub async fn feed(context: &TaskContext, signals: &Signals) {
    let client = || context.client.clone();
    let definition = ApiResource::erase::<CrdConversion>(&());
    let api_service = ApiResource::erase::<APIService>(&());
    let services = Api::<PartialObjectMeta<Service>>::all(client());
    let mut services = pin!(follow_or_note_loss(context, services, Config::default()));
    let small_pages = Config::default().page_size(CRD_PAGE);
    let mut definitions =
        pin!(follow_or_note_loss(context, Api::<CrdConversion>::all(client()), small_pages));
    let api_services = Api::<DynamicObject>::all_with(client(), &api_service);
    let mut api_services = pin!(follow_or_note_loss(context, api_services, Config::default()));
    let mut webhooks = futures::stream::select_all(STAGES.map(|stage| {
        let events = follow_or_note_loss(
            context,
            Api::<DynamicObject>::all_with(client(), &configuration_resource(stage)),
            Config::default(),
        );
        events.map(move |event| (stage, event)).boxed()
    }));

    let (mut known, mut updates, mut changed) =
        (ReferenceCaches::default(), WebhookUpdates::default(), false);
    let mut config = context.engine.config();
    let mut beat = interval(PERIOD);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(event) = services.next() => changed |= known.services.update(&event, |_| ()),
            Some(event) = definitions.next() => {
                if known.definitions.update(&event, |object| references(&definition, object)) {
                    changed = true;
                    signals.apis_changed.notify_one();
                }
            }
            Some(event) = api_services.next() => {
                if known.api_services.update(&event, |object| references(&api_service, object)) {
                    changed = true;
                    signals.apis_changed.notify_one();
                }
            }
            Some((stage, event)) = webhooks.next() => {
                let cache = &mut known.webhooks[stage as usize];
                changed |= cache.update(&event, |object| references(&configuration_resource(stage), object));
                if concerns_us(&event) {
                    signals.registration_changed.notify_one();
                }
                updates.observe(context, stage, &event);
            }
            _ = beat.tick() => {
                // A new configuration may silence a finding, or stop doing so.
                let last_config = std::mem::replace(&mut config, context.engine.config());
                if changed || !Arc::ptr_eq(&last_config, &config) {
                    changed = !known.tell(context);
                }
            }
        }
    }
}

fn concerns_us(event: &Event<DynamicObject>) -> bool {
    match event {
        Event::Apply(object) | Event::Delete(object) => object.name_any() == NAME,
        _ => matches!(event, Event::InitDone),
    }
}

impl ReferenceCaches {
    /// Brings the engine up to date, and returns false if it will have to again with no further event.
    fn tell(&self, context: &TaskContext) -> bool {
        let [validating, mutating] = &self.webhooks;
        let sources = [&self.definitions, &self.api_services, validating, mutating];
        if !self.services.is_listed() || !sources.iter().all(|source| source.is_listed()) {
            return true;
        }
        let with_service = |reference: &Reference| {
            let (namespace, name) = reference.service();
            Reference { service_exists: self.services.get(namespace, name).is_some(), ..reference.clone() }
        };
        let references = sources.into_iter().flat_map(WatchCache::values).flatten().map(with_service);
        let update = context.engine.set_references(references.collect(), clock::now());
        update.notices.into_iter().for_each(&context.on_notice);
        context
            .record(|health| health.undecided_since = update.undecided_since.map(|since| since - WATCH_LAG));
        update.undecided_since.is_none()
    }
}

fn references(resource: &ApiResource, object: &impl Serialize) -> Vec<Reference> {
    let text = serde_json::to_string(object).unwrap_or_default();
    let resource = qualified(&resource.group, &resource.plural);
    let found = Json::parse(&text).map(|object| Reference::all_in(&resource, &object));
    found.unwrap_or_default()
}
