//! Which writes the guard asks to see. Registration and `scan` both follow this.

use std::borrow::Cow;

use serde::Deserialize;

use super::checks;
use super::resource::ResourcePattern;

/// Written often by design, or never stored. `*` is every resource of the group.
const NEVER: &[(&str, &str)] = &[
    ("", "bindings"),
    ("", "componentstatuses"),
    ("", "events"),
    ("events.k8s.io", "*"),
    ("coordination.k8s.io", "*"),
    ("authentication.k8s.io", "*"),
    ("authorization.k8s.io", "*"),
    ("metrics.k8s.io", "*"),
    (crate::report::GROUP, "*"),
];

/// OpenShift has many more review resources, in groups that also hold stored ones.
fn is_review(group: &str, resource: &str) -> bool {
    group.ends_with(".openshift.io") && resource.ends_with("reviews")
}

/// Whether the mutating stage, which annotates and absorbs, is registered for a resource.
///
/// GKE Autopilot refuses a mutating webhook that covers any of these but Pods. Those are left out because they are
/// never annotated, and a call for each would slow every rollout.
pub fn may_be_mutated(group: &str, resource: &str) -> bool {
    !matches!(
        (group, resource),
        ("", "nodes" | "persistentvolumes" | "pods")
            | ("certificates.k8s.io", "certificatesigningrequests")
            | ("authentication.k8s.io", "tokenreviews")
    )
}

/// A resource as kubectl spells it: `secrets`, `deployments.apps`.
pub fn qualified<'a>(group: &str, resource: &'a str) -> Cow<'a, str> {
    if group.is_empty() { resource.into() } else { [resource, ".", group].concat().into() }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Watch {
    /// Only these namespaces, by exact name. Empty means all.
    #[serde(deserialize_with = "checks::namespaces")]
    pub namespaces: Vec<String>,
    /// Never these namespaces, by exact name.
    #[serde(deserialize_with = "checks::namespaces")]
    pub exclude_namespaces: Vec<String>,
    /// Only these resources. Empty means all.
    #[serde(deserialize_with = "checks::resources")]
    pub resources: Vec<ResourcePattern>,
    /// Never these resources.
    #[serde(deserialize_with = "checks::resources")]
    pub exclude_resources: Vec<ResourcePattern>,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            namespaces: Vec::new(),
            exclude_namespaces: vec!["kube-system".to_owned()],
            resources: Vec::new(),
            exclude_resources: Vec::new(),
        }
    }
}

impl Watch {
    /// Every namespace that is left out by name, the guard's own aside.
    pub fn excluded_namespaces(&self) -> impl Iterator<Item = &str> {
        self.exclude_namespaces.iter().map(String::as_str).chain(["kube-node-lease"])
    }

    /// Cluster-scoped objects, whose namespace is empty, are always covered.
    pub fn covers_namespace(&self, namespace: &str) -> bool {
        let wanted = self.namespaces.is_empty() || self.namespaces.iter().any(|name| name == namespace);
        namespace.is_empty() || wanted && !self.excluded_namespaces().any(|name| name == namespace)
    }

    /// `subresource` is empty for the object itself.
    pub fn covers_resource(&self, group: &str, resource: &str, subresource: &str) -> bool {
        let never = NEVER.iter().any(|&(g, r)| g == group && (r == "*" || r == resource))
            || is_review(group, resource)
            || !matches!(subresource, "" | "status" | "scale")
            || (group, resource, subresource) == ("", "nodes", "status");
        let listed = |patterns: &[ResourcePattern]| {
            patterns.iter().any(|one| one.matches(&qualified(group, resource)))
        };
        !never && (self.resources.is_empty() || listed(&self.resources)) && !listed(&self.exclude_resources)
    }
}

#[cfg(test)]
mod tests {
    use crate::policy::Config;

    #[test]
    fn leaves_out_what_is_noisy_by_design_and_what_is_excluded() {
        let watch = Config::parse("watch: {excludeResources: [Secret, '*.argoproj.io']}").unwrap().watch;
        assert!(watch.covers_resource("apps", "deployments", "scale"));
        assert!(watch.covers_resource("", "nodes", ""));
        for (group, resource, subresource) in [
            ("", "nodes", "status"),
            ("", "pods", "exec"),
            ("coordination.k8s.io", "leases", ""),
            ("authorization.openshift.io", "subjectaccessreviews", ""),
            ("", "secrets", ""),
            ("argoproj.io", "applications", "status"),
        ] {
            assert!(!watch.covers_resource(group, resource, subresource), "{resource}");
        }
        assert!(watch.covers_namespace("shop") && watch.covers_namespace(""));
        assert!(!watch.covers_namespace("kube-system") && !watch.covers_namespace("kube-node-lease"));
    }
}
