//! Says what `watch` saw and what it could not, so that a quiet report is not taken for more than it is.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::SignedDuration;

use crate::cluster::{self, explain};
use crate::render::counted;
use crate::sources::watch::{JudgedEvents, WatchCoverage};

pub const QUIET: &str = "No churn found among the writes that were stored. A watch cannot see no-ops.";

const UNSEEN: &str = "A watch shows no no-ops, no failed writes and no users: a writer is named by its field \
                      manager, and a deleter not at all. The guard, `churnguard scan` and `churnguard trace` see more.";

/// A user with the role `view` is refused about thirty resources, and should see them all.
const MOST_LISTED: usize = 40;

fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> Option<String> {
    let names: Vec<_> = names.into_iter().collect();
    let shown: Vec<_> = names.iter().take(MOST_LISTED).map(T::as_ref).collect();
    match names.len() - shown.len() {
        _ if names.is_empty() => None,
        0 => Some(shown.join(", ")),
        more => Some(format!("{} and {more} more", shown.join(", "))),
    }
}

fn span(duration: Duration) -> String {
    format!("{:#}", SignedDuration::from_secs(duration.as_secs().try_into().unwrap_or(i64::MAX)))
}

fn resources(coverage: &WatchCoverage) -> String {
    coverage.only_watch.clone().unwrap_or_else(|| counted(coverage.resources.len() as u64, "resource"))
}

/// What the report is of.
pub fn source(coverage: &WatchCoverage, watched_for: Duration) -> String {
    format!("a watch of {} for {}", resources(coverage), span(watched_for))
}

/// What is said once all watches are open.
pub fn opening(coverage: &WatchCoverage, duration: Option<Duration>) -> Vec<String> {
    let until = duration.map_or("until Ctrl-C".to_owned(), |duration| format!("for {}", span(duration)));
    let refused = (!coverage.refused.is_empty()).then(|| {
        format!(
            "you may not watch {}, which the report will name",
            counted(coverage.refused.len() as u64, "resource")
        )
    });
    [
        refused,
        listed(&coverage.refused_by_name).map(|names| format!("you may not watch {names}")),
        listed(coverage.restricted.keys().flatten().collect::<BTreeSet<_>>())
            .map(|names| format!("you may watch some resources only in {names}")),
        listed(&coverage.broken).map(|names| format!("cannot watch {names} yet{}", cause(coverage))),
        listed(&coverage.missing).map(|names| format!("there is no {names} yet")),
        Some(format!("watching {} {until}; no-ops and users cannot be seen", resources(coverage))),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The error of a run in which no watch opened.
pub fn nothing_watched(coverage: &WatchCoverage) -> String {
    match (&coverage.failure, &coverage.refusal) {
        (Some(failure), _) => cluster::Error::of("watch", failure).to_string(),
        (None, Some(refusal)) => format!(
            "{}. If you have rights in some namespaces, name them with -n",
            cluster::Error::of("watch any of what was asked for", refusal)
        ),
        (None, None) => "the API server serves none of what was asked for".to_owned(),
    }
}

fn cause(coverage: &WatchCoverage) -> String {
    coverage.failure.as_ref().map(|error| format!(": {}", explain(error))).unwrap_or_default()
}

pub fn stopped_early(watched_for: Duration, duration: Option<Duration>) -> Option<String> {
    let duration = duration.filter(|duration| watched_for < *duration)?;
    Some(format!("It was stopped after {} of {}.", span(watched_for), span(duration)))
}

/// Each reason why a report without findings does not mean that there was no churn.
pub fn gaps(coverage: &WatchCoverage, events: &JudgedEvents) -> Vec<String> {
    [
        (coverage.discovery_failure.as_ref())
            .map(|error| format!("At the end, the API server was out of reach: {}.", explain(error))),
        listed(&coverage.refused_by_name).map(|names| format!("You may not watch {names}.")),
        listed(&coverage.missing).map(|names| format!("There was no {names} at any time.")),
        listed(&coverage.gaps).map(|names| {
            format!("Some writes may have been missed, in a gap that the API server could not fill: {names}.")
        }),
        listed(&coverage.broken)
            .map(|names| format!("At the end, the watch on {names} was not open{}.", cause(coverage))),
        listed(&coverage.unavailable_groups).map(|names| {
            format!("The server behind {names} does not answer, so its resources were not watched.")
        }),
        listed(&events.unreadable)
            .map(|names| format!("Some {names} are too large or too deeply nested to be judged.")),
        listed(&events.uncompared_and_repeated).map(|names| {
            format!(
                "Some {names} were written several times, and not each of those writes could be compared."
            )
        }),
        events.overflowed.then(|| {
            "Ran out of room for objects or findings, so counts may be too low and findings missing. Watch \
             fewer resources or namespaces."
                .to_owned()
        }),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// What the reader should know, and which decides nothing.
pub fn remarks(coverage: &WatchCoverage, events: &JudgedEvents) -> Vec<String> {
    let restricted = coverage.restricted.iter().filter_map(|(namespaces, resources)| {
        Some(format!("You may watch these only in {}: {}.", listed(namespaces)?, listed(resources)?))
    });
    let writes = |count: u64| (count > 0).then(|| counted(count, "write"));
    let others = [
        coverage.more_namespaces_possible.then(|| {
            "Not all namespaces could be listed. If you have rights in others, name them with -n.".to_owned()
        }),
        listed(&coverage.refused).map(|names| format!("Not watched, for lack of permission: {names}.")),
        listed(&coverage.taken_up).map(|names| format!("Watched only since they appeared: {names}.")),
        writes(events.uncompared).map(|writes| {
            format!("Could not compare {writes} with the object's earlier state, which could not be read.")
        }),
        writes(events.switched_off).map(|writes| format!("Left out {writes} whose mode is off.")),
    ];
    let seen = format!("Saw {}. {UNSEEN}", counted(events.writes, "write"));
    [seen].into_iter().chain(restricted).chain(others.into_iter().flatten()).collect()
}
