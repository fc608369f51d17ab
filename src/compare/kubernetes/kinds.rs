//! What sets some kinds of object apart from the rest.

/// The resources that need special care. Everything else is `BuiltIn` or `Custom`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Secret,
    Pod,
    Job,
    Service,
    Namespace,
    /// Endpoints and EndpointSlices, which healthy controllers rewrite hundreds of times a minute.
    Endpoints,
    /// A snapshot of its owner's template. The owner needs one, whatever its replicas.
    Revision,
    Rbac,
    BuiltIn,
    Custom,
}

/// `*` is every resource of the group. The first match wins.
const KINDS: &[(&str, &str, Kind)] = &[
    ("", "secrets", Kind::Secret),
    ("", "pods", Kind::Pod),
    ("", "services", Kind::Service),
    ("", "namespaces", Kind::Namespace),
    ("", "endpoints", Kind::Endpoints),
    ("", "replicationcontrollers", Kind::Revision),
    ("", "*", Kind::BuiltIn),
    ("apps", "replicasets", Kind::Revision),
    ("apps", "controllerrevisions", Kind::Revision),
    ("apps", "*", Kind::BuiltIn),
    ("batch", "jobs", Kind::Job),
    ("batch", "*", Kind::BuiltIn),
    ("autoscaling", "*", Kind::BuiltIn),
    ("policy", "*", Kind::BuiltIn),
    ("networking.k8s.io", "*", Kind::BuiltIn),
    ("discovery.k8s.io", "endpointslices", Kind::Endpoints),
    ("rbac.authorization.k8s.io", "*", Kind::Rbac),
    ("admissionregistration.k8s.io", "*", Kind::BuiltIn),
    ("apiextensions.k8s.io", "*", Kind::BuiltIn),
    ("apiregistration.k8s.io", "*", Kind::BuiltIn),
    ("certificates.k8s.io", "*", Kind::BuiltIn),
    ("flowcontrol.apiserver.k8s.io", "*", Kind::BuiltIn),
    ("node.k8s.io", "*", Kind::BuiltIn),
    ("resource.k8s.io", "*", Kind::BuiltIn),
    ("scheduling.k8s.io", "*", Kind::BuiltIn),
    ("storage.k8s.io", "*", Kind::BuiltIn),
];

impl Kind {
    pub fn of(group: &str, resource: &str) -> Self {
        KINDS
            .iter()
            .find(|&&(g, r, _)| g == group && (r == resource || r == "*"))
            .map_or(Self::Custom, |&(_, _, kind)| kind)
    }

    /// Running again is what a Pod or a Job is for.
    pub fn reruns(self) -> bool {
        matches!(self, Self::Pod | Self::Job)
    }
}

/// Whether a change to `field` of this resource, as kubectl spells it, starts a rollout of its pods.
pub fn starts_rollout(resource: &str, field: &str) -> bool {
    const WORKLOADS: &[&str] = &[
        "deployments.apps",
        "statefulsets.apps",
        "daemonsets.apps",
        "deploymentconfigs.apps.openshift.io",
        "rollouts.argoproj.io",
    ];
    field.starts_with("spec.template.") && WORKLOADS.contains(&resource)
}
