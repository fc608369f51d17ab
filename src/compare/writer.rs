//! Names the writer where nothing but `managedFields` can, as in a watch.
//!
//! An entry's time moves only when its manager sets a value, and only in whole seconds. So a second write
//! within one second, a new order and a removal all leave the times as they were.

use std::borrow::Cow;

use super::json::digest::Digester;
use super::json::path::Step;
use super::json::value::Json;
use super::kubernetes::kinds::Kind;
use super::kubernetes::managed_fields::{ManagedFieldsEntry, by_writer, entries, recorded_writer};
use super::kubernetes::meta::Meta;
use super::update::difference::{Difference, Stage};
use super::update::walk::{Change, Nature};

/// Managers that are no suspects when a field keeps being removed: people's tools, and the controller
/// manager, which has an annotation or a finalizer on many objects.
fn is_uninvolved(manager: &str) -> bool {
    manager.starts_with("kubectl")
        || matches!(manager, "helm" | "before-first-apply" | "kube-controller-manager")
}

/// The field manager that made a write, as far as it can be told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ManagerGuess<'a> {
    pub manager: Option<&'a str>,
    /// The likely one, where the manager is not known.
    suspect: Option<&'a str>,
    /// Empty for the object itself.
    pub subresource: &'a str,
}

impl<'a> ManagerGuess<'a> {
    fn known(entry: &ManagedFieldsEntry<'a>) -> Self {
        Self { manager: Some(entry.manager), suspect: None, subresource: entry.subresource }
    }

    /// For a CREATE, or an UPDATE whose old object is not known.
    pub fn latest(meta: &Meta<'a>) -> Self {
        entries(meta).max_by_key(|entry| entry.time).as_ref().map(Self::known).unwrap_or_default()
    }

    pub fn of_update(old: &Json<'a>, new: &Json<'a>, kind: Kind, digester: &Digester) -> Self {
        let Some((old_meta, new_meta)) = Meta::of(old).zip(Meta::of(new)) else {
            return Self::default();
        };
        if let Some(entry) = recorded_writer(&old_meta, &new_meta) {
            return Self::known(&entry);
        }
        let after = by_writer(&new_meta);
        let (intact, reduced): (Vec<_>, Vec<_>) = entries(&old_meta)
            .partition(|was| after.get(&was.who()).is_some_and(|entry| !was.owns_more(entry)));
        let difference =
            Difference::between((old, &old_meta), (new, &new_meta), (kind, "", Stage::Validating), digester);
        // A list that has only lost an item belongs to the owners of the other items, who did nothing.
        let sets_value = |change: &&Change<'_>| {
            let is_shortened =
                |new: &Json<'_>| new.is_list() && change.nature == Nature::Real && !reduced.is_empty();
            change.new.as_ref().is_some_and(|new| !is_shortened(new))
        };
        // Whoever changes a value becomes its only owner.
        let claims = entries(&new_meta).filter_map(|entry| {
            let fields = entry.fields.as_ref()?;
            let set = difference.changes().filter(sets_value);
            Some((set.filter_map(|change| claim(fields, &change.path.0)).sum::<usize>(), entry))
        });
        match (
            claims.filter(|(claim, _)| *claim > 0).max_by_key(|(claim, entry)| (*claim, entry.time)),
            &reduced[..],
        ) {
            (Some((_, owner)), _) => Self::known(&owner),
            (None, [owner, ..]) => Self::of_removal(owner, &intact),
            (None, []) if difference.changes().next().is_none() => Self::latest(&new_meta),
            (None, []) => Self::default(),
        }
    }

    /// Nothing records who removed a field. With no other controller on that part of the object, it was its owner.
    fn of_removal(owner: &ManagedFieldsEntry<'a>, intact: &[ManagedFieldsEntry<'a>]) -> Self {
        let mut others = intact.iter().filter(|entry| {
            entry.subresource == owner.subresource
                && entry.manager != owner.manager
                && !is_uninvolved(entry.manager)
        });
        match (others.next(), others.next()) {
            (None, _) => Self::known(owner),
            (Some(only), None) => {
                Self { manager: None, suspect: Some(only.manager), subresource: owner.subresource }
            }
            _ => Self { subresource: owner.subresource, ..Self::default() },
        }
    }

    /// What stands in for the user.
    pub fn name(&self) -> Cow<'a, str> {
        match (self.manager, self.suspect) {
            (Some(manager), _) => manager.into(),
            (None, Some(suspect)) => format!("unknown (probably {suspect})").into(),
            (None, None) => "unknown".into(),
        }
    }
}

