//! Checks the APIServices, webhooks and conversion webhooks against the Services that they call.
//!
//! Only the references are kept, and the names of Services: a cluster's CRDs alone can run to hundreds of megabytes.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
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
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::{cache::WatchCache, webhook_updates::WebhookUpdates};
use crate::{
    clock,
    cluster::{
        names::NAME,
        registration::{STAGES, configuration_resource},
        task::{Signals, TaskContext, follow},
    },
    compare::Json,
    engine::{Now, Reference},
    policy::qualified,
};

/// How long after a change the guard may learn of it from a watch.
pub const WATCH_LAG: Duration = Duration::from_secs(2);
/// An install or uninstall handles the Service and what points to it one after the other, and leaves nothing dangling.
const GRACE: Duration = Duration::from_secs(5);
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
    /// For each broken reference, when it broke and when its grace ends.
    broken: BTreeMap<Reference, (Timestamp, Instant)>,
    /// What the engine was last told.
    told: Option<Vec<Reference>>,
}

pub async fn feed(context: &TaskContext, signals: &Signals) {
    let client = || context.client.clone();
    let definition = ApiResource::erase::<CrdConversion>(&());
    let api_service = ApiResource::erase::<APIService>(&());
    let services = Api::<PartialObjectMeta<Service>>::all(client());
    let mut services = pin!(follow(context, services, Config::default()));
    let small_pages = Config::default().page_size(CRD_PAGE);
    let mut definitions = pin!(follow(context, Api::<CrdConversion>::all(client()), small_pages));
    let api_services = Api::<DynamicObject>::all_with(client(), &api_service);
    let mut api_services = pin!(follow(context, api_services, Config::default()));
    let mut webhooks = futures::stream::select_all(STAGES.map(|stage| {
        let events = follow(
            context,
            Api::<DynamicObject>::all_with(client(), &configuration_resource(stage)),
            Config::default(),
        );
        events.map(move |event| (stage, event)).boxed()
    }));

    let (mut known, mut updates, mut changed) =
        (ReferenceCaches::default(), WebhookUpdates::default(), false);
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
            _ = beat.tick(), if changed => changed = !known.tell(context),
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
    fn tell(&mut self, context: &TaskContext) -> bool {
        let [validating, mutating] = &self.webhooks;
        let sources = [&self.definitions, &self.api_services, validating, mutating];
        if !self.services.is_listed() || !sources.iter().all(|source| source.is_listed()) {
            return true;
        }
        let (now, present) = (Instant::now(), clock::now());
        // What is broken at the start gets no grace, which would end the findings carried over.
        let deadline = now + self.told.as_ref().map_or(Duration::ZERO, |_| GRACE);
        let earlier = std::mem::take(&mut self.broken);
        let mut references = Vec::new();
        // A finding is dated from when its reference broke, so that it falls in the window of a check that broke it.
        let mut wall = present.wall;
        for reference in sources.into_iter().flat_map(WatchCache::values).flatten() {
            let (namespace, name) = (&reference.service_namespace, &reference.service_name);
            let mut service_exists = self.services.get(namespace, name).is_some();
            if !service_exists {
                let known = earlier.get(reference).copied();
                let (since, deadline) = known.unwrap_or((present.wall, deadline));
                self.broken.insert(reference.clone(), (since, deadline));
                service_exists = now < deadline;
                let in_grace =
                    |told: &Reference| *told == Reference { service_exists: true, ..reference.clone() };
                if !service_exists && self.told.iter().flatten().any(in_grace) {
                    wall = wall.min(since);
                }
            }
            references.push(Reference { service_exists, ..reference.clone() });
        }
        if self.told.as_ref() != Some(&references) {
            self.told = Some(references.clone());
            let notices = context.engine.set_references(references, Now { wall, ..present });
            notices.into_iter().for_each(&context.on_notice);
        }
        let pending = self.broken.values().filter(|(_, deadline)| now < *deadline);
        let undecided = pending.map(|(since, _)| *since - WATCH_LAG).min();
        context.record(|health| health.undecided_since = undecided);
        undecided.is_none()
    }
}

fn references(resource: &ApiResource, object: &impl Serialize) -> Vec<Reference> {
    let text = serde_json::to_string(object).unwrap_or_default();
    let resource = qualified(&resource.group, &resource.plural);
    let found = Json::parse(&text).map(|object| Reference::all_in(&resource, &object));
    found.unwrap_or_default()
}
