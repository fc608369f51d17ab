//! The writers that the guard recognises.

const KUBE_SYSTEM: &str = "system:serviceaccount:kube-system:";

/// The garbage collector and the namespace controller, also where they share the manager's own user.
pub fn is_garbage_collection(controller: &str) -> bool {
    controller == "system:kube-controller-manager"
        || matches!(
            controller.strip_prefix(KUBE_SYSTEM),
            Some("generic-garbage-collector" | "namespace-controller")
        )
}

pub fn is_kubernetes(controller: &str) -> bool {
    controller.starts_with(KUBE_SYSTEM)
        || controller.starts_with("system:kube-")
        || matches!(controller, "system:node" | "system:apiserver")
}

/// Probably a person, who is there to read a warning.
pub fn is_person(controller: &str) -> bool {
    !controller.starts_with("system:")
}

/// The `helm` command, by its field manager or user agent. Flux's `helm-controller` is not it.
pub fn is_helm(client: &str) -> bool {
    client.split('/').next().is_some_and(|name| name.eq_ignore_ascii_case("helm"))
}

pub fn is_kubectl(manager: &str) -> bool {
    manager.starts_with("kubectl") || manager == "oc"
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
