//! Turns the served resources into webhook rules.
//!
//! Rules cannot exclude, and a match condition costs the API server as much as the call that it saves. So a group is
//! listed whole where all of it is wanted, and resource by resource where it is not.

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;

use super::discovery::ServedResources;

/// Stands for any resource that a group may come to have.
const FUTURE_RESOURCE: &str = "*";

/// Which requests a webhook is for.
pub struct RuleSpec<'a> {
    pub operations: &'a [&'a str],
    /// The empty one is the object itself.
    pub subresources: &'a [&'a str],
    /// `*`, or `Namespaced`.
    pub scope: &'a str,
    /// Takes the group, the resource and the subresource.
    pub wants: &'a dyn Fn(&str, &str, &str) -> bool,
}

impl RuleSpec<'_> {
    pub fn rules(&self, served: &ServedResources) -> Vec<RuleWithOperations> {
        let mut whole = Vec::new();
        let mut rules = Vec::new();
        for (group, resources) in served {
            let mut complete = (self.wants)(group, FUTURE_RESOURCE, "");
            let mut wanted = Vec::new();
            for (name, resource) in resources {
                let exists = |sub: &&&str| sub.is_empty() || resource.subresources.contains(**sub);
                for sub in self.subresources.iter().filter(exists) {
                    if resource.stored && (self.wants)(group, name, sub) {
                        wanted.push(path(name, sub));
                    } else {
                        complete = false;
                    }
                }
            }
            if complete {
                whole.push(group.as_str());
            } else if !wanted.is_empty() {
                rules.push(self.rule(&[group], &wanted));
            }
        }
        if !whole.is_empty() {
            let everything = self.subresources.iter().map(|sub| path("*", sub));
            rules.push(self.rule(&whole, &everything.collect::<Vec<_>>()));
        }
        rules
    }

    /// Every version is asked for as it was sent: a conversion that fails would fail the write.
    pub fn rule(&self, groups: &[&str], resources: &[String]) -> RuleWithOperations {
        let owned = |names: &[&str]| Some(names.iter().map(|&name| name.to_owned()).collect());
        RuleWithOperations {
            operations: owned(self.operations),
            api_groups: owned(groups),
            api_versions: owned(&["*"]),
            resources: Some(resources.to_vec()),
            scope: Some(self.scope.to_owned()),
        }
    }
}

fn path(resource: &str, subresource: &str) -> String {
    if subresource.is_empty() { resource.into() } else { format!("{resource}/{subresource}") }
}
