//! Says which writes a stored registration sends to the guard.

use k8s_openapi::{
    api::admissionregistration::v1::MutatingWebhook,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};

use super::{
    desired::{MUTATE_PROBE, NAME_LABEL, VALIDATE, VALIDATE_PROBE},
    last_applied::namespace_terms,
    stored::{OFF, StoredConfiguration},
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
    pub(crate) fn of(stored: &StoredConfiguration) -> Self {
        let mut coverage = Self { problem: problem(stored), edited: is_edited(stored), ..Self::default() };
        let Some(webhook) = stored.webhook(VALIDATE) else {
            return coverage;
        };
        for rule in webhook.rules.iter().flatten() {
            for group in rule.api_groups.iter().flatten() {
                for resource in rule.resources.iter().flatten().filter(|name| !name.contains('/')) {
                    match resource.as_str() {
                        "*" => coverage.groups.push(group.clone()),
                        _ => coverage.resources.push(qualified(group, resource).into()),
                    }
                }
            }
        }
        for term in namespace_terms(webhook).filter(|term| term.key == NAME_LABEL) {
            let names = term.values.iter().flatten().cloned();
            if term.operator == "NotIn" {
                coverage.excluded_namespaces.extend(names);
            } else if term.operator == "In" && coverage.only_namespaces.is_empty() {
                coverage.only_namespaces.extend(names);
            }
        }
        let labels = webhook.namespace_selector.iter().flat_map(|selector| &selector.match_labels).flatten();
        coverage.foreign_selectors = (stored.last_applied().foreign_terms(webhook).map(describe))
            .chain(labels.map(|(key, value)| format!("{key}={value}")))
            .collect();
        coverage
    }

    /// Takes a resource as kubectl spells it in full.
    pub fn covers_resource(&self, resource: &str) -> bool {
        let (_, group) = resource.split_once('.').unwrap_or_default();
        self.groups.iter().any(|name| name == group) || self.resources.iter().any(|name| name == resource)
    }

    /// Whether the namespace is covered as far as its name tells. A foreign selector may still leave it out.
    pub fn covers_namespace(&self, namespace: &str) -> bool {
        let has = |names: &[String]| names.iter().any(|name| name == namespace);
        !has(&self.excluded_namespaces) && (self.only_namespaces.is_empty() || has(&self.only_namespaces))
    }
}

pub fn has_rules(stored: &StoredConfiguration) -> bool {
    stored.webhook(VALIDATE).is_some_and(|webhook| webhook.rules.iter().flatten().next().is_some())
}

/// Whether it has conditions that the guard never gives a webhook for ordinary writes.
fn is_narrowed(webhook: &MutatingWebhook) -> bool {
    webhook.object_selector.as_ref().is_some_and(|selector| *selector != LabelSelector::default())
        || webhook.match_conditions.as_ref().is_some_and(|conditions| !conditions.is_empty())
}

/// The probe has a webhook of its own, and may arrive in spite of such edits.
fn is_edited(stored: &StoredConfiguration) -> bool {
    let client = |name| stored.webhook(name).map(|webhook| &webhook.client_config);
    stored.webhook(VALIDATE).is_some_and(is_narrowed) || client(VALIDATE) != client(VALIDATE_PROBE)
}

fn describe_edit(webhook: &str) -> String {
    format!(
        "somebody has edited the webhook {webhook}, so that writes may pass it by; after `kubectl delete \
         validatingwebhookconfiguration,mutatingwebhookconfiguration churnguard` the guard registers anew"
    )
}

/// Why writes may pass the mutating configuration by, and how to mend that.
pub fn mutating_edit(stored: &StoredConfiguration) -> Option<String> {
    let mut ordinary = stored.webhooks().filter(|webhook| webhook.name != MUTATE_PROBE);
    let edited = ordinary.find(|webhook| is_narrowed(webhook))?;
    Some(describe_edit(&edited.name))
}

pub fn problem(stored: &StoredConfiguration) -> Option<String> {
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
fn describe(term: &LabelSelectorRequirement) -> String {
    let (key, values) = (&term.key, term.values.as_deref().unwrap_or_default().join(","));
    match term.operator.as_str() {
        "Exists" => key.clone(),
        "DoesNotExist" => format!("!{key}"),
        operator => format!("{key} {} ({values})", operator.to_lowercase()),
    }
}
