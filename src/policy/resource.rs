//! Resources as people name them: `deployments.apps`, but also `Deployment`, `deployment` and `deploy`.

use std::collections::BTreeSet;

use super::glob::Glob;

/// The short names of Kubernetes and OpenShift, for when there is no discovery to ask.
const SHORT_NAMES: &[(&str, &str)] = &[
    ("bc", "buildconfigs.build.openshift.io"),
    ("cj", "cronjobs.batch"),
    ("cm", "configmaps"),
    ("co", "clusteroperators.config.openshift.io"),
    ("crd", "customresourcedefinitions.apiextensions.k8s.io"),
    ("crds", "customresourcedefinitions.apiextensions.k8s.io"),
    ("cs", "componentstatuses"),
    ("csr", "certificatesigningrequests.certificates.k8s.io"),
    ("dc", "deploymentconfigs.apps.openshift.io"),
    ("deploy", "deployments.apps"),
    ("ds", "daemonsets.apps"),
    ("ep", "endpoints"),
    ("ev", "events"),
    ("ev", "events.events.k8s.io"),
    ("hpa", "horizontalpodautoscalers.autoscaling"),
    ("ing", "ingresses.networking.k8s.io"),
    ("ip", "ipaddresses.networking.k8s.io"),
    ("is", "imagestreams.image.openshift.io"),
    ("limits", "limitranges"),
    ("netpol", "networkpolicies.networking.k8s.io"),
    ("no", "nodes"),
    ("ns", "namespaces"),
    ("pc", "priorityclasses.scheduling.k8s.io"),
    ("pdb", "poddisruptionbudgets.policy"),
    ("po", "pods"),
    ("pv", "persistentvolumes"),
    ("pvc", "persistentvolumeclaims"),
    ("quota", "resourcequotas"),
    ("rc", "replicationcontrollers"),
    ("rs", "replicasets.apps"),
    ("sa", "serviceaccounts"),
    ("sc", "storageclasses.storage.k8s.io"),
    ("scc", "securitycontextconstraints.security.openshift.io"),
    ("sts", "statefulsets.apps"),
    ("svc", "services"),
    ("vac", "volumeattributesclasses.storage.k8s.io"),
];

/// The names that a cluster's discovery gives to its resources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceNames {
    /// Pairs of a name in lower case and the resource, such as `deploy` and `deployments.apps`.
    aliases: BTreeSet<(String, String)>,
    resources: BTreeSet<String>,
}

impl ResourceNames {
    /// Adds a resource, such as `deployments.apps`, with its kind and its singular and short names.
    pub fn add(&mut self, resource: &str, aliases: impl IntoIterator<Item = impl AsRef<str>>) {
        let pair = |alias: &str| (alias.to_lowercase(), resource.to_owned());
        self.aliases.extend(aliases.into_iter().map(|alias| pair(alias.as_ref())));
        self.resources.insert(resource.to_owned());
    }

    pub fn extend(&mut self, more: Self) {
        self.aliases.extend(more.aliases);
        self.resources.extend(more.resources);
    }

    pub fn resources(&self) -> impl Iterator<Item = &str> + Clone {
        self.resources.iter().map(String::as_str)
    }
}

/// A pattern for resources, with or without their group. It takes every name that kubectl takes, in any case.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourcePattern {
    written: String,
    /// The pattern itself, and its plural in case it is a singular name or a kind.
    globs: Vec<Glob>,
    /// The resources that it is known to be another name for.
    meant: BTreeSet<String>,
}

impl From<String> for ResourcePattern {
    fn from(written: String) -> Self {
        let lower = written.to_lowercase();
        let (name, group) = split_group(&lower);
        // Plurals are nearly always regular. A wrong guess, such as `secretes`, is the name of nothing.
        let plurals = [format!("{name}s"), format!("{name}es")];
        let plurals = plurals.into_iter().chain(name.strip_suffix('y').map(|stem| format!("{stem}ies")));
        // A name with a wildcard is taken as written.
        let plurals = plurals.filter(|_| !name.contains(['*', '?']));
        let globs = [lower.clone()].into_iter().chain(plurals.map(|plural| plural + group));
        let mut pattern = Self { written, globs: globs.map(Glob::from).collect(), meant: BTreeSet::new() };
        pattern.learn(SHORT_NAMES.iter().copied());
        pattern
    }
}

impl ResourcePattern {
    /// Takes a resource as kubectl spells it in full: `deployments.apps`.
    pub fn matches(&self, resource: &str) -> bool {
        let (plural, _) = split_group(resource);
        self.meant.contains(resource)
            || self.globs.iter().any(|glob| glob.matches(resource) || glob.matches(plural))
    }

    pub fn as_written(&self) -> &str {
        &self.written
    }

    /// Takes in the short names and irregular plurals of a cluster's custom resources.
    pub fn resolve(&mut self, names: &ResourceNames) {
        self.learn(names.aliases.iter().map(|(alias, resource)| (alias.as_str(), resource.as_str())));
    }

    fn learn<'a>(&mut self, aliases: impl Iterator<Item = (&'a str, &'a str)>) {
        let lower = self.written.to_lowercase();
        let (name, group) = split_group(&lower);
        let groups = Glob::from(if group.is_empty() { "*" } else { group }.to_owned());
        let meant =
            aliases.filter(|(alias, resource)| *alias == name && groups.matches(split_group(resource).1));
        self.meant.extend(meant.map(|(_, resource)| resource.to_owned()));
    }
}

/// `deployments.apps` gives `deployments` and `.apps`.
fn split_group(resource: &str) -> (&str, &str) {
    resource.split_at(resource.find('.').unwrap_or(resource.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_kubectl_takes_works_and_means_nothing_else() {
        let mut names = ResourceNames::default();
        names.add("mice.zoo.test", ["Mouse", "ms"]);
        let resources = [
            "configmaps",
            "deployments.apps",
            "deploymentconfigs.apps.openshift.io",
            "ingresses.networking.k8s.io",
            "mice.zoo.test",
            "networkpolicies.networking.k8s.io",
            "services",
            "services.serving.knative.dev",
        ];
        for (patterns, expected) in [
            ("cm configmap ConfigMap configmaps CM", &resources[..1]),
            ("deploy deploy.apps Deployment Deployment.apps deployments *.apps", &resources[1..2]),
            ("Deploy*", &resources[1..3]),
            ("Ingress ing ingress.*.k8s.io", &resources[3..4]),
            ("ms Mouse mouse.zoo.test ms.*", &resources[4..5]),
            ("NetworkPolicy netpol", &resources[5..6]),
            ("svc", &resources[6..7]),
            ("service services", &resources[6..]),
            ("cm.apps deploy.batch config m ms.apps", &[]),
        ] {
            for written in patterns.split(' ') {
                let mut pattern = ResourcePattern::from(written.to_owned());
                pattern.resolve(&names);
                let matched: Vec<_> = resources.into_iter().filter(|one| pattern.matches(one)).collect();
                assert_eq!(matched, expected, "{written}");
            }
        }
    }
}
