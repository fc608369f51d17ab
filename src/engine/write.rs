//! What the engine is told: writes, the time, and facts about the cluster.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use foldhash::quality::FixedState;
use jiff::Timestamp;

use crate::compare::Json;
use crate::policy::Mode;
use crate::report::Cause;

/// A moment on two clocks: one for people to read, one that never jumps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub wall: Timestamp,
    /// Every window and breaker runs on this.
    pub steady: Duration,
}

impl Now {
    /// For recorded or virtual time, where the two clocks are one.
    pub fn at(wall: Timestamp) -> Self {
        Self { wall, steady: wall.as_duration().try_into().unwrap_or_default() }
    }
}

/// Who writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Writer<'a> {
    /// The authenticated user name.
    pub user: &'a str,
    /// From the request's options, where the client set one.
    pub field_manager: Option<&'a str>,
    /// Only audit logs have it.
    pub user_agent: Option<&'a str>,
}

impl<'a> Writer<'a> {
    /// The name that this writer is counted under.
    pub fn controller(&self) -> &'a str {
        if self.user.starts_with("system:node:") { "system:node" } else { self.user }
    }
}

/// What is written to. A part that does not apply is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target<'a> {
    pub group: &'a str,
    /// The plural, without the group.
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    /// The object's own name wins over this, since some requests carry none.
    pub name: &'a str,
}

impl Target<'_> {
    /// Stands for the object's name, through all its incarnations and subresources.
    pub fn key(&self) -> u64 {
        digest((self.group, self.resource, self.namespace, self.name))
    }
}

/// A hash wide enough to stand in for a name: a million keys collide once in 30 million scans. It has no key.
pub fn digest(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Stands for one incarnation of the object with this [`Target::key`].
pub fn incarnation_key(object: u64, uid: &str) -> u64 {
    digest((object, uid))
}

#[derive(Clone, Debug)]
pub enum Operation<'a> {
    Create { new: Json<'a> },
    Update { old: Json<'a>, new: Json<'a> },
    Delete { old: Json<'a> },
}

/// A write whose contents are known.
#[derive(Clone, Debug)]
pub struct Write<'a> {
    pub writer: Writer<'a>,
    pub target: Target<'a>,
    pub operation: Operation<'a>,
    pub dry_run: bool,
}

/// A write whose contents are not known, or that failed. Only audit logs show these.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub writer: Writer<'a>,
    pub target: Target<'a>,
    pub result: RequestResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestResult {
    Created,
    Updated,
    Deleted,
    /// With `Cause::Conflict`, `Cause::AlreadyExists` or `Cause::NotFound`.
    Failed(Cause),
}

/// What a watch knows of a namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    /// From its label.
    pub mode: Option<Mode>,
    pub terminating: bool,
}

/// An APIService, webhook or conversion webhook, and the Service that it calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// The object that holds the reference.
    pub from: ObjectRef,
    /// Its resource as kubectl spells it: `apiservices.apiregistration.k8s.io`.
    pub resource: String,
    /// The path of the reference in it: `spec.service`.
    pub field: String,
    pub service_namespace: String,
    pub service_name: String,
    pub service_exists: bool,
}

/// Enough of an object to attach an Event to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}
