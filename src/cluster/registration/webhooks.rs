//! The webhooks that the guard wants to have, as plain data.

use std::{collections::BTreeSet, fmt, net::SocketAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::Resource;
use serde_json::{Value, json};

use super::{Stage, discovery::Served, rules::Interest};
use crate::{
    cluster::{ChurnReport, Error, names::digest, probe},
    policy::{Config, MODE_KEY, Mode, Rule, qualified},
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

/// A caller token. The API server allows only lower case in a Service's path.
pub fn new_token() -> Result<String, Error> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

/// Everything that the webhooks depend on.
pub struct Plan<'a> {
    pub endpoint: &'a Endpoint,
    pub config: &'a Config,
    /// Empty, if only the probe is wanted.
    pub served: &'a Served,
    pub own_namespace: Option<&'a str>,
}

/// The webhooks of one configuration.
pub struct Wanted {
    pub webhooks: Vec<Value>,
    /// A probe with this label arrives only once the API server has loaded exactly these webhooks.
    pub revision: String,
}

impl Plan<'_> {
    pub fn wanted(&self, stage: Stage) -> Wanted {
        let mut webhooks = match stage {
            Stage::Validating => vec![self.validate()],
            Stage::Mutating => vec![self.annotate(), self.absorb_labelled(), self.absorb()],
        };
        let revision = digest(&json!(webhooks).to_string());
        webhooks.push(self.probe(stage, &revision));
        Wanted { webhooks, revision }
    }

    fn validate(&self) -> Value {
        let interest = Interest {
            operations: &["CREATE", "UPDATE", "DELETE"],
            subresources: &["", "status", "scale"],
            scope: "*",
            wants: &|group, resource, sub| self.watches(group, resource, sub),
        };
        self.webhook(Stage::Validating, VALIDATE, &interest, Vec::new())
    }

    fn annotate(&self) -> Value {
        let interest = Interest {
            operations: &["CREATE"],
            subresources: &[""],
            scope: "*",
            wants: &|group, resource, sub| self.watches(group, resource, sub),
        };
        let name = "annotate.churnguard.dev";
        self.webhook(Stage::Mutating, name, &interest, Vec::new())
    }

    /// Updates in namespaces whose label asks for it. Labelling one takes effect with no write of ours.
    fn absorb_labelled(&self) -> Value {
        let interest = Interest {
            operations: &["UPDATE"],
            subresources: &["", "status"],
            scope: "Namespaced",
            wants: &|group, resource, sub| self.watches(group, resource, sub),
        };
        let acting = Mode::ALL.iter().filter(|mode| mode.acts());
        let terms = vec![term(MODE_KEY, "In", acting.map(|mode| mode.as_str()))];
        let name = "absorb-labelled.churnguard.dev";
        self.webhook(Stage::Mutating, name, &interest, terms)
    }

    /// Updates elsewhere that the default mode or a rule may act on. In audit mode there are none.
    fn absorb(&self) -> Value {
        let by_default = self.config.mode.acts();
        let rules = self.config.rules.iter().filter(|rule| rule.mode.acts()).collect::<Vec<_>>();
        let literals = rules.iter().map(|rule| literal_namespace(rule));
        let named = literals.collect::<Option<Vec<_>>>();
        let named = named.filter(|names| !by_default && !names.is_empty());
        let interest = Interest {
            operations: &["UPDATE"],
            subresources: &["", "status"],
            scope: if named.is_some() { "Namespaced" } else { "*" },
            wants: &|group, resource, sub| {
                let name = qualified(group, resource);
                let fits = |rule: &&Rule| {
                    let glob = rule.resource.as_ref();
                    glob.is_none_or(|glob| glob.matches_resource(&name))
                };
                (by_default || rules.iter().any(fits)) && self.watches(group, resource, sub)
            },
        };
        // A rule outranks a label that says `audit` or `off`. The default does not.
        let settled = Mode::ALL.iter().filter(|m| m.acts() || rules.is_empty());
        let mut terms = vec![term(MODE_KEY, "NotIn", settled.map(|mode| mode.as_str()))];
        if let Some(names) = &named {
            terms.push(term(NAME_LABEL, "In", names.iter().map(String::as_str)));
        }
        self.webhook(Stage::Mutating, "absorb.churnguard.dev", &interest, terms)
    }

    fn probe(&self, stage: Stage, revision: &str) -> Value {
        let (name, selected) = match stage {
            Stage::Validating => (VALIDATE_PROBE, vec![revision, probe::ANY_REVISION]),
            Stage::Mutating => (MUTATE_PROBE, vec![revision]),
        };
        let interest =
            Interest { operations: &["CREATE"], subresources: &[""], scope: "*", wants: &|_, _, _| true };
        let rule = interest.rule(&[&ChurnReport::group(&())], &[ChurnReport::plural(&()).into()]);
        let mut webhook = self.common(stage, name);
        webhook["rules"] = json!([rule]);
        webhook["objectSelector"] = json!({"matchExpressions": [term(probe::LABEL, "In", selected)]});
        webhook
    }

    fn watches(&self, group: &str, resource: &str, subresource: &str) -> bool {
        self.config.watch.covers_resource(group, resource, subresource)
    }

    fn webhook(&self, stage: Stage, name: &str, interest: &Interest<'_>, mut terms: Vec<Value>) -> Value {
        let watch = &self.config.watch;
        let excluded = watch.excluded_namespaces().chain(self.own_namespace);
        terms.push(term(NAME_LABEL, "NotIn", excluded));
        if !watch.namespaces.is_empty() {
            let only = watch.namespaces.iter().map(String::as_str);
            terms.push(term(NAME_LABEL, "In", only));
        }
        let mut webhook = self.common(stage, name);
        webhook["rules"] = interest.rules(self.served).into();
        webhook["namespaceSelector"] = json!({"matchExpressions": terms});
        webhook
    }

    fn common(&self, stage: Stage, name: &str) -> Value {
        let path = format!("/{}/{}", stage.path(), self.endpoint.token);
        let mut client = match &self.endpoint.address {
            Address::Url(_) => json!({"url": format!("{}{path}", self.endpoint.address)}),
            Address::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
        };
        if !self.endpoint.ca_bundle.is_empty() {
            client["caBundle"] = BASE64_STANDARD.encode(&self.endpoint.ca_bundle).into();
        }
        let mut webhook = json!({
            "name": name,
            "clientConfig": client,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 1,
            "matchPolicy": "Exact",
        });
        if stage == Stage::Mutating {
            webhook["reinvocationPolicy"] = json!("IfNeeded");
        }
        webhook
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
fn term<'a>(key: &str, operator: &str, values: impl IntoIterator<Item = &'a str>) -> Value {
    let valid = |value| if is_label_value(value) { value } else { "" };
    let values = values.into_iter().map(valid).collect::<BTreeSet<_>>();
    json!({"key": key, "operator": operator, "values": values})
}
