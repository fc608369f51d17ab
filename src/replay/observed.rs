//! One write as a source saw it, cut down to what the engine needs.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::object_text::ObjectText;
use super::sent_request::SentRequest;
use crate::compare::{Json, Meta};
use crate::engine::{RequestDetails, Target, Writer, digest};
use crate::report::Cause;

/// More than an API server accepts. A larger object counts as not seen.
const MAX_OBJECT_BYTES: usize = 4 << 20;

/// How the API server words a refusal by a webhook, an admission policy, a quota or Pod Security.
const DENIALS: &[&str] =
    &["denied the request", "denied request", "exceeded quota", "failed quota", "violates PodSecurity"];
const OWN_DENIAL: &str = ".churnguard.dev\" denied the request";

/// What came of a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Created,
    Updated,
    /// An update that is proven to have changed nothing, though its contents are not known.
    Unchanged,
    Deleted,
    /// A `deletecollection` whose response is not known, so that its objects have no names.
    DeletedCollection,
    /// A read, or a write to a subresource that is not watched. It is not judged, but it gives the
    /// state that the next write is compared with.
    #[default]
    StateOnly,
    Failed(Cause),
}

impl Effect {
    /// From a write's verb as RBAC spells it, its HTTP status, and the `reason` and `message` of a failure.
    /// `None` for an answer that says nothing about the writer.
    pub fn of_response(verb: &str, code: u16, reason: &str, message: &str) -> Option<Self> {
        let says = |words: &str| message.contains(words);
        Some(match (code, verb, reason) {
            (200..300, "delete", _) => Self::Deleted,
            (200..300, "deletecollection", _) => Self::DeletedCollection,
            // An apply creates too.
            (200..300, "create", _) | (201, ..) => Self::Created,
            (200..300, ..) => Self::Updated,
            // For an aggregated server, kube-apiserver logs the code without the reason.
            (409, _, "AlreadyExists") | (409, "create", "") => Self::Failed(Cause::AlreadyExists),
            (409, ..) => Self::Failed(Cause::Conflict),
            (404, ..) => Self::Failed(Cause::NotFound),
            // With 401 there is no user to blame. The guard's rejections are its answer to churn, not more of it.
            (..400 | 401, ..) => return None,
            _ if says(OWN_DENIAL) => return None,
            _ if DENIALS.iter().copied().any(says) => Self::Failed(Cause::Refused),
            (403, ..) => Self::Failed(Cause::Forbidden),
            (429, ..) => Self::Failed(Cause::TooManyRequests),
            (400..500, ..) => Self::Failed(Cause::Invalid),
            (500.., ..) => Self::Failed(Cause::ServerError),
        })
    }

    pub fn failed(self) -> bool {
        matches!(self, Self::Failed(_))
    }
}

/// An object as the server returned it. It has no `Debug`, since it may be a Secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot<T = ObjectText> {
    pub body: T,
    pub api_version: String,
    pub version: Option<u64>,
    pub generation: Option<u64>,
    pub terminating: bool,
    /// The client asked for only the metadata. That is enough to tell a no-op, and nothing else.
    pub partial: bool,
}

/// A write to one object. A part that the source does not know is empty.
///
/// `T` holds an object's text. A source that only passes the write on may borrow it, as a `Cow`.
#[derive(Clone, Serialize, Deserialize)]
pub struct ObservedWrite<T = ObjectText> {
    /// When the request arrived, from the Unix epoch. Unlike the time of the response, this puts a
    /// cause before its effect.
    pub microsecond: i64,
    pub effect: Effect,
    /// As RBAC spells it.
    pub verb: Option<String>,
    pub audit_id: Option<String>,
    pub user: String,
    pub field_manager: Option<String>,
    pub user_agent: Option<String>,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The resourceVersion that a PUT was conditional on.
    pub based_on: Option<u64>,
    /// The request of an UPDATE, where the source has it.
    pub sent: Option<SentRequest<T>>,
    /// What the write left. [`Self::with_response`] sets it.
    pub object: Option<Snapshot<T>>,
}

impl<T> Default for ObservedWrite<T> {
    fn default() -> Self {
        Self {
            microsecond: 0,
            effect: Effect::default(),
            verb: None,
            audit_id: None,
            user: String::new(),
            field_manager: None,
            user_agent: None,
            group: String::new(),
            resource: String::new(),
            subresource: String::new(),
            namespace: String::new(),
            name: String::new(),
            uid: String::new(),
            based_on: None,
            sent: None,
            object: None,
        }
    }
}

