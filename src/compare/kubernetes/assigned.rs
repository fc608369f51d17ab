//! The parts of an object that are not content when two incarnations are compared.

use crate::compare::json::path::Path;
use crate::compare::json::path::Step;
use crate::compare::kubernetes::fields::RECREATED_KEY;
use crate::compare::kubernetes::fields::{FOLLOWERS, SERVER_KEPT};
use crate::compare::kubernetes::kinds::Kind;

const LIFECYCLE: &[&str] =
    &["finalizers", "deletionTimestamp", "deletionGracePeriodSeconds", "name", "namespace"];

/// What the server fills in unless the creator chose a value, which then has a field manager.
const UNLESS_CHOSEN: &[(Kind, &[&str])] = &[
    (Kind::Service, &["spec", "clusterIP"]),
    (Kind::Service, &["spec", "clusterIPs"]),
    (Kind::Service, &["spec", "ipFamilies"]),
    (Kind::Service, &["spec", "ipFamilyPolicy"]),
    (Kind::Service, &["spec", "healthCheckNodePort"]),
    (Kind::Service, &["spec", "ports", "nodePort"]),
    (Kind::Pod, &["spec", "nodeName"]),
    (Kind::Namespace, &["spec", "finalizers"]),
];

/// Labels that the server puts on a Job, its selector and its template.
const JOB_LABELS: &[&str] =
    &["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

/// Whether [`is_assigned`] needs to know the owners of this kind's fields.
pub fn depends_on_owners(kind: Kind) -> bool {
    UNLESS_CHOSEN.iter().any(|&(listed, _)| listed == kind)
}

pub fn is_assigned(kind: Kind, path: &Path<'_>, owned: bool) -> bool {
    let key = path.last_key();
    match path.0.as_slice() {
        [_] => key == "status" || key == "apiVersion",
        [_, _] if path.starts_with(&["metadata"]) => SERVER_KEPT.contains(&key) || LIFECYCLE.contains(&key),
        [_, _, _] if path.annotation().is_some() => key == RECREATED_KEY || FOLLOWERS.contains(&key),
        // The service account's token volume, and its mounts, get a random suffix.
        [.., Step::Named("name", name)] => kind == Kind::Pod && name.starts_with("kube-api-access-"),
        _ if kind == Kind::Job => JOB_LABELS.contains(&key),
        _ => !owned && UNLESS_CHOSEN.iter().any(|&(listed, keys)| listed == kind && path.is(keys)),
    }
}
