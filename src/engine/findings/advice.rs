//! What to do about a finding, in a sentence or two.

use crate::engine::findings::severity::{is_about_replicas, is_heartbeat, restarts_pods};
use crate::engine::write::Reference;
use crate::engine::writers::Tool;
use crate::report::{Cause, Finding, FindingKind};

pub fn on(finding: &Finding) -> String {
    let advice = match finding.kind {
        FindingKind::Recreate => recreate(finding),
        FindingKind::NoOp => no_op(finding),
        FindingKind::Cosmetic => cosmetic(finding),
        FindingKind::Fight => fight(finding),
        FindingKind::Hot => hot(finding),
        FindingKind::Runaway => {
            "The owner does not recognise the children it has just made, so it makes more. Look for a mutating webhook or \
             policy that alters the children but not the owner's template, or for labels that its selector does not match."
        }
        FindingKind::Failing => failing(finding),
        // It names the objects, which come and go: see `on_dangling`.
        FindingKind::Dangling => "",
    };
    let restarts = finding.kind != FindingKind::Fight
        && finding.cause != Some(Cause::Replacement)
        && restarts_pods(finding);
    [advice, if restarts { " Each such write restarts the pods." } else { "" }].concat()
}

fn involves(finding: &Finding, tool: Tool) -> bool {
    let others = [&finding.field_manager, &finding.opponent, &finding.opponent_field_manager];
    tool.is_among(others.into_iter().flatten().chain([&finding.controller]).map(String::as_str))
}

fn recreate(finding: &Finding) -> &'static str {
    if finding.unproven {
        "The object is deleted and created again under one name, but the log does not hold its contents. Log this resource \
         at RequestResponse level, or run the guard, to see whether anything differs."
    } else if finding.resource == "jobs.batch" && finding.opponent.is_some() {
        "The Job is removed when it finishes and then put back, so it runs without end. Drop ttlSecondsAfterFinished from \
         the manifest, or make the Job a hook or a CronJob."
    } else if finding.opponent.as_deref().is_some_and(crate::engine::writers::is_garbage_collection) {
        "The garbage collector deletes the object as soon as it is made. Its owner reference names a uid that is gone, or \
         an owner in another namespace: correct it."
    } else if finding.opponent.is_some() {
        "One writer deletes the object and another puts it back unchanged. Decide whether it should exist, and leave it to \
         one of them."
    } else {
        "The controller deletes the object and creates it again unchanged. Update it in place, and delete only when an \
         immutable field really differs, ignoring fields that the server or others fill in."
    }
}

fn no_op(finding: &Finding) -> &'static str {
    if finding.subresource.as_deref() == Some("status") {
        "The controller writes the status that is already stored. Compare with the old status, and skip the write when \
         they are equal."
    } else {
        "The controller most likely sees API defaulting as drift: a field it leaves out (protocol: TCP) or spells its own \
         way (2048Mi for 2Gi), which the server mends before the guard can see which. Compare only the fields it sets, \
         semantically, and skip the write when they are equal."
    }
}

fn cosmetic(finding: &Finding) -> &'static str {
    match finding.cause {
        _ if is_heartbeat(finding) => {
            "This looks like a heartbeat, and each beat is a stored write that wakes every watcher. Move it to a Lease, or, \
             if it is wanted here, silence it with a rule whose mode is off."
        }
        Some(Cause::Timestamp) => {
            "Only a time moves, and the write's own watch event can start the next. Set the time only when something else \
             changes, as meta.SetStatusCondition does."
        }
        Some(Cause::Order) => {
            "The same items come in another order, probably out of a map. Sort them before writing."
        }
        Some(Cause::Spelling) => {
            "The same value is spelt in two ways, such as 1000m and 1, or an empty list and none. Write one form, and compare \
             with equality.Semantic.DeepEqual."
        }
        _ => {
            "Only the times in managedFields move, usually because an apply sends a value that the server or a webhook then \
             rewrites. Apply the value as it is stored, and send no empty or null fields."
        }
    }
}

fn fight(finding: &Finding) -> &'static str {
    let over_replicas = is_about_replicas(finding);
    if involves(finding, Tool::ArgoCd) {
        if over_replicas {
            "Argo CD undoes the scaling. Drop replicas from the manifest, or list /spec/replicas under the Application's \
             ignoreDifferences and set the sync option RespectIgnoreDifferences=true."
        } else {
            "Argo CD undoes another writer's change. Drop the field from the manifest, or list it under the Application's \
             ignoreDifferences and set the sync option RespectIgnoreDifferences=true."
        }
    } else if involves(finding, Tool::FluxHelm) {
        "Flux undoes another writer's change. Drop the field from the chart's output, or list its path under the \
         HelmRelease's spec.driftDetection.ignore."
    } else if involves(finding, Tool::FluxKustomize) && !over_replicas {
        "Flux undoes another writer's change. Drop the field from the manifest, or annotate the object with \
         kustomize.toolkit.fluxcd.io/ssa: IfNotPresent."
    } else if over_replicas {
        "One writer scales the workload and the other sets it back. If an autoscaler is in record, drop replicas from the \
         manifest or from the operator's desired state."
    } else if involves(finding, Tool::ImageTrigger)
        || finding.fields.iter().any(|field| field.ends_with("].image"))
    {
        "Two writers set the image in turn, and each change starts a rollout. Leave the field to one of them: drop it from \
         the manifest, or remove the image trigger."
    } else {
        "Two writers undo each other. Leave the field to one of them, and have the other keep what it finds there."
    }
}

fn hot(finding: &Finding) -> &'static str {
    match finding.cause {
        _ if finding.unproven => {
            "The object is written very often, but the log does not hold its contents. Log this resource at RequestResponse \
             level, or run the guard, to see what changes."
        }
        Some(Cause::Order) => {
            "The same items or lines come in another order, probably out of a map. Sort them before writing: their order may \
             have meaning, so the guard does not absorb this."
        }
        Some(Cause::BackAndForth) => {
            "The controller switches the field between two values, so two of its code paths disagree, perhaps on empty and \
             absent. Work out the value in one place."
        }
        Some(Cause::Replacement) => {
            "The object is deleted and created again with a fresh value each time. Generate the value once, keep the one that \
             exists, and update in place."
        }
        _ => {
            "The controller writes a fresh value at every reconcile, such as a salted hash, a random key or a time. Keep the \
             stored value while it is still valid."
        }
    }
}

fn failing(finding: &Finding) -> &'static str {
    match finding.cause {
        Some(Cause::AlreadyExists) => {
            "The controller keeps creating an object that exists. Look it up first, or use server-side apply."
        }
        Some(Cause::NotFound) => {
            "The controller keeps writing to an object that is gone. Look it up in a cache first, and stop requeueing it."
        }
        _ => {
            "The controller keeps writing from a stale copy. Read the object again before a retry, or patch only its own fields."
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
