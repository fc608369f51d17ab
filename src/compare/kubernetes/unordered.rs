//! The lists whose order is known to mean nothing. Any list not named here is ordered.

use foldhash::{HashMap, HashSet};

use crate::compare::json::path::Path;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::kinds::Kind;

/// A further test, for lists that are unordered only while their items do not interact.
type ItemTest = fn(&[Json<'_>]) -> bool;

fn always(_: &[Json<'_>]) -> bool {
    true
}

/// By the last keys of their path, so that pod templates inside custom resources are covered.
const ANY_KIND: &[(&[&str], ItemTest)] = &[
    (&["template", "spec", "volumes"], always),
    (&["template", "spec", "tolerations"], no_taint_matches_two),
    (&["containers", "env"], variables_are_independent),
    (&["initContainers", "env"], variables_are_independent),
    (&["containers", "volumeMounts"], no_mount_inside_another),
    (&["initContainers", "volumeMounts"], no_mount_inside_another),
    (&["securityContext", "capabilities", "add"], always),
    (&["securityContext", "capabilities", "drop"], always),
    (&["matchExpressions"], always),
    (&["matchExpressions", "values"], always),
    (&["metadata", "finalizers"], always),
    (&["metadata", "ownerReferences"], always),
];

const RBAC: &[&[&str]] = &[
    &["subjects"],
    &["rules"],
    &["rules", "verbs"],
    &["rules", "apiGroups"],
    &["rules", "resources"],
    &["rules", "resourceNames"],
    &["rules", "nonResourceURLs"],
];

pub fn is_unordered(kind: Kind, path: &Path<'_>, items: &[Json<'_>]) -> bool {
    if path.in_status() && path.last_key() == "conditions" {
        // With a type twice, the list is a history.
        return distinct(items, "type");
    }
    // Some custom resources, such as KServe's, route to the first port.
    kind != Kind::Custom && path.ends_with(&["containers", "ports"])
        || kind == Kind::Rbac && RBAC.iter().any(|keys| path.is(keys))
        || ANY_KIND.iter().any(|(keys, test)| path.ends_with(keys) && test(items))
}

fn distinct(items: &[Json<'_>], field: &str) -> bool {
    let mut seen = HashSet::default();
    items.iter().all(|item| seen.insert(item.word(field)))
}

/// `$(NAME)` sees only earlier variables, and of two with one name the later wins.
fn variables_are_independent(variables: &[Json<'_>]) -> bool {
    distinct(variables, "name") && !variables.iter().any(|variable| variable.text().contains("$("))
}

/// Of two tolerations that match a taint, the first decides how long the pod stays.
fn no_taint_matches_two(tolerations: &[Json<'_>]) -> bool {
    let mut effects: HashMap<&str, Vec<&str>> = HashMap::default();
    tolerations.iter().all(|toleration| {
        let (key, effect) = (toleration.word("key"), toleration.word("effect"));
        let others = effects.entry(key).or_default();
        let overlaps = others.iter().any(|other| other.is_empty() || effect.is_empty() || *other == effect);
        others.push(effect);
        // An empty key matches every taint, and there are only three effects.
        !key.is_empty() && !overlaps && others.len() <= 3
    })
}

/// Some runtimes mount in the order given, so an outer mount can hide an inner one.
fn no_mount_inside_another(mounts: &[Json<'_>]) -> bool {
    let mut folders: Vec<_> =
        mounts.iter().map(|mount| format!("{}/", mount.word("mountPath").trim_end_matches('/'))).collect();
    folders.sort_unstable();
    folders.array_windows().all(|[outer, inner]| !inner.starts_with(outer))
}
