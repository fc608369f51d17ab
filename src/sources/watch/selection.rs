//! What the user asked to watch, and the watches that this takes.

use std::str::FromStr;
use std::sync::Arc;

use super::discovery::{Resource, Served};
use super::error::WatchError;
use super::target::WatchTarget;
use crate::policy::{Glob, ResourceNames, ResourcePattern, Watch};

/// A resource or one object of it, as kubectl takes them: `cm`, `deploy/web`.
#[derive(Clone, Debug)]
pub struct Wanted {
    resource: ResourcePattern,
    name: Option<String>,
}

impl FromStr for Wanted {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (resource, name) =
            text.split_once('/').map_or((text, None), |(resource, name)| (resource, Some(name)));
        if resource.is_empty() || name.is_some_and(|name| name.is_empty() || name.contains('/')) {
            return Err("expected RESOURCE or RESOURCE/NAME, such as configmaps or deploy/web");
        }
        Ok(Self { resource: without_version(resource).into(), name: name.map(str::to_owned) })
    }
}

/// `deployments.v1.apps` is `deployments.apps`: every version shows the same writes.
fn without_version(resource: &str) -> String {
    let is_version = |word: &str| {
        let digits = word.strip_prefix('v').map(|rest| rest.replace("alpha", "").replace("beta", ""));
        digits.is_some_and(|digits| digits.parse::<u32>().is_ok())
    };
    match resource.splitn(3, '.').collect::<Vec<_>>()[..] {
        [plural, version, group] if is_version(version) => format!("{plural}.{group}"),
        _ => resource.to_owned(),
    }
}

#[derive(Clone, Default)]
pub struct Selection {
    /// Empty is all resources that the guard would watch.
    pub wanted: Vec<Wanted>,
    /// From `--resource`. Unless it is empty, a resource must match one of these too.
    pub resource_filter: Vec<ResourcePattern>,
    /// Empty is all namespaces, and the resources that have none.
    pub namespaces: Vec<Glob>,
    /// The kubeconfig context's. A single object is looked for there, unless `namespaces` names some.
    pub default_namespace: String,
}

impl Selection {
    /// Takes in the short names of a cluster's resources.
    pub(super) fn resolve(&mut self, names: &ResourceNames) {
        let of_arguments = self.wanted.iter_mut().map(|wanted| &mut wanted.resource);
        of_arguments.chain(&mut self.resource_filter).for_each(|pattern| pattern.resolve(names));
    }

    /// Fails if part of what was asked for could never have a finding.
    pub(super) fn check(&self, served: &Served) -> Result<(), WatchError> {
        for pattern in self.patterns() {
            let mut matching = served.resources.iter().filter(|one| pattern.matches(&one.name)).peekable();
            let Some(first) = matching.peek().copied() else {
                let known = served.resources.iter().map(|one| one.name.clone()).collect();
                return Err(WatchError::UnknownResource { typed: pattern.as_written().to_owned(), known });
            };
            if !self.namespaces.is_empty() && !matching.any(|one| one.namespaced) {
                return Err(WatchError::NotNamespaced(first.name.clone()));
            }
        }
        if let Some(name) = self.wanted.iter().find_map(|wanted| wanted.name.as_ref())
            && self.namespaces.iter().any(Glob::is_wild)
        {
            return Err(WatchError::WildNamespace(name.clone()));
        }
        if served.resources.iter().all(|resource| self.targets(resource).is_empty()) {
            return Err(WatchError::NothingSelected);
        }
        Ok(())
    }

    /// The watches for one resource. No two of them overlap.
    pub(super) fn targets(&self, resource: &Arc<Resource>) -> Vec<WatchTarget> {
        if !self.takes(resource) {
            return Vec::new();
        }
        let names: Option<Vec<_>> = self.wanted_of(resource).map(|wanted| wanted.name.clone()).collect();
        let mut names = names.unwrap_or_default();
        names.sort_unstable();
        names.dedup();
        let mut namespaces = self.named_namespaces();
        if namespaces.is_empty() && !names.is_empty() && resource.namespaced {
            namespaces.push(self.default_namespace.clone());
        }
        let (names, namespaces) = (each_or_all(names), each_or_all(namespaces));
        let pairs = namespaces.iter().flat_map(|namespace| names.iter().map(move |name| (namespace, name)));
        pairs
            .map(|(namespace, name)| WatchTarget {
                resource: resource.clone(),
                namespace: namespace.clone(),
                name: name.clone(),
            })
            .collect()
    }

