//! Merges the webhooks that we want into those that are stored, keeping what others have edited.
//!
//! Platforms rewrite webhook configurations, and undoing their edits would be the very fight that we report. So a
//! field is written only when our own wish for it has changed. A digest of each wish is stored with the
//! configuration, which lets the next replica tell an edit from an old wish.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::cluster::names::digest;

const SELECTOR: &str = "namespaceSelector";
const TERMS: &str = "matchExpressions";
/// The one field whose parts have different writers: certificate injectors set its `caBundle`.
const CLIENT: &str = "clientConfig";

/// Digests of the fields and namespace terms that we last asked for.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Wishes(BTreeSet<String>);

impl Wishes {
    pub fn of(webhooks: &[Value]) -> Self {
        let mut digests = BTreeSet::new();
        for webhook in webhooks {
            let parts = fields(webhook).chain(fields(&webhook[CLIENT]));
            let terms = terms(webhook).map(|term| (TERMS, term));
            digests.extend(parts.chain(terms).map(|(key, value)| wish(webhook, key, value)));
        }
        Self(digests)
    }

    pub fn parse(text: &str) -> Self {
        Self(text.split(',').map(String::from).collect())
    }

    pub fn text(&self) -> String {
        self.0.iter().map(String::as_str).collect::<Vec<_>>().join(",")
    }

    fn include(&self, webhook: &Value, key: &str, value: &Value) -> bool {
        self.0.contains(&wish(webhook, key, value))
    }

    /// The terms of a stored webhook's namespace selector that others added.
    pub fn foreign_terms<'a>(&'a self, stored: &'a Value) -> impl Iterator<Item = &'a Value> {
        terms(stored).filter(move |term| !self.include(stored, TERMS, term))
    }

    /// The webhook to write, given that these wishes led to `stored`.
    pub fn merge(&self, wanted: &Value, stored: &Value) -> Value {
        let mut merged = self.merge_fields(wanted, wanted, stored);
        merged[CLIENT] = self.merge_fields(wanted, &wanted[CLIENT], &stored[CLIENT]);
        let selector = wanted.get(SELECTOR);
        if selector.is_some_and(|selector| !self.include(wanted, SELECTOR, selector)) {
            let mut all = terms(wanted).cloned().collect::<Vec<_>>();
            let added = |term: &&Value| !terms(wanted).any(|ours| ours == *term);
            all.extend(self.foreign_terms(stored).filter(added).cloned());
            merged[SELECTOR] = stored[SELECTOR].clone();
            merged[SELECTOR][TERMS] = all.into();
        }
        merged
    }

    fn merge_fields(&self, webhook: &Value, wanted: &Value, stored: &Value) -> Value {
        let merged = fields(wanted).filter_map(|(key, value)| {
            let unchanged = self.include(webhook, key, value);
            let value = if unchanged { stored.get(key)? } else { value };
            Some((key.to_owned(), value.clone()))
        });
        merged.collect::<Map<_, _>>().into()
    }
}

fn wish(webhook: &Value, key: &str, value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    digest(&format!("{} {key} {value}", webhook["name"]))
}

fn fields(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let entries = object.as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.as_str(), value))
}

pub fn terms(webhook: &Value) -> impl Iterator<Item = &Value> {
    webhook[SELECTOR][TERMS].as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn webhook(group: &str, bundle: &str, terms: &[&str]) -> Value {
        let terms = terms.iter().map(|key| json!({"key": key}));
        json!({
            "name": "validate", "rules": [group], "timeoutSeconds": 1,
            "clientConfig": {"url": "https://here", "caBundle": bundle},
            "namespaceSelector": {"matchExpressions": terms.collect::<Vec<_>>()},
        })
    }

    fn merge(before: Value, stored: &Value, wanted: &Value) -> Value {
        Wishes::parse(&Wishes::of(&[before]).text()).merge(wanted, stored)
    }

    #[test]
    fn a_new_wish_leaves_edits_of_other_fields_alone() {
        let mut stored = webhook("apps", "injected", &["theirs"]);
        stored["timeoutSeconds"] = json!(5);
        let before = webhook("apps", "ca", &["ours"]);
        let merged = merge(before, &stored, &webhook("batch", "ca", &["ours"]));
        stored["rules"] = json!(["batch"]);
        assert_eq!(merged, stored);
    }

    #[test]
    fn a_new_selector_replaces_our_terms_and_keeps_theirs() {
        let mut stored = webhook("apps", "ca", &["old", "theirs"]);
        stored["namespaceSelector"]["matchLabels"] = json!({"a": "b"});
        let before = webhook("apps", "ca", &["old"]);
        let merged = merge(before, &stored, &webhook("apps", "next", &["new"]));
        let mut expected = webhook("apps", "next", &["new", "theirs"]);
        expected["namespaceSelector"]["matchLabels"] = json!({"a": "b"});
        assert_eq!(merged, expected);
    }
}
