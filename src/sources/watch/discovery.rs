//! Which resources can be watched.
//!
//! The role `view` may not watch CRDs, so new ones are found by asking again. The question names the
//! last answer's ETag, so that the API server sends nothing while nothing has changed.

use std::sync::Arc;

use http_body_util::BodyExt as _;
use hyper::StatusCode;
use hyper::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use kube::Client;
use kube::core::Status;
use kube::core::discovery::v2::{
    ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery, APIGroupDiscoveryList, APIResourceDiscovery,
};

use super::request::{self, ANSWER_WITHIN};
use crate::policy::{ResourceNames, qualified};

/// A resource that can be listed, watched and written, in the version that the API server prefers.
#[derive(Debug, PartialEq, Eq)]
pub struct Resource {
    /// As kubectl spells it in full: `deployments.apps`.
    pub name: String,
    pub group: String,
    pub version: String,
    pub plural: String,
    pub namespaced: bool,
}

#[derive(Clone, Default)]
pub struct Served {
    /// The core group comes first, then the others as the API server ranks them.
    pub resources: Vec<Arc<Resource>>,
    pub names: ResourceNames,
    /// Groups whose aggregated server does not answer, so that their resources are not known.
    pub unavailable_groups: Vec<String>,
}

impl Served {
    fn add(&mut self, group: &APIGroupDiscovery) {
        let name = group.metadata.as_ref().and_then(|meta| meta.name.clone()).unwrap_or_default();
        let first = self.resources.len();
        for version in &group.versions {
            for found in version.resources.iter().filter(|found| is_watchable(found)) {
                let plural = found.resource.clone().unwrap_or_default();
                if self.resources[first..].iter().any(|preferred| preferred.plural == plural) {
                    continue;
                }
                let resource = Resource {
                    name: qualified(&name, &plural).into_owned(),
                    group: name.clone(),
                    version: version.version.clone().unwrap_or_default(),
                    plural,
                    namespaced: found.scope.as_deref() == Some("Namespaced"),
                };
                let kind = found.response_kind.iter().flat_map(|response| &response.kind);
                let aliases = found.short_names.iter().chain(&found.singular_resource).chain(kind);
                self.names.add(&resource.name, aliases.chain(&found.categories));
                self.resources.push(Arc::new(resource));
            }
        }
        let is_stale = group.versions.iter().any(|version| version.freshness.as_deref() == Some("Stale"));
        if is_stale && self.resources.len() == first {
            self.unavailable_groups.push(name);
        }
    }
}

fn is_watchable(found: &APIResourceDiscovery) -> bool {
    let allows = |verb| found.verbs.iter().any(|allowed| allowed == verb);
    allows("list") && allows("watch")
}

pub struct Discovery {
    client: Client,
    /// The core group, which changes only with the API server's version.
    core: Served,
    served: Arc<Served>,
    etag: Option<HeaderValue>,
}

impl Discovery {
    pub async fn begin(client: Client) -> kube::Result<Self> {
        let groups = request::within(ANSWER_WITHIN, client.list_core_api_versions_aggregated()).await?;
        let mut core = Served::default();
        groups.items.iter().for_each(|group| core.add(group));
        let mut discovery = Self { client, core, served: Arc::default(), etag: None };
        request::within(ANSWER_WITHIN, discovery.refresh()).await?;
        Ok(discovery)
    }

    pub fn served(&self) -> Arc<Served> {
        self.served.clone()
    }

    pub async fn refresh(&mut self) -> kube::Result<()> {
        let mut request = request::get("/apis", ACCEPT_AGGREGATED_DISCOVERY_V2)?;
        request.headers_mut().extend(self.etag.clone().map(|etag| (IF_NONE_MATCH, etag)));
        let (mut head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        if head.status == StatusCode::NOT_MODIFIED {
            return Ok(());
        }
        if !head.status.is_success() {
            let status = Status::failure(&head.status.to_string(), "").with_code(head.status.as_u16());
            return Err(kube::Error::Api(status.boxed()));
        }
        let groups: APIGroupDiscoveryList = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
        let mut served = self.core.clone();
        groups.items.iter().for_each(|group| served.add(group));
        (self.served, self.etag) = (Arc::new(served), head.headers.remove(ETAG));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_resource_is_taken_once_in_the_first_version_that_has_it() {
        let resource = |name: &str| json!({"resource": name, "verbs": ["list", "watch"]});
        let groups = json!([
            {"metadata": {"name": "zoo.test"}, "versions": [
                {"version": "v2", "resources": [resource("mice"), {"resource": "counts", "verbs": ["list"]}]},
                {"version": "v1", "resources": [resource("mice"), resource("rats")]},
            ]},
            {"metadata": {"name": "down.test"}, "versions": [{"version": "v1", "freshness": "Stale"}]},
        ]);
        let mut served = Served::default();
        for group in serde_json::from_value::<Vec<APIGroupDiscovery>>(groups).unwrap() {
            served.add(&group);
        }
        let found: Vec<_> = served.resources.iter().map(|one| (&*one.name, &*one.version)).collect();
        assert_eq!(found, [("mice.zoo.test", "v2"), ("rats.zoo.test", "v1")]);
        assert_eq!(served.unavailable_groups, ["down.test"]);
    }
}
