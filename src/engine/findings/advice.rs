//! What to do about a finding, in a sentence or two.
//!
//! Advice states a cause only where the finding holds evidence for it. Otherwise it lists the likely causes.

use super::severity::{is_about_replicas, is_deleted_by_hand, is_heartbeat, may_be_intended, restarts_pods};
use crate::compare::Kind;
use crate::engine::write::Reference;
use crate::engine::writers::{self, Tool};
use crate::report::{Cause, Finding, FindingKind};

pub fn on(finding: &Finding) -> String {
    let advice = match finding.kind {
        FindingKind::Recreate => recreate(finding),
        FindingKind::NoOp => return no_op(finding),
        FindingKind::Cosmetic => cosmetic(finding),
        FindingKind::Fight => fight(finding),
        FindingKind::Hot => hot(finding),
        FindingKind::Runaway => runaway(finding),
        FindingKind::Failing => failing(finding),
        // Its advice names the objects, which come and go: see `on_dangling`.
        FindingKind::Dangling => &finding.advice,
    };
    let restarts = restarts_pods(finding) && finding.cause != Some(Cause::Replacement);
    [advice, if restarts { " Each such write restarts the pods." } else { "" }].concat()
}

fn involves(finding: &Finding, tool: Tool) -> bool {
    let others = [&finding.field_manager, &finding.opponent, &finding.opponent_field_manager];
    tool.is_among(others.into_iter().flatten().chain([&finding.controller]).map(String::as_str))
}

fn recreate(finding: &Finding) -> &'static str {
    if finding.unproven {
        "The object is deleted and created again under one name, but its contents were not seen. Log this resource at \
         RequestResponse level, or run the guard, to see whether anything differs."
    } else if is_deleted_by_hand(finding) {
        "This user deletes an object that a controller then puts back, as it should. To remove it for good, change or \
         delete what that controller makes it from."
    } else if finding.resource == "jobs.batch"
        && finding.opponent.as_deref().is_some_and(writers::is_kubernetes)
    {
        "Kubernetes removes the Job, most likely for its ttlSecondsAfterFinished, and it is then put back and runs again. \
         Drop that field from the manifest, or make the Job a hook or a CronJob."
    } else if finding.cause.is_none()
        && finding.opponent.as_deref().is_some_and(writers::is_garbage_collector)
    {
        "Kubernetes deletes the object each time it is made. Check its owner references: the garbage collector removes \
         an object whose owner's uid is gone, or whose owner is in another namespace."
    } else if finding.opponent.is_some() {
        "One writer deletes the object and another puts it back unchanged. Decide whether it should exist, and leave it to \
         one of them."
    } else if finding.missing_seconds.is_some_and(|seconds| seconds > 5.0) {
        "The controller deletes the object, and after a while creates it again unchanged. If it should always exist, \
         update it in place. If it is a lock, use a Lease, or silence this with a rule."
    } else {
        "The controller deletes the object and creates it again unchanged. Update it in place, and delete only when an \
         immutable field really differs, ignoring fields that the server or others fill in."
    }
}

fn no_op(finding: &Finding) -> String {
    const SKIP: &str = "Compare with the stored object, and skip the write when nothing differs.";
    if let Some(suspects) = &finding.suspects {
        return match suspects.iter().find_map(|suspect| suspect.webhook.as_ref()) {
            Some(webhook) => format!(
                "The mutating webhook {webhook} undoes what the controller sends. Have the controller keep what that \
                 webhook sets, or exempt these objects from it."
            ),
            None if suspects.is_empty() => format!("The request holds nothing that differs from what is stored. {SKIP}"),
            None => "A controller that compares what it sends with what is stored would take these fields for drift, \
                 though most likely they only show API defaulting. Send them as they are stored, or leave them out of the comparison."
                .to_owned(),
        };
    }
    if finding.subresource.as_deref() == Some("status") {
        return format!("The controller writes the status that is already stored. {SKIP}");
    }
    let (resource, group) = finding.resource.split_once('.').unwrap_or((&finding.resource, ""));
    let kind = Kind::of(group, resource);
    let defaulting = if matches!(group, "apps" | "batch" | "apps.openshift.io")
        || matches!(kind, Kind::Pod | Kind::Service)
    {
        "takes API defaulting for drift (such as protocol: TCP filled in, or 2048Mi stored as 2Gi), or "
    } else if kind == Kind::BuiltIn && !group.is_empty() {
        "takes API defaulting for drift, or "
    } else {
        ""
    };
    format!(
        "The controller either {defaulting}writes without comparing first, or removes a field that a mutating webhook \
         puts back. To see which, run it under: churnguard trace -- COMMAND"
    )
}

