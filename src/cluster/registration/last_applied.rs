//! Merges the webhooks that we want into those that are stored, keeping what others have edited.
//!
//! Platforms rewrite webhook configurations, and undoing their edits would be the very fight that we report. So a
//! field is written only when the value that we want for it has changed. A digest of each value that we applied is
//! stored with the configuration, which lets the next replica tell another's edit from an old value of ours.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::admissionregistration::v1::{MutatingWebhook, WebhookClientConfig},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use serde::Serialize;
use serde_json::json;

use crate::cluster::names::digest;

const SELECTOR: &str = "namespaceSelector";
const TERMS: &str = "matchExpressions";

/// Digests of the fields and namespace terms that we last applied.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct LastApplied(BTreeSet<String>);

impl LastApplied {
    pub fn of(webhooks: &[MutatingWebhook]) -> Self {
        let mut digests = BTreeSet::new();
        for webhook in webhooks {
            // The parts of `clientConfig` count singly, since certificate injectors set its `caBundle`.
            for object in [json!(webhook), json!(webhook.client_config)] {
                let fields = object.as_object().into_iter().flatten();
                digests.extend(fields.map(|(key, value)| field_digest(webhook, key, value)));
            }
            digests.extend(namespace_terms(webhook).map(|term| field_digest(webhook, TERMS, term)));
        }
        Self(digests)
    }

    pub fn parse(text: &str) -> Self {
        Self(text.split(',').map(String::from).collect())
    }

    pub fn text(&self) -> String {
        self.0.iter().map(String::as_str).collect::<Vec<_>>().join(",")
    }

    fn contains(&self, webhook: &MutatingWebhook, key: &str, value: &impl Serialize) -> bool {
        self.0.contains(&field_digest(webhook, key, value))
    }

    /// The terms of a stored webhook's namespace selector that others added.
    pub fn foreign_terms<'a>(
        &'a self,
        stored: &'a MutatingWebhook,
    ) -> impl Iterator<Item = &'a LabelSelectorRequirement> {
        namespace_terms(stored).filter(move |term| !self.contains(stored, TERMS, term))
    }

    /// The webhook to write, given that what was last applied led to `stored`.
    pub fn merge(&self, desired: &MutatingWebhook, stored: &MutatingWebhook) -> MutatingWebhook {
        macro_rules! field {
            ($key:literal, $($path:ident).+) => {{
                let unchanged = self.contains(desired, $key, &desired.$($path).+);
                if unchanged { stored } else { desired }.$($path).+.clone()
            }};
        }
        MutatingWebhook {
            name: desired.name.clone(),
            admission_review_versions: field!("admissionReviewVersions", admission_review_versions),
            client_config: WebhookClientConfig {
                ca_bundle: field!("caBundle", client_config.ca_bundle),
                service: field!("service", client_config.service),
                url: field!("url", client_config.url),
            },
            failure_policy: field!("failurePolicy", failure_policy),
            match_conditions: field!("matchConditions", match_conditions),
            match_policy: field!("matchPolicy", match_policy),
            namespace_selector: self.merge_selector(desired, stored),
            object_selector: field!("objectSelector", object_selector),
            reinvocation_policy: field!("reinvocationPolicy", reinvocation_policy),
            rules: field!("rules", rules),
            side_effects: field!("sideEffects", side_effects),
            timeout_seconds: field!("timeoutSeconds", timeout_seconds),
        }
    }

    /// A new selector replaces our terms, and keeps those of others.
    fn merge_selector(&self, desired: &MutatingWebhook, stored: &MutatingWebhook) -> Option<LabelSelector> {
        if self.contains(desired, SELECTOR, desired.namespace_selector.as_ref()?) {
            return stored.namespace_selector.clone();
        }
        let foreign =
            self.foreign_terms(stored).filter(|term| !namespace_terms(desired).any(|ours| ours == *term));
        Some(LabelSelector {
            match_expressions: Some(namespace_terms(desired).chain(foreign).cloned().collect()),
            ..stored.namespace_selector.clone().unwrap_or_default()
        })
    }
}

/// The digests outlive an upgrade, so the text that is digested must stay the same between releases.
fn field_digest(webhook: &MutatingWebhook, key: &str, value: &impl Serialize) -> String {
    let mut value = json!(value);
    value.sort_all_objects();
    digest(&format!("{} {key} {value}", json!(webhook.name)))
}

pub fn namespace_terms(webhook: &MutatingWebhook) -> impl Iterator<Item = &LabelSelectorRequirement> {
    webhook.namespace_selector.iter().flat_map(|selector| &selector.match_expressions).flatten()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn webhook(group: &str, bundle: &str, terms: &[&str]) -> MutatingWebhook {
        let terms = terms.iter().map(|key| json!({"key": key, "operator": "Exists"}));
        let webhook = json!({
            "name": "validate", "rules": [{"apiGroups": [group]}], "timeoutSeconds": 1,
            "clientConfig": {"url": "https://here", "caBundle": ByteString(bundle.into())},
            "namespaceSelector": {"matchExpressions": terms.collect::<Vec<_>>()},
        });
        serde_json::from_value(webhook).unwrap()
    }

    fn merge(
        before: MutatingWebhook,
        stored: &MutatingWebhook,
        desired: &MutatingWebhook,
    ) -> MutatingWebhook {
        LastApplied::parse(&LastApplied::of(&[before]).text()).merge(desired, stored)
    }

    #[test]
    fn a_new_value_leaves_edits_of_other_fields_alone() {
        let edited =
            |group| MutatingWebhook { timeout_seconds: Some(5), ..webhook(group, "injected", &["theirs"]) };
        let before = webhook("apps", "ca", &["ours"]);
        assert_eq!(merge(before, &edited("apps"), &webhook("batch", "ca", &["ours"])), edited("batch"));
    }

    #[test]
    fn a_new_selector_replaces_our_terms_and_keeps_theirs() {
        let labelled = |mut webhook: MutatingWebhook| {
            webhook.namespace_selector.as_mut().unwrap().match_labels =
                Some([("a".into(), "b".into())].into());
            webhook
        };
        let stored = labelled(webhook("apps", "ca", &["old", "theirs"]));
        let merged = merge(webhook("apps", "ca", &["old"]), &stored, &webhook("apps", "next", &["new"]));
        assert_eq!(merged, labelled(webhook("apps", "next", &["new", "theirs"])));
    }

    /// Otherwise an upgrade would take our own terms for another's, and keep them for ever.
    #[test]
    fn a_term_that_an_earlier_release_applied_is_still_ours() {
        let applied =
            LastApplied::parse(&digest(r#""validate" matchExpressions {"key":"ours","operator":"Exists"}"#));
        let stored = webhook("apps", "ca", &["ours", "theirs"]);
        assert_eq!(applied.foreign_terms(&stored).map(|term| &term.key).collect::<Vec<_>>(), ["theirs"]);
    }
}
