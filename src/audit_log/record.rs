//! One logged write, cut down to what the engine needs.

use serde::{Deserialize, Serialize};

use super::body::Body;
use crate::engine::{Target, Writer, digest};

/// The order of records: by time, and where times are equal, as the inputs have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub microsecond: i64,
    pub input: usize,
    pub line: u64,
}

/// How much the audit policy had the server log of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    None,
    Metadata,
    Request,
    RequestResponse,
}

/// What came of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Created,
    Updated,
    Deleted,
    /// A `deletecollection` whose response was not logged, so that its objects have no names.
    DeletedSome,
    /// A write to a subresource that is not watched. It is not judged, but it changes the object.
    Unwatched,
    Conflict,
    AlreadyExists,
    NotFound,
}

impl Effect {
    pub fn failed(self) -> bool {
        matches!(self, Self::Conflict | Self::AlreadyExists | Self::NotFound)
    }
}

/// An object as the server returned it. It has no `Debug`, since it may be a Secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Object<B = Body> {
    pub body: B,
    pub api_version: String,
    pub version: Option<u64>,
    pub generation: Option<u64>,
    pub terminating: bool,
    /// The client asked for only the metadata. That is enough to tell a no-op, and nothing else.
    pub partial: bool,
}

/// A write to one object. A part that the log does not give is empty.
/// On its way into the sort, its body is still borrowed from the line.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record<B = Body> {
    /// When the request arrived. Unlike the time of the response, this puts a cause before its effect.
    pub microsecond: i64,
    /// The same in every copy of one request.
    pub request: u64,
    pub level: Level,
    pub effect: Effect,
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
    pub object: Option<Object<B>>,
}

impl<B> Record<B> {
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

impl Record {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let texts = [&self.user, &self.namespace, &self.name, &self.uid]
            .into_iter()
            .chain([&self.group, &self.resource, &self.subresource])
            .chain(&self.field_manager)
            .chain(&self.user_agent);
        let body = self.object.as_ref().map_or(0, |it| it.body.text().len());
        size_of::<Self>() + body + texts.map(|text| text.len() + 16).sum::<usize>()
    }
}
