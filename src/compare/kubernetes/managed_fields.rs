//! Reading `managedFields`: who wrote, who owns what, and whether that changed.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::compare::json::digest::Digester;
use crate::compare::json::index::MAX_DEPTH;
use crate::compare::json::members::differing_members;
use crate::compare::json::path::Path;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::fields::FOLLOWERS;
use crate::compare::kubernetes::meta::Meta;

#[derive(Default)]
pub(crate) struct ManagedFieldsEntry<'a> {
    pub manager: &'a str,
    operation: &'a str,
    pub subresource: &'a str,
    pub time: &'a str,
    pub fields: Option<Json<'a>>,
}

impl<'a> ManagedFieldsEntry<'a> {
    fn read(entry: &Json<'a>) -> Self {
        let mut read = Self::default();
        for (key, value) in entry.members() {
            let word = value.raw_str().unwrap_or_default();
            match key.as_ref() {
                "manager" => read.manager = word,
                "operation" => read.operation = word,
                "subresource" => read.subresource = word,
                "time" => read.time = word,
                "fieldsV1" => read.fields = Some(value),
                _ => {}
            }
        }
        read
    }

    pub fn who(&self) -> (&'a str, &'a str, &'a str) {
        (self.manager, self.operation, self.subresource)
    }

    /// Whether it owns a field that `other` does not.
    pub fn owns_more(&self, other: &Self) -> bool {
        fn has_more(one: Option<&Json<'_>>, other: Option<&Json<'_>>, levels: usize) -> bool {
            differing_members(one, other).iter().any(|(_, one, other)| {
                other.is_none() || levels > 0 && has_more(one.as_ref(), other.as_ref(), levels - 1)
            })
        }
        self.fields_text() != other.fields_text()
            && has_more(self.fields.as_ref(), other.fields.as_ref(), MAX_DEPTH)
    }

    fn fields_text(&self) -> &'a str {
        self.fields.as_ref().map_or("", Json::text)
    }
}

pub(crate) fn entries<'a>(meta: &Meta<'a>) -> impl Iterator<Item = ManagedFieldsEntry<'a>> + use<'a> {
    meta.managed_fields
        .as_ref()
        .map(Json::items)
        .into_iter()
        .flatten()
        .map(|entry| ManagedFieldsEntry::read(&entry))
}

/// The names of an object's field managers.
pub fn managers<'a>(meta: &Meta<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    entries(meta).map(|entry| entry.manager)
}

/// Whether the object's status has been written through its own subresource.
pub(crate) fn has_status_subresource(meta: &Meta<'_>) -> bool {
    entries(meta).any(|entry| entry.subresource == "status")
}

/// The field manager that made an UPDATE, if `managedFields` records it: its entry is new, has a later time,
/// or owns more. Times are whole seconds, so a second write within one may leave no trace.
pub fn writing_manager<'a>(old: &Meta<'a>, new: &Meta<'a>) -> Option<&'a str> {
    recorded_writer(old, new).map(|entry| entry.manager)
}

pub(crate) fn recorded_writer<'a>(old: &Meta<'a>, new: &Meta<'a>) -> Option<ManagedFieldsEntry<'a>> {
    if old.managed_fields.as_ref().map(Json::text) == new.managed_fields.as_ref().map(Json::text) {
        return None;
    }
    let before = by_writer(old);
    entries(new)
        .filter(|entry| {
            before.get(&entry.who()).is_none_or(|was| entry.time > was.time || entry.owns_more(was))
        })
        .max_by_key(|entry| entry.time)
}

pub(crate) fn by_writer<'a>(meta: &Meta<'a>) -> HashMap<(&'a str, &'a str, &'a str), ManagedFieldsEntry<'a>> {
    entries(meta).map(|entry| (entry.who(), entry)).collect()
}

/// How `managedFields` differs between two sides of an UPDATE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Same,
    /// The same owners, with other times.
    TimesMoved,
    Changed,
}

/// `blanks` are the fields that go between empty and absent. Their ownership merely follows.
pub(crate) fn ownership<'p>(
    old: &Meta<'_>,
    new: &Meta<'_>,
    blanks: impl Iterator<Item = &'p Path<'p>>,
    digester: &Digester,
) -> Ownership {
    if old.managed_fields.as_ref().map(Json::text) == new.managed_fields.as_ref().map(Json::text) {
        return Ownership::Same;
    }
    let blanks = blanks.map(|path| path.keys().fold(0, |keys, key| digester.fast((keys, key))));
    let claims = FieldSetDigester { digester, blanks: blanks.collect() };
    let sum = |meta, part: &dyn Fn(&ManagedFieldsEntry<'_>) -> u64| {
        entries(meta).map(|entry| part(&entry)).fold(0, u64::wrapping_add)
    };
    let same = |part: &dyn Fn(&ManagedFieldsEntry<'_>) -> u64| sum(old, part) == sum(new, part);
    let as_written = |entry: &ManagedFieldsEntry<'_>| digester.fast((entry.who(), entry.fields_text()));
    let as_meant = |entry: &ManagedFieldsEntry<'_>| {
        entry.fields.as_ref().map_or(0, |fields| claims.sum(fields, digester.fast(entry.who()), 0, MAX_DEPTH))
    };
    if !same(&as_written) && !same(&as_meant) {
        Ownership::Changed
    } else if same(&|entry| digester.fast((entry.who(), entry.time))) {
        Ownership::Same
    } else {
        Ownership::TimesMoved
    }
}