    /// The namespaces that have watches of their own. With a wildcard, one watch serves for all.
    pub(super) fn named_namespaces(&self) -> Vec<String> {
        let exact: Option<Vec<_>> =
            self.namespaces.iter().map(|glob| (!glob.is_wild()).then(|| glob.pattern())).collect();
        let mut names = exact.unwrap_or_default();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub(super) fn covers_namespace(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|glob| glob.matches(namespace))
    }

    /// Whether the user singled this resource out, and so expects a word on all of it.
    pub(super) fn names(&self, resource: &Resource) -> bool {
        self.patterns()
            .any(|pattern| !pattern.as_written().contains(['*', '?']) && pattern.matches(&resource.name))
    }

    /// Whether each write to this object is to be shown.
    pub(super) fn follows(&self, resource: &Resource, name: &str) -> bool {
        self.wanted_of(resource).any(|wanted| wanted.name.as_deref() == Some(name))
    }

    /// Whether a group whose resources are not known could hold some that were asked for.
    pub(super) fn may_want_group(&self, group: &str) -> bool {
        self.patterns().all(|pattern| pattern.as_written().contains(['*', '?']))
            && self.patterns().all(|pattern| pattern.matches(&format!("any.{group}")))
            && Watch::default().covers_resource(group, "", "")
    }

    fn takes(&self, resource: &Resource) -> bool {
        let filter = &self.resource_filter;
        (self.wanted.is_empty() || self.wanted_of(resource).next().is_some())
            && (filter.is_empty() || filter.iter().any(|pattern| pattern.matches(&resource.name)))
            && (self.namespaces.is_empty() || resource.namespaced)
            && (self.names(resource)
                || Watch::default().covers_resource(&resource.group, &resource.plural, ""))
    }

    fn patterns(&self) -> impl Iterator<Item = &ResourcePattern> {
        self.wanted.iter().map(|wanted| &wanted.resource).chain(&self.resource_filter)
    }

    fn wanted_of<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a Wanted> {
        self.wanted.iter().filter(|wanted| wanted.resource.matches(&resource.name))
    }
}

fn each_or_all(names: Vec<String>) -> Vec<Option<String>> {
    if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::qualified;

    /// The watches for these arguments, or the refusal.
    fn plan(wanted: &str, namespaces: &str) -> String {
        let resource = |(group, plural, namespaced): (&str, &str, bool)| {
            let name = qualified(group, plural).into_owned();
            Arc::new(Resource {
                name,
                group: group.into(),
                version: "v1".into(),
                plural: plural.into(),
                namespaced,
            })
        };
        let resources = [
            ("", "configmaps", true),
            ("", "events", true),
            ("", "nodes", false),
            ("apps", "deployments", true),
        ];
        let served = Served { resources: resources.map(resource).into(), ..Served::default() };
        let selection = Selection {
            wanted: wanted.split_whitespace().map(|one| one.parse().unwrap()).collect(),
            namespaces: namespaces.split_whitespace().map(|one| one.to_owned().into()).collect(),
            default_namespace: "home".into(),
            ..Selection::default()
        };
        if let Err(error) = selection.check(&served) {
            return error.to_string();
        }
        let targets = served.resources.iter().flat_map(|resource| selection.targets(resource));
        targets.map(|target| target.to_string()).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn arguments_become_watches_that_do_not_overlap() {
        for (wanted, namespaces, expected) in [
            ("", "", "configmaps, nodes, deployments.apps"),
            ("", "shop", "configmaps in shop, deployments.apps in shop"),
            ("cm", "b a b", "configmaps in a, configmaps in b"),
            ("cm", "a team-*", "configmaps"),
            ("events", "", "events"),
            ("deploy/web Deployment/web no/one", "", "nodes/one, deployments.apps/web in home"),
            ("deployments.v1.apps/web", "shop", "deployments.apps/web in shop"),
            ("cm cm/settings", "", "configmaps"),
            ("widgets", "", r#"the cluster has no resource "widgets" that can be watched"#),
            ("nodes", "shop", "nodes belong to no namespace, so -n would leave out all their findings"),
            ("cm/settings", "team-*", "to follow settings, give -n a namespace's name with no wildcard"),
        ] {
            assert_eq!(plan(wanted, namespaces), expected, "{wanted} -n {namespaces}");
        }
    }

    #[test]
    fn a_name_needs_both_its_parts() {
        for bad in ["", "/web", "deploy/", "deploy/web/status"] {
            assert!(bad.parse::<Wanted>().is_err(), "{bad}");
        }
    }
}
