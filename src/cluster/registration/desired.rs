//! The webhooks that the guard wants to have, as plain data.

use std::{collections::BTreeSet, fmt, net::SocketAddr};

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{MutatingWebhook, ServiceReference, WebhookClientConfig},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use kube::Resource;
use serde_json::json;

use super::{discovery::ServedResources, rules::RuleSpec};
use crate::{
    cluster::{api::Error, names::digest, probe, reports::ChurnReport},
    compare::Stage,
    policy::{Config, MODE_KEY, Mode, Rule, may_be_mutated, qualified},
};

/// The webhook that counts, and the one whose probe stands for it.
pub const VALIDATE: &str = "validate.churnguard.dev";
pub const VALIDATE_PROBE: &str = "probe-validate.churnguard.dev";
pub const MUTATE_PROBE: &str = "probe-mutate.churnguard.dev";
/// The API server gives every namespace this label.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Where the API server reaches the guard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Url(SocketAddr),
    Service { namespace: String, name: String, port: u16 },
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(address) => write!(f, "https://{address}"),
            Self::Service { namespace, name, port } => write!(f, "Service {namespace}/{name}:{port}"),
        }
    }
}

/// All that the API server needs in order to call the guard.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub address: Address,
    /// Ends the path, so that only a reader of the registration can send a review.
    pub token: String,
    /// PEM. Empty if somebody else injects it.
    pub ca_bundle: Vec<u8>,
}

impl Endpoint {
    fn client_config(&self, stage: Stage) -> WebhookClientConfig {
        let path = match stage {
            Stage::Validating => format!("/validate/{}", self.token),
            Stage::Mutating => format!("/mutate/{}", self.token),
        };
        let ca_bundle = (!self.ca_bundle.is_empty()).then(|| ByteString(self.ca_bundle.clone()));
        let (url, service) = match self.address.clone() {
            Address::Url(_) => (Some(format!("{}{path}", self.address)), None),
            Address::Service { namespace, name, port } => {
                (None, Some(ServiceReference { namespace, name, port: Some(port.into()), path: Some(path) }))
            }
        };
        WebhookClientConfig { ca_bundle, service, url }
    }
}

/// A caller token. The API server allows only lower case in a Service's path.
pub fn new_token() -> Result<String, Error> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

/// Everything that the webhooks depend on.
pub struct WebhookInputs<'a> {
    pub endpoint: &'a Endpoint,
    pub config: &'a Config,
    /// Empty, if only the probe is wanted.
    pub served: &'a ServedResources,
    pub own_namespace: Option<&'a str>,
}

/// The webhooks of one configuration.
pub struct DesiredWebhooks {
    pub webhooks: Vec<MutatingWebhook>,
    /// A probe with this label arrives only once the API server has loaded exactly these webhooks.
    pub revision: String,
}

