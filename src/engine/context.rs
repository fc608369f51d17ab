//! One write with its circumstances worked out: who wrote what, in which mode, and under which keys.

use std::borrow::Cow;
use std::fmt::Display;

use super::memory::budget::Stamp;
use super::namespaces::Namespaces;
use super::options::EngineOptions;
use super::write::{Now, ObjectRef, Operation, RequestDetails, Target, Writer, incarnation_key};
use super::writers;
use crate::compare::{Digester, Json, Kind, Meta, ValueDisplay, managers};
use crate::policy::{Config, MODE_KEY, Mode, Subject, qualified};
use crate::report::{Finding, FindingKind};

/// An object with its metadata read.
#[derive(Clone)]
pub struct Object<'a> {
    pub json: Json<'a>,
    pub meta: Meta<'a>,
}

/// The objects of a write.
#[expect(clippy::large_enum_variant, reason = "it lives on the stack for one call")]
pub enum Objects<'a> {
    Created(Object<'a>),
    /// The stored one, then the new one.
    Updated(Object<'a>, Object<'a>),
    Deleted(Object<'a>),
}

impl<'a> Objects<'a> {
    /// `None` if one is no Kubernetes object, or is nested too deeply.
    pub fn read(operation: &Operation<'a>) -> Option<Self> {
        let read = |json: &Json<'a>| {
            Some(Object { meta: Meta::of(json).filter(|_| !json.is_too_deep())?, json: json.clone() })
        };
        Some(match operation {
            Operation::Create { new } => Self::Created(read(new)?),
            Operation::Delete { old } => Self::Deleted(read(old)?),
            Operation::Update { old, new } => {
                let old = read(old)?;
                let new = if old.json.text() == new.text() { old.clone() } else { read(new)? };
                Self::Updated(old, new)
            }
        })
    }

    fn first(&self) -> &Object<'a> {
        let (Self::Created(first) | Self::Updated(first, _) | Self::Deleted(first)) = self;
        first
    }
}

/// What holds for every write at one moment.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub config: &'a Config,
    pub options: &'a EngineOptions,
    pub digester: &'a Digester,
    pub now: Now,
    /// The strongest mode that this source of writes allows.
    pub ceiling: Mode,
}

impl Environment<'_> {
    /// The key of an object in every cache. It leaves out the API version.
    pub fn object_id(&self, namespaces: &Namespaces, resource: &str, namespace: &str, name: &str) -> u64 {
        self.digester.keyed((resource, namespace, namespaces.epoch(self.digester.fast(namespace)), name))
    }

    pub fn budget_bytes(&self) -> usize {
        (usize::from(self.config.memory_mib.get()) << 20).saturating_mul(self.options.memory_factor.get())
    }

    /// Whether writes are seen as they are made, and so include those that will be retried or fail.
    pub fn is_admission(&self) -> bool {
        self.ceiling.acts()
    }

    /// Whether this writer is probably a person.
    pub fn is_person(&self, writer: &str) -> bool {
        if self.options.names_clients {
            writers::is_kubectl(writer)
        } else {
            writers::is_name_of_person(writer)
        }
    }
}

pub struct WriteContext<'a> {
    environment: Environment<'a>,
    pub writer: Writer<'a>,
    pub details: RequestDetails<'a>,
    pub controller: &'a str,
    pub controller_id: u64,
    pub kind: Kind,
    /// As kubectl spells it.
    pub resource: Cow<'a, str>,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub namespace_id: u64,
    pub name: &'a str,
    pub object_id: u64,
    /// For what is remembered about the object's name, through all its incarnations.
    pub stamp: Stamp,
    pub mode: Mode,
    /// Whether the object's own annotation forbids rejecting and absorbing.
    pub opts_out: bool,
    /// The stored object, or else the one being created. Unknown in some audit logs.
    pub object: Option<&'a Object<'a>>,
    pub namespace_is_terminating: bool,
}

impl<'a> std::ops::Deref for WriteContext<'a> {
    type Target = Environment<'a>;

    fn deref(&self) -> &Environment<'a> {
        &self.environment
    }
}

/// The API's own names are far shorter. This bounds what a forged review can make us remember.
const LONGEST_NAME: usize = 1024;

/// Field managers and user agents are chosen by the client, and are stored in reports.
pub fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(256)]
}

