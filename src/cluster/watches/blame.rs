//! Works out from `managedFields` which field manager made an update.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::Value;

const UNKNOWN: &str = "unknown";

/// The field manager that turned `before` into `after`.
///
/// A writer is recorded for the fields that it sets, to the second. One that only removes fields is not recorded at
/// all: then the answer is `unknown`, with the likely culprit where only one other manager writes the object.
pub fn writer(before: &[ManagedFieldsEntry], after: &[ManagedFieldsEntry]) -> String {
    let moved = |entry: &&ManagedFieldsEntry| {
        counterpart(before, entry).is_none_or(|was| was.time != entry.time || exceeds(entry, was))
    };
    if let Some(entry) = after.iter().find(moved) {
        return name(entry).into();
    }
    let kept = |was: &ManagedFieldsEntry| counterpart(after, was).is_some_and(|is| !exceeds(was, is));
    let (untouched, robbed): (Vec<_>, Vec<_>) = before.iter().partition(|was| kept(was));
    if robbed.is_empty() {
        // The latest writer wrote its own fields again, within the same second.
        let latest = after.iter().max_by_key(|entry| &entry.time);
        return latest.map_or(UNKNOWN, name).into();
    }
    match untouched[..] {
        [only] => format!("{UNKNOWN} (probably {})", name(only)),
        _ => UNKNOWN.into(),
    }
}

fn name(entry: &ManagedFieldsEntry) -> &str {
    entry.manager.as_deref().unwrap_or(UNKNOWN)
}

fn counterpart<'a>(
    entries: &'a [ManagedFieldsEntry],
    of: &ManagedFieldsEntry,
) -> Option<&'a ManagedFieldsEntry> {
    let mut entries = entries.iter();
    entries.find(|entry| entry.manager == of.manager && entry.operation == of.operation)
}

/// Whether `one` owns a field that `other` does not.
fn exceeds(one: &ManagedFieldsEntry, other: &ManagedFieldsEntry) -> bool {
    fn fields(entry: &ManagedFieldsEntry) -> &Value {
        entry.fields_v1.as_ref().map_or(&Value::Null, |set| &set.0)
    }
    fn has_more(one: &Value, other: &Value) -> bool {
        let mut members = one.as_object().into_iter().flatten();
        members.any(|(key, inner)| other.get(key).is_none_or(|theirs| has_more(inner, theirs)))
    }
    has_more(fields(one), fields(other))
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    /// Each entry is a manager, the second of its last write, and one letter for each field that it owns.
    fn entries(entries: &[(&str, u8, &str)]) -> Vec<ManagedFieldsEntry> {
        let entry = |(manager, second, fields): &(&str, u8, &str)| {
            let fields = fields.chars().map(|c| (format!("f:{c}"), json!({}))).collect::<Map<_, _>>();
            let time = format!("2026-01-01T00:00:0{second}Z");
            let entry = json!({"manager": manager, "time": time, "fieldsV1": {"f:spec": fields}});
            serde_json::from_value(entry).unwrap()
        };
        entries.iter().map(entry).collect()
    }

    #[test]
    fn names_the_writer_as_far_as_the_record_allows() {
        let before = entries(&[("operator", 1, "ab"), ("injector", 2, "c")]);
        for (why, after, expected) in [
            ("took a field", &[("operator", 1, "abc")][..], "operator"),
            ("wrote later", &[("operator", 3, "ab"), ("injector", 2, "c")], "operator"),
            ("is new", &[("operator", 1, "a"), ("injector", 2, "c"), ("aks", 2, "b")], "aks"),
            ("same second", &[("operator", 1, "ab"), ("injector", 2, "c")], "injector"),
            ("only removed", &[("operator", 1, "ab")], "unknown (probably operator)"),
        ] {
            assert_eq!(writer(&before, &entries(after)), expected, "{why}");
        }
    }
}