impl WebhookInputs<'_> {
    pub fn desired(&self, stage: Stage) -> DesiredWebhooks {
        let mut webhooks = match stage {
            Stage::Validating => vec![self.validate()],
            Stage::Mutating => vec![self.annotate(), self.absorb_labelled(), self.absorb()],
        };
        let revision = digest(&json!(webhooks).to_string());
        webhooks.push(self.probe(stage, &revision));
        DesiredWebhooks { webhooks, revision }
    }

    fn validate(&self) -> MutatingWebhook {
        let spec = RuleSpec {
            operations: &["CREATE", "UPDATE", "DELETE"],
            subresources: &["", "status", "scale"],
            scope: "*",
            wants: &|group, resource, sub| self.watches(group, resource, sub),
        };
        self.webhook(Stage::Validating, VALIDATE, &spec, Vec::new())
    }

    fn annotate(&self) -> MutatingWebhook {
        let spec = RuleSpec {
            operations: &["CREATE"],
            subresources: &[""],
            scope: "*",
            wants: &|group, resource, sub| self.mutates(group, resource, sub),
        };
        let name = "annotate.churnguard.dev";
        self.webhook(Stage::Mutating, name, &spec, Vec::new())
    }

    /// Updates in namespaces whose label asks for it. Labelling one takes effect with no write of ours.
    fn absorb_labelled(&self) -> MutatingWebhook {
        let spec = RuleSpec {
            operations: &["UPDATE"],
            subresources: &["", "status"],
            scope: "Namespaced",
            wants: &|group, resource, sub| self.mutates(group, resource, sub),
        };
        let acting = Mode::ALL.iter().filter(|mode| mode.acts());
        let terms = vec![term(MODE_KEY, "In", acting.map(|mode| mode.as_str()))];
        let name = "absorb-labelled.churnguard.dev";
        self.webhook(Stage::Mutating, name, &spec, terms)
    }

    /// Updates elsewhere that the default mode or a rule may act on. In audit mode there are none.
    fn absorb(&self) -> MutatingWebhook {
        let by_default = self.config.mode.acts();
        let rules = self.config.rules.iter().filter(|rule| rule.mode.acts()).collect::<Vec<_>>();
        let literals = rules.iter().map(|rule| literal_namespace(rule));
        let named = literals.collect::<Option<Vec<_>>>();
        let named = named.filter(|names| !by_default && !names.is_empty());
        let spec = RuleSpec {
            operations: &["UPDATE"],
            subresources: &["", "status"],
            scope: if named.is_some() { "Namespaced" } else { "*" },
            wants: &|group, resource, sub| {
                let name = qualified(group, resource);
                let fits = |rule: &&Rule| rule.resource.as_ref().is_none_or(|pattern| pattern.matches(&name));
                (by_default || rules.iter().any(fits)) && self.mutates(group, resource, sub)
            },
        };
        // A rule outranks a label that says `audit` or `off`. The default does not.
        let settled = Mode::ALL.iter().filter(|m| m.acts() || rules.is_empty());
        let mut terms = vec![term(MODE_KEY, "NotIn", settled.map(|mode| mode.as_str()))];
        if let Some(names) = &named {
            terms.push(term(NAME_LABEL, "In", names.iter().map(String::as_str)));
        }
        self.webhook(Stage::Mutating, "absorb.churnguard.dev", &spec, terms)
    }

    fn probe(&self, stage: Stage, revision: &str) -> MutatingWebhook {
        let (name, selected) = match stage {
            Stage::Validating => (VALIDATE_PROBE, vec![revision, probe::ANY_REVISION]),
            Stage::Mutating => (MUTATE_PROBE, vec![revision]),
        };
        let spec =
            RuleSpec { operations: &["CREATE"], subresources: &[""], scope: "*", wants: &|_, _, _| true };
        let rule = spec.rule(&[&ChurnReport::group(&())], &[ChurnReport::plural(&()).into()]);
        MutatingWebhook {
            rules: Some(vec![rule]),
            object_selector: Some(selector(vec![term(probe::LABEL, "In", selected)])),
            ..self.common(stage, name)
        }
    }

    fn watches(&self, group: &str, resource: &str, subresource: &str) -> bool {
        self.config.watch.covers_resource(group, resource, subresource)
    }

    fn mutates(&self, group: &str, resource: &str, subresource: &str) -> bool {
        may_be_mutated(group, resource) && self.watches(group, resource, subresource)
    }

    fn webhook(
        &self,
        stage: Stage,
        name: &str,
        spec: &RuleSpec<'_>,
        mut terms: Vec<LabelSelectorRequirement>,
    ) -> MutatingWebhook {
        let watch = &self.config.watch;
        let excluded = watch.excluded_namespaces().chain(self.own_namespace);
        terms.push(term(NAME_LABEL, "NotIn", excluded));
        if !watch.namespaces.is_empty() {
            let only = watch.namespaces.iter().map(String::as_str);
            terms.push(term(NAME_LABEL, "In", only));
        }
        MutatingWebhook {
            rules: Some(spec.rules(self.served)),
            namespace_selector: Some(selector(terms)),
            ..self.common(stage, name)
        }
    }

    fn common(&self, stage: Stage, name: &str) -> MutatingWebhook {
        MutatingWebhook {
            name: name.to_owned(),
            client_config: self.endpoint.client_config(stage),
            admission_review_versions: vec!["v1".to_owned()],
            side_effects: "NoneOnDryRun".to_owned(),
            failure_policy: Some("Ignore".to_owned()),
            timeout_seconds: Some(1),
            match_policy: Some("Exact".to_owned()),
            reinvocation_policy: (stage == Stage::Mutating).then(|| "IfNeeded".to_owned()),
            ..MutatingWebhook::default()
        }
    }
}

/// The one namespace that a rule is for, if its pattern is simply a name.
fn literal_namespace(rule: &Rule) -> Option<String> {
    let pattern = rule.namespace.as_ref()?.pattern();
    is_label_value(&pattern).then_some(pattern)
}

fn is_label_value(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || matches!(c, '-' | '_' | '.'))
}

/// One value that is not a valid label would have the whole registration refused. No namespace has such a name, and
/// none has an empty one, which takes its place.
fn term<'a>(
    key: &str,
    operator: &str,
    values: impl IntoIterator<Item = &'a str>,
) -> LabelSelectorRequirement {
    let valid = |value| if is_label_value(value) { value } else { "" };
    let values = values.into_iter().map(valid).collect::<BTreeSet<_>>();
    LabelSelectorRequirement {
        key: key.to_owned(),
        operator: operator.to_owned(),
        values: Some(values.into_iter().map(String::from).collect()),
    }
}

fn selector(terms: Vec<LabelSelectorRequirement>) -> LabelSelector {
    LabelSelector { match_expressions: Some(terms), match_labels: None }
}
