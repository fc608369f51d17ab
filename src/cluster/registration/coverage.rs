//! Says which writes a stored registration sends to the guard.

use serde_json::Value;

use super::{
    Stored,
    merge::terms,
    stored::OFF,
    webhooks::{MUTATE_PROBE, NAME_LABEL, VALIDATE, VALIDATE_PROBE},
};
use crate::policy::qualified;

/// Which writes the API server is asked to send to the guard.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The groups that are covered whole.
    pub groups: Vec<String>,
    /// The covered resources of other groups, as kubectl spells them.
    pub resources: Vec<String>,
    /// If there are any, only these namespaces are covered.
    pub only_namespaces: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    /// Terms that others have added to the namespace selector, which narrow it further.
    pub foreign_selectors: Vec<String>,
    /// Why ordinary writes may not be sent at all, and how to mend that.
    pub problem: Option<String>,
    /// Whether somebody else has changed which writes the webhook gets, or where they go.
    pub edited: bool,
}

impl Coverage {
    pub(crate) fn of(stored: &Stored) -> Self {
        let webhook = stored.webhook(VALIDATE);
        let mut coverage = Self { problem: problem(stored), edited: is_edited(stored), ..Self::default() };
        for rule in items(&webhook["rules"]) {
            for group in strings(&rule["apiGroups"]) {
                for resource in strings(&rule["resources"]).filter(|name| !name.contains('/')) {
                    match resource {
                        "*" => coverage.groups.push(group.into()),
                        _ => coverage.resources.push(qualified(group, resource).into()),
                    }
                }
            }
        }
        for term in terms(webhook).filter(|term| term["key"] == NAME_LABEL) {
            let names = strings(&term["values"]).map(String::from);
            if term["operator"] == "NotIn" {
                coverage.excluded_namespaces.extend(names);
            } else if term["operator"] == "In" && coverage.only_namespaces.is_empty() {
                coverage.only_namespaces.extend(names);
            }
        }
        let wishes = stored.wishes();
        let labels = webhook["namespaceSelector"]["matchLabels"].as_object();
        let labels = labels.into_iter().flatten();
        coverage.foreign_selectors = (wishes.foreign_terms(webhook).map(describe))
            .chain(labels.map(|(key, value)| format!("{key}={}", text(value))))
            .collect();
        coverage
    }

    /// Whether the namespace is covered as far as its name tells. A foreign selector may still leave it out.
    pub fn covers_namespace(&self, namespace: &str) -> bool {
        let has = |names: &[String]| names.iter().any(|name| name == namespace);
        !has(&self.excluded_namespaces) && (self.only_namespaces.is_empty() || has(&self.only_namespaces))
    }
}

pub fn has_rules(stored: &Stored) -> bool {
    items(&stored.webhook(VALIDATE)["rules"]).next().is_some()
}

/// Whether it has conditions that the guard never gives a webhook for ordinary writes.
fn is_narrowed(webhook: &Value) -> bool {
    let filled = |value: &Value| match value {
        Value::Object(members) => !members.is_empty(),
        _ => items(value).next().is_some(),
    };
    filled(&webhook["objectSelector"]) || filled(&webhook["matchConditions"])
}

/// The probe has a webhook of its own, and may arrive in spite of such edits.
fn is_edited(stored: &Stored) -> bool {
    let webhook = stored.webhook(VALIDATE);
    is_narrowed(webhook) || webhook["clientConfig"] != stored.webhook(VALIDATE_PROBE)["clientConfig"]
}

fn describe_edit(webhook: &str) -> String {
    format!(
        "somebody has edited the webhook {webhook}, so that writes may pass it by; after `kubectl delete \
         validatingwebhookconfiguration,mutatingwebhookconfiguration churnguard` the guard registers anew"
    )
}

/// Why writes may pass the mutating configuration by, and how to mend that.
pub fn mutating_edit(stored: &Stored) -> Option<String> {
    let mut ordinary = stored.webhooks().filter(|webhook| webhook["name"] != MUTATE_PROBE);
    let edited = ordinary.find(|webhook| is_narrowed(webhook))?;
    Some(describe_edit(text(&edited["name"])))
}

pub fn problem(stored: &Stored) -> Option<String> {
    if stored.is_off() {
        Some(format!(
            "the guard is turned off; `kubectl annotate validatingwebhookconfiguration churnguard {OFF}-` turns it on"
        ))
    } else if is_edited(stored) {
        Some(describe_edit(VALIDATE))
    } else if has_rules(stored) {
        None
    } else {
        Some("only the probe's rule is registered, which the guard widens once its probe arrives".into())
    }
}

/// A selector term as kubectl writes it.
fn describe(term: &Value) -> String {
    let key = text(&term["key"]);
    let values = strings(&term["values"]).collect::<Vec<_>>().join(",");
    match text(&term["operator"]) {
        "Exists" => key.into(),
        "DoesNotExist" => format!("!{key}"),
        operator => format!("{key} {} ({values})", operator.to_lowercase()),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    items(list).map(text)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