fn cosmetic(finding: &Finding) -> &'static str {
    match finding.cause {
        _ if is_heartbeat(finding) => {
            "This looks like a heartbeat, and each beat is a stored write that wakes every watcher. Move it to a Lease, or, \
             if it is wanted here, silence the field with a rule."
        }
        _ if may_be_intended(finding) => {
            "Only a time moves, and each write is stored and wakes every watcher. If the time is wanted, silence the field \
             with a rule. If not, set it only when something else changes."
        }
        Some(Cause::Timestamp) => {
            "Only a time moves, and the write's own watch event can start the next. Set the time only when something else \
             changes, as meta.SetStatusCondition does."
        }
        Some(Cause::Order) => {
            "The same items come in another order, probably out of a map. Sort them before writing."
        }
        Some(Cause::Spelling) => {
            "The same value is spelt in two ways, such as 1000m and 1, or an empty list or map and none. Write the form \
             that is stored, and leave out what is empty."
        }
        _ => {
            "The write is stored, though only the times in managedFields move. Likely causes are an apply that sends an \
             empty or null field, such as labels: {}, or a value that the server or a webhook rewrites. To see which, run \
             the controller under: churnguard trace -- COMMAND"
        }
    }
}

fn fight(finding: &Finding) -> &'static str {
    if involves(finding, Tool::ArgoCd) {
        "Argo CD and another writer undo each other. Drop the field from the manifest, or list it under the Application's \
         ignoreDifferences and set the sync option RespectIgnoreDifferences=true."
    } else if involves(finding, Tool::FluxHelm) {
        "Flux and another writer undo each other. Drop the field from the chart's output, or list its path under the \
         HelmRelease's spec.driftDetection.ignore."
    } else if involves(finding, Tool::FluxKustomize) {
        "Flux and another writer undo each other. Drop the field from the manifest in Git or, if your Flux has it, list \
         its path under the Kustomization's spec.ignore."
    } else if is_about_replicas(finding) {
        "One writer scales the workload and the other sets it back. If an autoscaler is in charge, drop replicas from the \
         manifest or from the operator's desired state."
    } else if finding.fields.iter().any(|field| field.ends_with("].image")) {
        "Two writers set the image in turn. Leave the field to one of them: drop it from the manifest, or turn off the \
         image trigger or updater that rewrites it."
    } else {
        "Two writers undo each other. Leave the field to one of them, and have the other keep what it finds there."
    }
}

fn hot(finding: &Finding) -> &'static str {
    let is_in_status = finding.fields.iter().all(|field| field.starts_with("status."));
    match finding.cause {
        _ if finding.unproven => {
            "The object is written very often, but its contents were not seen. Log this resource at RequestResponse \
             level, or run the guard, to see what changes."
        }
        Some(Cause::Order) => {
            "The same items or lines come in another order, probably out of a map. Sort them before writing: their order may \
             have meaning, so the guard does not absorb this."
        }
        Some(Cause::BackAndForth) if is_in_status => {
            "The status goes back and forth, and each write's watch event can start the next reconcile. Work out the \
             status once for each reconcile, and do not store the steps on the way."
        }
        Some(Cause::BackAndForth) => {
            "One controller switches the field between two values. Either two sources claim the object, such as two \
             Kustomizations, Applications or custom resources, or two of its code paths disagree. Give the object one \
             source, and work out the value in one place."
        }
        Some(Cause::Message) => {
            "The message changes while the state stays the same, and each write's watch event can start the next try. Keep \
             request ids, times and addresses out of it, and mend the error that it reports."
        }
        Some(Cause::Replacement) if finding.fields == ["metadata.name"] => {
            "The object is deleted, and made again unchanged under a new name. Find the existing one by its labels or its \
             owner, and keep it."
        }
        Some(Cause::Replacement) => {
            "The object is deleted and created again with a fresh value each time. Generate the value once, keep the one that \
             exists, and update in place."
        }
        _ => {
            "The controller keeps writing a fresh value, perhaps a salted hash, a random key, a counter or a time. Keep the \
             stored value while it is still valid."
        }
    }
}

