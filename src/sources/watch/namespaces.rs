//! Finds the namespaces that exist, and those in which the user may watch what is refused across the cluster.
//!
//! Asking the API server what a user may do takes a POST, so this tries one list in each instead.

use futures::{StreamExt as _, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::discovery::Served;
use super::request::{self, ANSWER_WITHIN};
use super::selection::Selection;
use super::target::WatchTarget;
use crate::policy::Glob;

/// Each namespace that is tried in vain costs a refused request.
const MOST_TRIED: u32 = 1000;
const TRIED_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct OwnNamespaces {
    pub names: Vec<String>,
    /// The user's rights go by namespace, and not all namespaces could be tried.
    pub may_be_more: bool,
}

impl OwnNamespaces {
    /// The context's namespace and those that `-n` names. For a user who is refused the first resource
    /// across the cluster, also every other namespace in which that resource may be listed.
    pub async fn find(client: &Client, selection: &Selection, served: &Served) -> Self {
        let named = selection.namespaces.iter().filter(|glob| !glob.is_wild()).map(Glob::pattern);
        let mut own =
            Self { names: named.chain([selection.default_namespace.clone()]).collect(), may_be_more: false };
        let mut targets = served.resources.iter().flat_map(|resource| selection.targets(resource));
        if let Some(sample) = targets.find(|target| target.resource.namespaced && target.namespace.is_none())
            && is_refused(client, &sample).await
        {
            let (all, is_complete) = list(client).await;
            let sample = &sample;
            let tried = stream::iter(all.into_iter().filter(|name| selection.covers_namespace(name)))
                .map(async |name| (!is_refused(client, &sample.within(&name)).await).then_some(name));
            own.names.extend(
                tried.buffer_unordered(TRIED_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten(),
            );
            own.may_be_more = !is_complete;
        }
        own.names.retain(|name| selection.covers_namespace(name));
        own.names.sort_unstable();
        own.names.dedup();
        own
    }
}

/// The values of `-n` that match a namespace. Where the user may not read those, it is taken that they do.
pub async fn existing(client: &Client, selection: &Selection) -> Vec<String> {
    let api = Api::<Namespace>::all(client.clone());
    let mut names = Vec::new();
    for glob in &selection.namespaces {
        let pattern = glob.pattern();
        let exists = if glob.is_wild() {
            let (all, is_complete) = list(client).await;
            !is_complete || all.iter().any(|name| glob.matches(name))
        } else {
            !matches!(request::within(ANSWER_WITHIN, api.get_metadata_opt(&pattern)).await, Ok(None))
        };
        names.extend(exists.then_some(pattern));
    }
    names
}

async fn is_refused(client: &Client, target: &WatchTarget) -> bool {
    target.start(client).await.is_err_and(|error| request::status(&error) == Some(403))
}

/// The names of the namespaces, and whether those are all.
async fn list(client: &Client) -> (Vec<String>, bool) {
    let (api, first) = (Api::<Namespace>::all(client.clone()), ListParams::default().limit(MOST_TRIED));
    match request::within(ANSWER_WITHIN, api.list_metadata(&first)).await {
        Ok(list) => {
            let is_complete = list.metadata.continue_.as_ref().is_none_or(String::is_empty);
            (list.iter().map(ResourceExt::name_any).collect(), is_complete)
        }
        Err(_) => (Vec::new(), false),
    }
}
