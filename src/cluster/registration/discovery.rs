//! Follows which resources the API server serves, aggregated ones too.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use kube::{
    Client,
    core::discovery::v2::{APIGroupDiscovery, APIResourceDiscovery},
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use crate::cluster::{
    api::{Error, attempt},
    task::TaskContext,
};
use crate::policy::{ResourceNames, qualified};

/// Discovery trails the definition that changed it, so a change is followed by several looks, these far apart.
const FOLLOW_UPS_MS: [u64; 5] = [100, 300, 600, 2_000, 5_000];
const REFRESH: Duration = Duration::from_secs(30);
/// A group that has gone is kept this long, as an API server that has just started does not list everything yet.
const GRACE: Duration = Duration::from_secs(20);

/// The resources that can be written, by group. A group whose discovery has never worked has none.
pub type ServedResources = BTreeMap<String, BTreeMap<String, ServedResource>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServedResource {
    /// False for reviews, bindings and the like, which are only ever created and store nothing.
    pub stored: bool,
    pub subresources: BTreeSet<String>,
}

/// Publishes what is served: at once, soon after each `changed`, and now and then.
pub async fn follow(
    context: &TaskContext,
    changed: &Notify,
    publish: &watch::Sender<Option<ServedResources>>,
) -> Infallible {
    let mut cache = DiscoveryCache::default();
    let mut follow_ups = [].iter();
    loop {
        match discover(&context.client).await {
            Ok(groups) => {
                // First, so that no rule is written from a pattern that does not know its resource yet.
                (context.on_discovery)(names_in(&groups));
                let served = Some(cache.update(&groups, Instant::now()));
                publish.send_if_modified(|known| std::mem::replace(known, served) != *known);
            }
            Err(error) => {
                context.limiter.log_failure("discovery", &error);
                follow_ups = [2_000].iter();
            }
        }
        let next = follow_ups.next().copied();
        let pause = next.map_or(REFRESH, Duration::from_millis);
        if timeout(pause, changed.notified()).await.is_ok() {
            follow_ups = FOLLOW_UPS_MS.iter();
            // Operators install dozens of definitions at once.
            sleep(Duration::from_millis(200)).await;
        }
    }
}

/// Every name of every resource that the cluster serves now.
pub async fn discover_names(client: &Client) -> Result<ResourceNames, Error> {
    Ok(names_in(&discover(client).await?))
}

fn names_in(groups: &[APIGroupDiscovery]) -> ResourceNames {
    let mut names = ResourceNames::default();
    for group in groups {
        for found in group.versions.iter().flat_map(|version| &version.resources) {
            let kind = found.response_kind.iter().flat_map(|response| &response.kind);
            let aliases = found.short_names.iter().chain(&found.singular_resource).chain(kind);
            names.add(&qualified(group_name(group), found.resource.as_deref().unwrap_or_default()), aliases);
        }
    }
    names
}

fn group_name(group: &APIGroupDiscovery) -> &str {
    group.metadata.as_ref().and_then(|meta| meta.name.as_deref()).unwrap_or_default()
}

async fn discover(client: &Client) -> Result<Vec<APIGroupDiscovery>, Error> {
    const ACTION: &str = "discover the API groups";
    let mut groups = attempt(ACTION, client.list_core_api_versions_aggregated()).await?;
    let named = attempt(ACTION, client.list_api_groups_aggregated()).await?;
    groups.items.extend(named.items);
    Ok(groups.items)
}

#[derive(Default)]
struct DiscoveryCache {
    served: ServedResources,
    /// Since when each group that is being kept has not been listed.
    missing: BTreeMap<String, Instant>,
}

impl DiscoveryCache {
    fn update(&mut self, groups: &[APIGroupDiscovery], now: Instant) -> ServedResources {
        for name in self.served.keys() {
            self.missing.entry(name.clone()).or_insert(now);
        }
        for group in groups {
            let name = group_name(group).to_owned();
            let mut freshness = group.versions.iter().map(|v| v.freshness.as_deref());
            let failing = freshness.any(|state| state == Some("Stale"));
            let known = self.served.remove(&name).filter(|_| failing);
            let mut resources = known.unwrap_or_default();
            for found in group.versions.iter().flat_map(|version| &version.resources) {
                add(&mut resources, found);
            }
            self.missing.remove(&name);
            if failing || !resources.is_empty() {
                self.served.insert(name, resources);
            }
        }
        let overdue = |_: &String, since: &mut Instant| now.duration_since(*since) >= GRACE;
        for (name, _) in self.missing.extract_if(.., overdue) {
            self.served.remove(&name);
        }
        self.served.clone()
    }
}

fn add(resources: &mut BTreeMap<String, ServedResource>, found: &APIResourceDiscovery) {
    let allows = |verb| found.verbs.iter().any(|allowed| allowed == verb);
    let stored = ["update", "patch", "delete"].into_iter().any(allows);
    if let Some(name) = found.resource.clone().filter(|_| stored || allows("create")) {
        let resource = resources.entry(name).or_default();
        resource.stored |= stored;
        let subresources = found.subresources.iter();
        resource.subresources.extend(subresources.filter_map(|sub| sub.subresource.clone()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn routes(version: &Value) -> Vec<APIGroupDiscovery> {
        let group = json!([{"metadata": {"name": "route.openshift.io"}, "versions": [version]}]);
        serde_json::from_value(group).unwrap()
    }

    #[test]
    fn a_group_outlives_failing_discovery_but_not_its_removal() {
        let (mut cache, start) = (DiscoveryCache::default(), Instant::now());
        let healthy = routes(&json!({"resources": [{"resource": "routes", "verbs": ["update"]}]}));
        let served = cache.update(&healthy, start);
        assert!(served["route.openshift.io"]["routes"].stored);

        let failing = routes(&json!({"freshness": "Stale"}));
        assert_eq!(cache.update(&failing, start + 5 * GRACE), served);
        assert_eq!(cache.update(&[], start + 7 * GRACE), served);
        assert_eq!(cache.update(&[], start + 8 * GRACE), ServedResources::new());
    }
}
