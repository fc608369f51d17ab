//! One write with its circumstances worked out: who, what, in which mode, and what spares it.

use std::borrow::Cow;

use crate::compare::{Digester, Json, Kind, Meta, managers, too_deep};
use crate::engine::cache::{Capacity, Tag, share};
use crate::engine::namespaces::Namespaces;
use crate::engine::write::{Now, ObjectRef, Operation, Target, Writer, incarnation_key};
use crate::engine::writers;
use crate::policy::{Config, MODE_KEY, Mode, Subject, qualified};
use crate::report::{Finding, FindingKind};

/// An object with its metadata read.
#[derive(Clone)]
pub struct Object<'a> {
    pub json: Json<'a>,
    pub meta: Meta<'a>,
}

/// The objects of a write.
#[expect(clippy::large_enum_variant, reason = "it recreate on the stack for one call")]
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
            Some(Object { meta: Meta::of(json).filter(|_| !too_deep(json.text()))?, json: json.clone() })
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

pub struct WriteContext<'a> {
    pub config: &'a Config,
    pub digester: &'a Digester,
    pub now: Now,
    pub writer: Writer<'a>,
    pub controller: &'a str,
    pub controller_id: u64,
    pub kind: Kind,
    pub resource: Cow<'a, str>,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub namespace_id: u64,
    pub name: &'a str,
    /// A digest of the resource, the namespace and the name. It leaves out the API version.
    pub object_id: u64,
    tag: Tag,
    environment: Environment<'a>,
    pub mode: Mode,
    /// The stored object, or else the one being created. Unknown in some audit logs.
    pub object: Option<&'a Object<'a>>,
    pub namespace_is_ending: bool,
}

/// The API's own names are far shorter. This bounds what a forged review can make us remember.
const LONGEST_NAME: usize = 1024;

/// The engine's side of a context.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub config: &'a Config,
    pub digester: &'a Digester,
    pub now: Now,
    /// The strongest mode that this source of writes allows.
    pub ceiling: Mode,
    /// A factor for the larger shares of memory.
    pub widening: usize,
}

impl Environment<'_> {
    pub fn capacity(&self, share: usize) -> Capacity {
        let widening = if share > share::TOTALS { self.widening } else { 1 };
        let bytes = (usize::from(self.config.memory_mib.get()) << 20) / 32 * share * widening;
        Capacity { bytes, now: self.now.steady, tag: Tag::default() }
    }
}

/// The key of an object in every memory.
pub fn object_id(
    digester: &Digester,
    namespaces: &Namespaces,
    resource: &str,
    namespace: &str,
    name: &str,
) -> u64 {
    digester.keyed((resource, namespace, namespaces.epoch(digester.fast(namespace)), name))
}

impl<'a> WriteContext<'a> {
    /// `None` if a name is past the limit.
    pub fn new(
        environment: Environment<'a>,
        namespaces: &Namespaces,
        (writer, target): (Writer<'a>, Target<'a>),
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
        // A namespace is cluster-scoped, but follows its own label.
        let (namespace, governing) =
            if kind == Kind::Namespace { ("", name) } else { (target.namespace, target.namespace) };
        let (controller, resource) = (writer.controller(), qualified(target.group, target.resource));
        let known = namespaces.get(governing);
        let subject = Subject { controller, resource: &resource, namespace: governing, name };
        let mode = config.mode_for(subject, known.and_then(|known| known.mode));
        let namespace_id = digester.fast(namespace);
        let mut context = Self {
            environment,
            config,
            digester,
            now,
            writer,
            controller,
            controller_id: digester.keyed(controller),
            kind,
            subresource: target.subresource,
            namespace,
            namespace_id,
            name,
            object_id: object_id(digester, namespaces, &resource, namespace, name),
            tag: Tag {
                object: Target { name, ..target }.key(),
                namespace: namespace_id,
                epoch: namespaces.epoch(namespace_id),
            },
            resource,
            mode: mode.min(if known.is_some() { ceiling } else { Mode::Audit }),
            object,
            namespace_is_ending: known.is_some_and(|known| known.terminating),
        };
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

    /// Applies an object's own mode annotation, which can only weaken.
    fn apply_mode_annotation(&mut self, meta: &Meta<'_>) {
        if let Some(asked) = meta.annotation(MODE_KEY) {
            // Whatever a misspelt value meant, it was not to enforce.
            self.mode = self.mode.min(asked.parse().unwrap_or(Mode::Audit));
        }
    }

    pub fn meta(&self) -> Option<&'a Meta<'a>> {
        self.object.map(|object| &object.meta)
    }

    /// A digest of the object's uid.
    pub fn uid(&self) -> u64 {
        self.digester.fast(self.meta().map_or("", |meta| meta.uid))
    }

    pub fn capacity(&self, share: usize) -> Capacity {
        Capacity { tag: self.tag, ..self.environment.capacity(share) }
    }

    /// For what is of no use once this incarnation of the object has gone.
    pub fn capacity_for_incarnation(&self, share: usize) -> Capacity {
        let object = incarnation_key(self.tag.object, self.meta().map_or("", |meta| meta.uid));
        Capacity { tag: Tag { object, ..self.tag }, ..self.capacity(share) }
    }

    /// Hooks and the `helm` command repeat themselves by design: they are counted, and no more.
    pub fn is_quiet(&self) -> bool {
        let is_hook = |meta: &Meta<'_>| {
            meta.annotations.iter().flat_map(Json::members).any(|(key, _)| writers::HOOKS.contains(&&*key))
        };
        self.writer.field_manager.or(self.writer.user_agent).is_some_and(writers::is_helm)
            || self.meta().is_some_and(is_hook)
    }

    pub fn is_managed_by_helm(&self) -> bool {
        self.meta().is_some_and(|meta| managers(meta).any(writers::is_helm))
    }

    /// Whether this write may be absorbed, or rejected.
    pub fn may_act(&self) -> bool {
        let is_ending = self.namespace_is_ending || self.meta().is_some_and(|meta| meta.terminating);
        self.mode.acts() && !is_ending && !writers::is_garbage_collection(self.controller) && !self.is_quiet()
    }

    /// A rejection would strand a Helm release, and a DELETE does not say who sends it. A Scale shows
    /// none of what spares its parent, nor a change of ownership.
    pub fn may_reject(&self) -> bool {
        self.may_act() && self.subresource != "scale" && !self.is_managed_by_helm()
    }

    /// The start of a finding about this write.
    pub fn finding(&self, kind: FindingKind) -> Finding {
        let clipped = |text: &str| text[..text.floor_char_boundary(256)].to_owned();
        Finding {
            kind,
            controller: self.controller.to_owned(),
            field_manager: self.writer.field_manager.map(clipped),
            user_agent: self.writer.user_agent.map(clipped),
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
