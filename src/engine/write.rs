//! What the engine is told: writes, the time, and facts about the cluster.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use foldhash::quality::FixedState;
use jiff::Timestamp;

use crate::compare::{Json, ValueDisplay};
use crate::policy::Mode;
use crate::report::Suspect;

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

    /// The steady clock in whole seconds.
    pub(super) fn second(self) -> u32 {
        self.steady.as_secs().try_into().unwrap_or(u32::MAX)
    }

    /// What the wall clock read at an earlier time on the steady one.
    pub(super) fn wall_at(self, steady: Duration) -> Timestamp {
        self.wall.checked_sub(self.steady.saturating_sub(steady)).unwrap_or(self.wall)
    }
}

/// Who writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Writer<'a> {
    /// The authenticated user name. It is empty for a DELETE by someone unknown.
    pub user: &'a str,
    /// From the request's options, where the client set one.
    pub field_manager: Option<&'a str>,
    /// Only `scan` and `trace` know it.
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
#[derive(Clone)]
pub struct Write<'a> {
    pub writer: Writer<'a>,
    pub target: Target<'a>,
    pub operation: Operation<'a>,
    pub dry_run: bool,
    pub details: RequestDetails<'a>,
}

/// What some sources know of a request, beyond its objects.
#[derive(Clone, Copy, Default)]
pub struct RequestDetails<'a> {
    /// Such as `patch`, which admission shows as an UPDATE.
    pub verb: Option<&'a str>,
    pub audit_id: Option<&'a str>,
    /// Whether the server is known to have stored the write, even if its two objects look the same.
    pub was_stored: bool,
    pub suspects: Option<FindSuspects<'a>>,
}

/// Compares what was sent with the stored object that it is given. It is called only when a `no_op` is raised.
pub type FindSuspects<'a> = &'a dyn Fn(&Json<'_>, &ValueDisplay<'_>) -> Option<Vec<Suspect>>;

/// The resources whose CREATE another validating webhook or policy examines. `*` stands for all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValidatorRule {
    pub groups: Vec<String>,
    /// As in a webhook's rule, where one may name a subresource too.
    pub resources: Vec<String>,
}

impl ValidatorRule {
    /// `resource` is as kubectl spells it.
    pub(super) fn covers(&self, resource: &str) -> bool {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let names_it =
            |listed: &String| [resource, "*"].contains(&listed.strip_suffix("/*").unwrap_or(listed));
        self.groups.iter().any(|listed| listed == group || listed == "*")
            && self.resources.iter().any(names_it)
    }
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

impl Reference {
    /// The namespace and name of the Service.
    pub fn service(&self) -> (&str, &str) {
        (&self.service_namespace, &self.service_name)
    }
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
