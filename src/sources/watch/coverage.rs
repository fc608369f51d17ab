//! What the watches have seen, and what they have not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Resources go by their full names. A watch reads like `configmaps in shop`.
#[derive(Default)]
pub struct WatchCoverage {
    /// The resources that have had an open watch.
    pub resources: BTreeSet<String>,
    /// The watch, if there is just one.
    pub only_watch: Option<String>,
    /// Objects that are followed by name, and have not existed so far.
    pub missing: Vec<String>,
    /// Resources that the user may not watch in any place that was tried.
    pub refused: Vec<String>,
    /// Resources that the user may watch in some namespaces only, by those namespaces.
    pub restricted: BTreeMap<Vec<String>, Vec<String>>,
    /// Whether the user may have rights in namespaces that could not be found.
    pub more_namespaces_possible: bool,
    /// Watches and namespaces that the user asked for by name, and was refused.
    pub refused_by_name: Vec<String>,
    /// One of the refusals, in the API server's words.
    pub refusal: Option<Arc<kube::Error>>,
    /// Resources that appeared after the start, and are watched.
    pub taken_up: BTreeSet<String>,
    /// Watches that missed events for good, or opened only after the start.
    pub gaps: BTreeSet<String>,
    /// Watches that are not open, or have not been heard from since contact was lost.
    pub broken: Vec<String>,
    /// Why one of those is broken, if the cause is known.
    pub failure: Option<Arc<kube::Error>>,
    /// Groups whose aggregated server does not answer.
    pub unavailable_groups: Vec<String>,
    /// Why the last look for new resources failed, if it did.
    pub discovery_failure: Option<Arc<kube::Error>>,
}
