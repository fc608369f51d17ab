//! The writes that are never rejected or absorbed, in any mode. Each function gives the reason, if there is one.

use crate::compare::Kind;
use crate::engine::context::WriteContext;
use crate::engine::writers;
use crate::policy::may_be_mutated;
use crate::report::FindingKind;

fn from_any_action(context: &WriteContext<'_>, kind: FindingKind) -> Option<&'static str> {
    if writers::may_be_kubernetes(context.controller) {
        Some(
            "Writes by Kubernetes' own components, and by service accounts in kube-system, are never held up.",
        )
    } else if context.namespace_is_terminating || context.meta().is_some_and(|meta| meta.terminating) {
        Some("The object or its namespace is being deleted, and that is never held up.")
    } else if context.opts_out {
        Some("The object's annotation churnguard.dev/mode exempts it.")
    } else if context.repeats_by_design() || context.is_silenced(kind, None) {
        Some("It is a hook, a write by helm, or silenced by a rule.")
    } else {
        None
    }
}

pub fn from_absorbing(context: &WriteContext<'_>) -> Option<&'static str> {
    let (resource, group) = context.resource.split_once('.').unwrap_or((&context.resource, ""));
    if context.is_from_kubectl() {
        Some("Whoever uses kubectl expects what they sent to be stored.")
    } else if !may_be_mutated(group, resource) {
        Some("The guard never changes a write to this resource.")
    } else {
        from_any_action(context, FindingKind::Cosmetic)
    }
}

/// `kind` is `Recreate` for a DELETE, and `NoOp` for an UPDATE.
pub fn from_rejection(context: &WriteContext<'_>, kind: FindingKind) -> Option<&'static str> {
    let is_delete = kind == FindingKind::Recreate;
    from_any_action(context, kind).or_else(|| {
        if is_delete && context.kind.reruns() {
            Some("Pods and Jobs are meant to run again, so their DELETE is never rejected.")
        } else if is_delete && context.kind == Kind::Rbac {
            Some("Rejecting the DELETE of a role or a binding would leave access in force.")
        } else if context.subresource == "scale" {
            Some("A write to /scale shows too little of its object to be rejected safely.")
        } else if context.is_managed_by_helm() {
            // A DELETE does not say which client sends it.
            Some("Helm manages the object, and a rejection could strand its release.")
        } else {
            None
        }
    })
}