impl<T> ObservedWrite<T> {
    pub fn writer(&self) -> Writer<'_> {
        Writer {
            user: &self.user,
            field_manager: self.field_manager.as_deref(),
            user_agent: self.user_agent.as_deref(),
        }
    }

    pub fn target(&self) -> Target<'_> {
        Target {
            group: &self.group,
            resource: &self.resource,
            subresource: &self.subresource,
            namespace: &self.namespace,
            name: &self.name,
        }
    }

    pub fn details(&self) -> RequestDetails<'_> {
        RequestDetails {
            verb: self.verb.as_deref(),
            audit_id: self.audit_id.as_deref(),
            ..RequestDetails::default()
        }
    }

    /// Stands for the name of the object, through all its incarnations.
    pub fn object_key(&self) -> u64 {
        self.target().key()
    }

    /// Stands for the resource in its namespace.
    pub fn collection_key(&self) -> u64 {
        digest((&self.group, &self.resource, &self.namespace))
    }

    pub fn adds_or_removes_service(&self) -> bool {
        (&*self.group, &*self.resource) == ("", "services")
            && matches!(self.effect, Effect::Created | Effect::Deleted)
    }

    /// The resourceVersion that the write left.
    pub fn version(&self) -> Option<u64> {
        self.object.as_ref()?.version
    }
}

impl<'a, T: Clone + TryFrom<Cow<'a, str>>> ObservedWrite<T> {
    /// Takes the name, the uid and the object from the response's body, or from a watch event's object.
    ///
    /// That gives one write, but for a list: a `deletecollection` becomes one DELETE for each item,
    /// as admission sees it, and a read gives the state of each.
    pub fn with_response(mut self, response: Option<&Json<'a>>) -> impl Iterator<Item = Self> + use<'a, T> {
        let mut listed = None;
        if let Some(response) = response.filter(|_| !self.effect.failed()) {
            if matches!(self.effect, Effect::DeletedCollection | Effect::StateOnly) && self.name.is_empty() {
                listed = self.for_each_item(response);
            }
            if listed.is_none() && self.effect != Effect::DeletedCollection {
                self.attach(response, None);
            }
        }
        listed.is_none().then_some(self).into_iter().chain(listed.into_iter().flatten())
    }

    fn for_each_item(&self, list: &Json<'a>) -> Option<impl Iterator<Item = Self> + use<'a, T>> {
        let listed_as = (list.word("kind").strip_suffix("List")?, list.word("apiVersion"));
        let items = list.get("items")?.items();
        let mut request = self.clone();
        if request.effect == Effect::DeletedCollection {
            request.effect = Effect::Deleted;
        }
        Some(items.map(move |item| {
            let mut write = request.clone();
            write.attach(&item, Some(listed_as));
            write
        }))
    }

    /// Adds the object, unless it is a `Status`. The items of a list of a built-in kind do not repeat
    /// their type, and are given `listed_as`: kind and API version.
    fn attach(&mut self, object: &Json<'a>, listed_as: Option<(&str, &str)>) {
        let Some(meta) = Meta::of(object).filter(|meta| !meta.name.is_empty()) else {
            return;
        };
        self.name = meta.name.into();
        self.uid = meta.uid.into();
        let (kind, text) = (object.word("kind"), object.text());
        let partial = kind == "PartialObjectMetadata";
        if (partial && self.effect != Effect::Updated) || text.len() > MAX_OBJECT_BYTES {
            return;
        }
        let (body, api_version): (Cow<'a, str>, _) = match (listed_as, text.strip_prefix('{')) {
            (Some((listed, version)), Some(members)) if kind.is_empty() => {
                let typed = format!(r#"{{"kind":"{listed}","apiVersion":"{version}",{members}"#);
                (typed.into(), version)
            }
            _ => (text.into(), object.word("apiVersion")),
        };
        let generation = object.at(&["metadata", "generation"]);
        self.object = T::try_from(body).ok().map(|body| Snapshot {
            body,
            api_version: api_version.into(),
            version: meta.resource_version.parse().ok(),
            generation: generation.and_then(|number| number.text().parse().ok()),
            terminating: meta.terminating,
            partial,
        });
    }
}

impl ObservedWrite {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let texts = [&self.user, &self.namespace, &self.name, &self.uid]
            .into_iter()
            .chain([&self.group, &self.resource, &self.subresource])
            .chain(&self.field_manager)
            .chain(&self.user_agent)
            .chain(&self.verb)
            .chain(&self.audit_id);
        let body = self.object.as_ref().map_or(0, |it| it.body.text().len());
        size_of::<Self>()
            + body
            + self.sent.as_ref().map_or(0, SentRequest::bytes)
            + texts.map(|text| text.len() + 16).sum::<usize>()
    }
}