/// How many steps of `path` a field set spells out, if it owns the value there or part of it. An empty set owns
/// an atomic value, or only the map itself, so a longer claim is the better one.
fn claim(fields: &Json<'_>, path: &[Step<'_>]) -> Option<usize> {
    let Some((step, rest)) = path.split_first().filter(|_| fields.members().next().is_some()) else {
        return Some(0);
    };
    let leads_on = |key: &str| match step {
        Step::Key(name) => key.strip_prefix("f:") == Some(name),
        // The server may tell items apart by other fields than the path does.
        Step::Named(field, value) => key.strip_prefix("k:").and_then(Json::parse).is_some_and(|item| {
            item.get(field).is_none_or(|own| own.text().trim_matches('"') == value.trim_matches('"'))
        }),
        Step::Index(_) | Step::Each => key != ".",
    };
    let below = fields.members().filter(|(key, _)| leads_on(key));
    below.filter_map(|(_, inner)| Some(1 + claim(&inner, rest)?)).max()
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::*;

    /// Each entry is `MANAGER[/SUBRESOURCE] SECOND FIELDS`, with a letter for each field of `spec` that it owns.
    fn object(spec: &Value, entries: &str) -> String {
        let entry = |entry: &str| {
            let [who, second, fields] = entry.split(' ').collect::<Vec<_>>()[..] else { panic!("{entry}") };
            let (manager, subresource) = who.split_once('/').unwrap_or((who, ""));
            let fields: Map<_, _> = fields.chars().map(|field| (format!("f:{field}"), json!({}))).collect();
            let time = format!("2026-01-01T00:00:0{second}Z");
            json!({"manager": manager, "subresource": subresource, "time": time, "fieldsV1": {"f:spec": fields}})
        };
        let entries: Vec<_> = entries.split(", ").map(entry).collect();
        json!({"metadata": {"name": "one", "managedFields": entries}, "spec": spec}).to_string()
    }

    #[test]
    fn names_the_writer_as_far_as_the_record_allows() {
        const BOTH: &str = "operator 1 ab, injector 2 c";
        let spec = json!({"a": 1, "b": ["x", "y"], "c": 1});
        for (why, before, change, after, expected) in [
            ("took a field", BOTH, json!({"c": 2}), "operator 1 abc", "operator"),
            ("wrote later", BOTH, json!({"a": 2}), "operator 3 ab, injector 2 c", "operator"),
            ("scaled", BOTH, json!({"a": 2}), "operator 1 b, injector 2 c, hpa/scale 0 a", "hpa/scale"),
            ("within a second", BOTH, json!({"c": 2}), BOTH, "injector"),
            ("within a second, and not the latest", BOTH, json!({"a": 2}), BOTH, "operator"),
            ("reordered", BOTH, json!({"b": ["y", "x"]}), BOTH, "operator"),
            (
                "set one and removed one",
                BOTH,
                json!({"a": 2, "b": null}),
                "operator 1 a, injector 2 c",
                "operator",
            ),
            ("only removed", BOTH, json!({"c": null}), "operator 1 ab", "unknown (probably operator)"),
            (
                "removed its own",
                "kubectl-create 1 ab, injector 2 c",
                json!({"c": null}),
                "kubectl-create 1 ab",
                "injector",
            ),
            ("removed, among many", "x 1 a, y 1 b, z 2 c", json!({"c": null}), "x 1 a, y 1 b", "unknown"),
            ("set what nobody owns", BOTH, json!({"d": 1}), BOTH, "unknown"),
        ] {
            let mut changed = spec.clone();
            json_patch::merge(&mut changed, &change);
            let (old, new) = (object(&spec, before), object(&changed, after));
            let (old, new) = (Json::parse(&old).unwrap(), Json::parse(&new).unwrap());
            let guess = ManagerGuess::of_update(&old, &new, Kind::Custom, &Digester::new([0; 16]));
            assert_eq!(
                format!("{}/{}", guess.name(), guess.subresource).trim_end_matches('/'),
                expected,
                "{why}"
            );
        }
    }
}
