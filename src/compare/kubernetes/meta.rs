//! The parts of an object's metadata that the guard reads, taken in one pass.

use std::time::Duration;

use jiff::Timestamp;

use crate::compare::json::value::Json;

#[derive(Clone, Debug, Default)]
pub struct Meta<'a> {
    pub name: &'a str,
    pub generate_name: &'a str,
    pub uid: &'a str,
    pub resource_version: &'a str,
    pub creation_timestamp: &'a str,
    pub terminating: bool,
    pub has_finalizers: bool,
    pub annotations: Option<Json<'a>>,
    pub owner_references: Option<Json<'a>>,
    pub managed_fields: Option<Json<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl<'a> Meta<'a> {
    /// `None` if `object` has no metadata, and so is no Kubernetes object.
    pub fn of(object: &Json<'a>) -> Option<Self> {
        let mut meta = Self::default();
        for (key, value) in object.get("metadata").filter(Json::is_object)?.members() {
            let word = value.raw_str().unwrap_or_default();
            match key.as_ref() {
                "name" => meta.name = word,
                "generateName" => meta.generate_name = word,
                "uid" => meta.uid = word,
                "resourceVersion" => meta.resource_version = word,
                "creationTimestamp" => meta.creation_timestamp = word,
                "deletionTimestamp" => meta.terminating = !value.is_null(),
                "finalizers" => meta.has_finalizers = !value.is_blank(),
                "annotations" => meta.annotations = Some(value).filter(Json::is_object),
                "ownerReferences" => meta.owner_references = Some(value),
                "managedFields" => meta.managed_fields = Some(value),
                _ => {}
            }
        }
        Some(meta)
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        self.annotations.as_ref()?.get(key)?.raw_str()
    }

    /// Whether the server chose the name. A StatefulSet's pods have a prefix too, but an ordinal after it.
    pub fn has_generated_name(&self) -> bool {
        let ordinal = |rest: &str| rest.len() < 5 && rest.parse::<u16>().is_ok();
        !self.generate_name.is_empty() && !self.name.strip_prefix(self.generate_name).is_some_and(ordinal)
    }

    /// The name up to its generated or numbered end: `web-` for `web-x7k2p` and for `web-12`.
    pub fn name_prefix(&self) -> Option<&'a str> {
        if self.has_generated_name() {
            return Some(self.generate_name);
        }
        let (prefix, end) = self.name.split_at(self.name.rfind('-')? + 1);
        let digits = end.bytes().filter(u8::is_ascii_digit).count();
        (digits > 0 && (digits == end.len() || end.len() >= 5)).then_some(prefix)
    }

    /// How long ago the object was created. Zero if that is not known.
    pub fn age(&self, now: Timestamp) -> Duration {
        let created = self.creation_timestamp.parse().unwrap_or(now);
        now.duration_since(created).try_into().unwrap_or_default()
    }

    pub fn owner_uids(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.owner_references.as_ref().map(Json::items).into_iter().flatten().map(|owner| owner.word("uid"))
    }

    /// The controlling owner, or else the first.
    pub fn owner(&self) -> Option<Owner<'a>> {
        let controls = |owner: &Json<'_>| owner.get("controller").is_some_and(|flag| flag.text() == "true");
        let owner = self.owner_references.as_ref()?.items().min_by_key(|owner| !controls(owner))?;
        Some(Owner {
            api_version: owner.word("apiVersion"),
            kind: owner.word("kind"),
            name: owner.word("name"),
            uid: owner.word("uid"),
        })
    }
}