/// Digests field sets without the claims that merely follow other changes.
struct FieldSetDigester<'d> {
    digester: &'d Digester,
    /// Digests of the keys along each path.
    blanks: Vec<u64>,
}

impl FieldSetDigester<'_> {
    /// `place` digests the whole path so far, and `keys` only its object keys.
    fn sum(&self, fields: &Json<'_>, place: u64, keys: u64, levels: usize) -> u64 {
        let follows =
            |key: &str| key == "." || key.strip_prefix("f:").is_some_and(|key| FOLLOWERS.contains(&key));
        let claims = fields.members().map(|(step, inner)| {
            let keys = step.strip_prefix("f:").map_or(keys, |key| self.digester.fast((keys, key)));
            let below = self.digester.fast((place, &step));
            match step.as_ref() {
                // A claim on the map itself, which is written `{}` when it is the only one.
                "." => place,
                "f:annotations" => {
                    let annotations = inner.members().filter(|(key, _)| !follows(key));
                    annotations.map(|(key, _)| self.digester.fast((below, key))).fold(0, u64::wrapping_add)
                }
                _ if self.blanks.contains(&keys) => 0,
                _ if levels == 0 => self.digester.fast((below, inner.text())),
                _ => self.sum(&inner, below, keys, levels - 1),
            }
        });
        claims.reduce(u64::wrapping_add).unwrap_or(place)
    }
}

/// The managers of one place in an object, followed down the object's own tree.
#[derive(Default)]
pub(crate) struct Owners<'a> {
    /// A bit for each manager that owns this place as a whole.
    whole: u64,
    /// The managers that own parts of it, with their field sets from here down.
    parts: Vec<(u64, Json<'a>)>,
}

/// The owners of each child of one place.
pub(crate) struct ChildOwners<'a> {
    inherited: u64,
    by_key: HashMap<Cow<'a, str>, Vec<(u64, Json<'a>)>>,
    /// For a list: the fields by which the server tells its items apart.
    item_fields: Vec<String>,
}

impl<'a> Owners<'a> {
    pub fn of(meta: &Meta<'a>) -> Self {
        let mut bits: HashMap<&str, u64> = HashMap::default();
        let parts = entries(meta).filter_map(|entry| {
            // Past 64 managers the last bit is shared, which errs towards "changed".
            let next = 1 << bits.len().min(63);
            Some((*bits.entry(entry.manager).or_insert(next), entry.fields?))
        });
        Self { whole: 0, parts: parts.collect() }
    }

    /// A bit for each manager with a claim here.
    pub fn bits(&self) -> u64 {
        self.parts.iter().fold(self.whole, |bits, (bit, _)| bits | bit)
    }

    pub fn children(&self) -> ChildOwners<'a> {
        let mut children =
            ChildOwners { inherited: self.whole, by_key: HashMap::default(), item_fields: Vec::new() };
        for (bit, fields) in &self.parts {
            let mut members = fields.members().peekable();
            if members.peek().is_none() {
                children.inherited |= bit;
            }
            for (key, inner) in members {
                if let Some(item) =
                    key.strip_prefix("k:").filter(|_| children.item_fields.is_empty()).and_then(Json::parse)
                {
                    children.item_fields = item.members().map(|(field, _)| field.into_owned()).collect();
                }
                children.by_key.entry(key).or_default().push((*bit, inner));
            }
        }
        children
    }
}

impl<'a> ChildOwners<'a> {
    pub fn member(&mut self, key: &str) -> Owners<'a> {
        self.take(|| ["f:", key].concat())
    }

    pub fn item(&mut self, item: &Json<'_>) -> Owners<'a> {
        let fields = self
            .item_fields
            .iter()
            .filter_map(|field| Some(format!("\"{field}\":{}", item.get(field)?.text())));
        let key = fields.collect::<Vec<_>>().join(",");
        self.take(|| format!("k:{{{key}}}"))
    }

    fn take(&mut self, key: impl FnOnce() -> String) -> Owners<'a> {
        let parts = if self.by_key.is_empty() { None } else { self.by_key.remove(key().as_str()) };
        // An empty field set is an atomic value, or only the map itself: a closer claim settles which.
        parts.map_or(Owners { whole: self.inherited, parts: Vec::new() }, |parts| Owners { whole: 0, parts })
    }
}
