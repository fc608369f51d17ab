//! The writers that the guard recognises, by their user name or their field manager.

const SERVICE_ACCOUNT: &str = "system:serviceaccount:";

/// The service accounts in `kube-system` of the controller manager's controllers, without `-controller`.
const CONTROLLERS: &[&str] = &[
    "attachdetach",
    "bootstrap-signer",
    "certificate",
    "cloud-node",
    "cloud-provider",
    "clusterrole-aggregation",
    "cronjob",
    "daemon-set",
    "deployment",
    "device-taint-eviction",
    "disruption",
    "endpoint",
    "endpointslice",
    "endpointslicemirroring",
    "ephemeral-volume",
    "expand",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job",
    "legacy-service-account-token-cleaner",
    "namespace",
    "node",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "replication",
    "resource-claim",
    "resourcequota",
    "root-ca-cert-publisher",
    "route",
    "selinux-warning",
    "service",
    "service-account",
    "service-cidrs",
    "statefulset",
    "token-cleaner",
    "ttl",
    "ttl-after-finished",
    "validatingadmissionpolicy-status",
    "volumeattributesclass-protection",
];

/// The users of AKS's control plane and nodes, GKE's kubelet, and the components' own field managers.
const COMPONENTS: &[&str] = &[
    "aksService",
    "acsService",
    "hcpService",
    "nodeclient",
    "kubelet",
    "kubelet-bootstrap",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "openshift-controller-manager",
    "k3s",
];

/// OpenShift runs its control plane under service accounts in these namespaces.
const OPENSHIFT: &[&str] = &[
    "openshift-infra",
    "openshift-apiserver",
    "openshift-controller-manager",
    "openshift-kube-apiserver",
    "openshift-kube-controller-manager",
    "openshift-kube-scheduler",
];

/// The names under `system:` that people use.
const SYSTEM_PEOPLE: &[&str] = &["system:admin", "system:anonymous", "system:unsecured"];

fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix(SERVICE_ACCOUNT)?.split_once(':')
}

pub fn is_service_account(user: &str) -> bool {
    user.starts_with(SERVICE_ACCOUNT)
}

/// One of Kubernetes' own components. These answer what others do, so most findings do not blame them.
///
/// The prefix `system:` is reserved for them, on GKE too, and EKS adds `eks:`.
pub fn is_kubernetes(user: &str) -> bool {
    match service_account(user) {
        Some(("kube-system", name)) => {
            CONTROLLERS.contains(&name.strip_suffix("-controller").unwrap_or(name))
        }
        Some((namespace, _)) => OPENSHIFT.contains(&namespace),
        None => {
            user.starts_with("system:") && !SYSTEM_PEOPLE.contains(&user)
                || user.starts_with("eks:")
                || COMPONENTS.contains(&user)
        }
    }
}

/// Each release of Kubernetes adds controllers. So where doubt could do harm, all of `kube-system` counts.
pub fn may_be_kubernetes(user: &str) -> bool {
    is_kubernetes(user) || service_account(user).is_some_and(|(namespace, _)| namespace == "kube-system")
}

pub fn is_garbage_collector(user: &str) -> bool {
    user == "system:kube-controller-manager"
        || matches!(
            service_account(user),
            Some(("kube-system", "generic-garbage-collector" | "namespace-controller"))
        )
}

/// The namespace that a controller lives in, if it is a service account.
pub fn own_namespace(user: &str) -> Option<&str> {
    service_account(user).map(|(namespace, _)| namespace)
}

/// A user that is probably a person.
pub fn is_name_of_person(user: &str) -> bool {
    !user.is_empty() && !is_service_account(user) && !is_kubernetes(user)
}

/// The `helm` command, by its field manager or user agent. Flux's `helm-controller` is not it.
pub fn is_helm(client: &str) -> bool {
    client.split('/').next().is_some_and(|name| name.eq_ignore_ascii_case("helm"))
}

/// By its field manager or user agent.
pub fn is_kubectl(client: &str) -> bool {
    client.starts_with("kubectl") || client.split('/').next() == Some("oc")
}

/// Annotations that mark an object which is deleted and created at every release by design.
pub const HOOKS: &[&str] = &["helm.sh/hook", "argocd.argoproj.io/hook"];

/// Tools with their own way to leave a field alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    ArgoCd,
    FluxHelm,
    FluxKustomize,
    Autoscaler,
    ImageTrigger,
}

/// By a part of the user name or the field manager.
const TOOLS: &[(&str, Tool)] = &[
    ("argocd", Tool::ArgoCd),
    ("argo-cd", Tool::ArgoCd),
    ("helm-controller", Tool::FluxHelm),
    ("kustomize-controller", Tool::FluxKustomize),
    ("flux", Tool::FluxKustomize),
    ("autoscal", Tool::Autoscaler),
    ("keda", Tool::Autoscaler),
    ("image-trigger", Tool::ImageTrigger),
];

impl Tool {
    pub fn is_among<'a>(self, mut names: impl Iterator<Item = &'a str>) -> bool {
        // `influx` is not Flux: a part counts only at the start of a word.
        let has = |name: &str, part: &str| {
            name.match_indices(part).any(|(at, _)| !name[..at].ends_with(char::is_alphabetic))
        };
        names
            .any(|name| TOOLS.iter().find(|(part, _)| has(name, part)).is_some_and(|&(_, tool)| tool == self))
    }
}