impl<'a> WriteContext<'a> {
    /// `None` if a name is past the limit.
    pub fn new(
        environment: Environment<'a>,
        namespaces: &Namespaces,
        (writer, target, details): (Writer<'a>, Target<'a>, RequestDetails<'a>),
        objects: Option<&'a Objects<'a>>,
    ) -> Option<Self> {
        let Environment { config, digester, now, ceiling, .. } = environment;
        let object = objects.map(Objects::first);
        let name =
            object.map(|object| object.meta.name).filter(|name| !name.is_empty()).unwrap_or(target.name);
        let names = [writer.user, target.group, target.resource, target.subresource, target.namespace, name];
        if names.iter().any(|name| name.len() > LONGEST_NAME) {
            return None;
        }
        let kind = Kind::of(target.group, target.resource);
        let namespace = if kind == Kind::Namespace { "" } else { target.namespace };
        let (controller, resource) = (writer.controller(), qualified(target.group, target.resource));
        let namespace_id = digester.fast(namespace);
        let mut context = Self {
            environment,
            writer,
            details,
            controller,
            controller_id: digester.keyed(controller),
            kind,
            subresource: target.subresource,
            namespace,
            namespace_id,
            name,
            object_id: environment.object_id(namespaces, &resource, namespace, name),
            stamp: Stamp {
                object: Target { name, ..target }.key(),
                namespace: namespace_id,
                epoch: namespaces.epoch(namespace_id),
                second: now.second(),
            },
            resource,
            mode: Mode::Off,
            opts_out: false,
            object,
            namespace_is_terminating: false,
        };
        let known = namespaces.get(context.subject().namespace);
        let mode = config.mode_for(context.subject(), known.and_then(|known| known.mode));
        context.mode = mode.min(if known.is_some() { ceiling } else { Mode::Audit });
        context.namespace_is_terminating = known.is_some_and(|known| known.terminating);
        if let Some(object) = object {
            context.apply_mode_annotation(&object.meta);
        }
        if let Some(Objects::Updated(old, new)) = objects
            && !std::ptr::eq(old.json.text(), new.json.text())
        {
            context.apply_mode_annotation(&new.meta);
        }
        Some(context)
    }

    /// An object's own mode annotation can only weaken the mode.
    fn apply_mode_annotation(&mut self, meta: &Meta<'_>) {
        if let Some(asked) = meta.annotation(MODE_KEY) {
            // Whatever a misspelt value meant, it was not to enforce.
            let asked = asked.parse().unwrap_or(Mode::Audit);
            self.mode = self.mode.min(asked);
            self.opts_out |= !asked.acts();
        }
    }

    /// What rules are matched against. A Namespace is cluster-scoped, but follows its own label and rules.
    pub fn subject(&self) -> Subject<'_> {
        let namespace = if self.kind == Kind::Namespace { self.name } else { self.namespace };
        Subject { controller: self.controller, resource: &self.resource, namespace, name: self.name }
    }

    /// Whether a rule silences this kind of finding for this write, either wholly or on `field`.
    pub fn is_silenced(&self, kind: FindingKind, field: Option<&dyn Display>) -> bool {
        self.config.silences(self.subject(), kind, field)
    }

    pub fn meta(&self) -> Option<&'a Meta<'a>> {
        self.object.map(|object| &object.meta)
    }

    /// A digest of the object's uid.
    pub fn uid(&self) -> u64 {
        self.digester.fast(self.meta().map_or("", |meta| meta.uid))
    }

    /// The key of this controller's writes to this object or subresource.
    pub fn writes_id(&self) -> u64 {
        self.digester.fast((self.object_id, self.subresource, self.controller_id))
    }

    /// For what is of no use once this incarnation of the object has gone.
    pub fn incarnation_stamp(&self) -> Stamp {
        self.meta().map_or(self.stamp, |meta| Stamp {
            object: incarnation_key(self.stamp.object, meta.uid),
            ..self.stamp
        })
    }

    /// For what is about more than this object, and is of use while the namespace lasts.
    pub fn namespace_stamp(&self) -> Stamp {
        Stamp { object: 0, ..self.stamp }
    }

    /// For what is about a controller, and outlives any object or namespace.
    pub fn lasting_stamp(&self) -> Stamp {
        Stamp { second: self.stamp.second, ..Stamp::default() }
    }

    fn client(&self) -> Option<&'a str> {
        self.writer.field_manager.or(self.writer.user_agent)
    }

    pub fn is_from_kubectl(&self) -> bool {
        self.client().is_some_and(writers::is_kubectl)
    }

    /// Hooks and the `helm` command repeat themselves at every release. They count in the metrics, and no more.
    pub fn repeats_by_design(&self) -> bool {
        let is_hook = |meta: &Meta<'_>| {
            meta.annotations.iter().flat_map(Json::members).any(|(key, _)| writers::HOOKS.contains(&&*key))
        };
        self.client().is_some_and(writers::is_helm) || self.meta().is_some_and(is_hook)
    }

    pub fn is_managed_by_helm(&self) -> bool {
        self.meta().is_some_and(|meta| managers(meta).any(writers::is_helm))
    }

    pub fn values(&self) -> ValueDisplay<'a> {
        let Environment { digester, options, .. } = self.environment;
        ValueDisplay { kind: self.kind, digester, identity: self.object_id, show_values: options.show_values }
    }

    /// The start of a finding about this write.
    pub fn finding(&self, kind: FindingKind) -> Finding {
        Finding {
            kind,
            controller: self.controller.to_owned(),
            field_manager: self.writer.field_manager.map(|manager| clipped(manager).to_owned()),
            user_agent: self.writer.user_agent.map(|agent| clipped(agent).to_owned()),
            resource: self.resource.to_string(),
            subresource: Some(self.subresource.to_owned()).filter(|subresource| !subresource.is_empty()),
            namespace: self.namespace.to_owned(),
            ..Finding::default()
        }
    }

    pub fn object_ref(&self) -> ObjectRef {
        let word = |key| self.object.map_or("", |object| object.json.word(key)).to_owned();
        ObjectRef {
            api_version: word("apiVersion"),
            kind: word("kind"),
            namespace: self.namespace.to_owned(),
            name: self.name.to_owned(),
            uid: self.meta().map_or("", |meta| meta.uid).to_owned(),
        }
    }
}