fn runaway(finding: &Finding) -> &'static str {
    if finding.cause == Some(Cause::FailedPods) {
        "Each new pod fails at once and is replaced. The status.reason of the failed pods says why: often a node refuses \
         them, for a nodeName, a sysctl or resources that it lacks."
    } else if writers::is_kubernetes(&finding.controller) {
        "The owner does not recognise the children that it has just made, so it makes more. Look for a mutating webhook or \
         policy that alters the children but not the owner's template."
    } else {
        "The owner keeps getting new children. Either each one fails and the controller retries with no back-off, or it \
         does not recognise those that it has made, because a webhook alters them or its selector misses them. The \
         children's status tells which."
    }
}

fn failing(finding: &Finding) -> &'static str {
    match finding.cause {
        Some(Cause::AlreadyExists) => {
            "The controller keeps creating an object that exists. Look it up first, or use server-side apply."
        }
        Some(Cause::NotFound) => {
            "The controller keeps writing to an object, or into a namespace, that is not there. Look it up in a cache \
             first, and stop requeueing it."
        }
        Some(Cause::Conflict) => {
            "The controller keeps writing from a stale copy, or applies a field that another manager owns. Read the object \
             again before a retry, or patch only its own fields."
        }
        Some(Cause::Invalid) => {
            "The server finds the object invalid, often for a change to an immutable field, so no retry can succeed. The \
             response names the field. Correct it, and report the error in place of retrying."
        }
        Some(Cause::Forbidden) => {
            "The write is forbidden by RBAC, a quota or an admission policy, and the response says which. Grant it, or stop \
             making it, and retry with back-off."
        }
        Some(Cause::TooManyRequests) => {
            "The server keeps asking the controller to slow down. Retry with back-off, and write less."
        }
        Some(Cause::ServerError) => {
            "The server keeps failing on this write, often because a webhook cannot be reached. The response names the \
             cause. Mend that, and retry with back-off."
        }
        _ => {
            "The server or a webhook keeps refusing this write, and the response says why. Mend that, and retry with back-off."
        }
    }
}

/// What breaks when a resource's Service is gone.
pub fn consequence(reference: &Reference) -> &'static str {
    match reference.from.kind.as_str() {
        "APIService" => "API discovery fails, which blocks namespace deletion and many installers",
        "CustomResourceDefinition" => "its objects cannot be read or written in other versions",
        _ => "the writes that it matches fail, or go unchecked",
    }
}

/// For references of one resource.
pub fn on_dangling(references: &[&Reference]) -> String {
    let Some(first) = references.first() else {
        return String::new();
    };
    let names: Vec<_> = references.iter().take(5).map(|reference| reference.from.name.as_str()).collect();
    let (resource, names) = (first.from.kind.to_ascii_lowercase(), names.join(" "));
    // Deleting a CRD would delete its objects.
    let mend = if first.from.kind == "CustomResourceDefinition" {
        format!(
            r#"if its versions share one schema, run: kubectl patch {resource} {names} --type=merge -p '{{"spec":{{"conversion":{{"strategy":"None","webhook":null}}}}}}'"#
        )
    } else {
        format!("if it was removed for good, run: kubectl delete {resource} {names}")
    };
    format!(
        "The Service {}/{} is gone, so {}. Bring it back or, {mend}",
        first.service_namespace,
        first.service_name,
        consequence(first)
    )
}
