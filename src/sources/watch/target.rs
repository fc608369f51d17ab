//! What one watch covers, and the requests about it.

use std::fmt;
use std::sync::Arc;

use futures::AsyncBufRead;
use kube::Client;

use super::discovery::Resource;
use super::request::{self, ANSWER_WITHIN, JSON, METADATA_LIST};
use crate::compare::Json;
use crate::replay::{Effect, ObservedWrite};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchTarget {
    pub resource: Arc<Resource>,
    /// `None` is all namespaces, or a resource that has none.
    pub namespace: Option<String>,
    /// `None` is all objects.
    pub name: Option<String>,
}

/// Where a watch begins.
pub struct Start {
    pub version: String,
    /// The present state of a single object, if the target is one and it exists.
    pub state: Option<ObservedWrite>,
}

impl WatchTarget {
    pub fn everywhere(resource: &Arc<Resource>) -> Self {
        Self { resource: resource.clone(), namespace: None, name: None }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    /// Learns the present resourceVersion from a list of at most one object.
    ///
    /// A watch that names no version would first be sent every object that exists.
    pub async fn start(&self, client: &Client) -> kube::Result<Start> {
        let accept = if self.name.is_some() { JSON } else { METADATA_LIST };
        let list = client.request_text(request::get(&self.url(&[("limit", "1")]), accept)?);
        let list = request::within(ANSWER_WITHIN, list).await?;
        let list = Json::parse(&list).ok_or_else(request::malformed)?;
        let version = list.get("metadata").map(|meta| meta.word("resourceVersion")).unwrap_or_default();
        if version.is_empty() {
            return Err(request::malformed());
        }
        Ok(Start {
            version: version.to_owned(),
            state: self.name.as_ref().and_then(|_| self.state_in(&list)),
        })
    }

    /// The events after `version`, one on each line.
    pub async fn watch(&self, client: &Client, version: &str) -> kube::Result<impl AsyncBufRead + use<>> {
        let url =
            self.url(&[("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", version)]);
        request::within(ANSWER_WITHIN, client.request_stream(request::get(&url, JSON)?)).await
    }

    /// The object as it was just before `write`. Only a list can ask for a past version, and one that
    /// names a single object reads a single key.
    pub async fn state_before(&self, client: &Client, write: &ObservedWrite) -> Option<ObservedWrite> {
        let before = write.version()?.checked_sub(1)?;
        let object = Self {
            resource: self.resource.clone(),
            namespace: self.resource.namespaced.then(|| write.namespace.clone()),
            name: Some(write.name.clone()),
        };
        let url = object.url(&[("resourceVersion", &before.to_string()), ("resourceVersionMatch", "Exact")]);
        let list = client.request_text(request::get(&url, JSON).ok()?).await.ok()?;
        // An aggregated server may ignore the version, and answer with the present.
        object.state_in(&Json::parse(&list)?).filter(|state| state.version().is_some_and(|at| at <= before))
    }

    /// A write to an object of this target, as yet without its name and contents.
    pub fn write(&self, effect: Effect, namespace: &str) -> ObservedWrite {
        ObservedWrite {
            effect,
            group: self.resource.group.clone(),
            resource: self.resource.plural.clone(),
            namespace: namespace.to_owned(),
            ..ObservedWrite::default()
        }
    }

    fn state_in(&self, list: &Json<'_>) -> Option<ObservedWrite> {
        let read = self.write(Effect::StateOnly, self.namespace.as_deref().unwrap_or_default());
        read.with_response(Some(list)).find(|state| Some(&state.name) == self.name.as_ref())
    }

    fn url(&self, query: &[(&str, &str)]) -> String {
        let Resource { group, version, plural, .. } = &*self.resource;
        let mut url =
            if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        if let Some(namespace) = &self.namespace {
            url.push_str("/namespaces/");
            url.extend(form_urlencoded::byte_serialize(namespace.as_bytes()));
        }
        let mut parameters = form_urlencoded::Serializer::new(String::new());
        parameters.extend_pairs(query);
        if let Some(name) = &self.name {
            // The names of roles and the like may hold what a selector takes for its own syntax.
            let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            parameters.append_pair("fieldSelector", &format!("metadata.name={name}"));
        }
        format!("{url}/{plural}?{}", parameters.finish())
    }
}

/// Reads like `configmaps/settings in shop`.
impl fmt::Display for WatchTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource.name)?;
        self.name.iter().try_for_each(|name| write!(f, "/{name}"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}
