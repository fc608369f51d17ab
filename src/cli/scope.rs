//! Which namespaces and resources the guard judges, so that silence about the others is not taken for quiet.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt as _};

use super::filter::Filter;
use super::suggest::nearest;
use crate::cluster::{Coverage, Error, RegisteredGuard, attempt, discover_names};
use crate::policy::{Glob, MODE_KEY, Mode, ResourcePattern};
use crate::report::Seen;

/// The namespaces that a label selector picks, each with its mode label.
async fn namespaces(client: &Client, selector: &str) -> Result<BTreeMap<String, Option<String>>, Error> {
    let api = Api::<Namespace>::all(client.clone());
    let listed =
        attempt("list namespaces", api.list_metadata(&ListParams::default().labels(selector))).await?;
    Ok(listed.iter().map(|one| (one.name_any(), one.labels().get(MODE_KEY).cloned())).collect())
}

/// The mode label of each namespace that has one.
pub async fn mode_labels(client: &Client) -> Result<BTreeMap<String, String>, Error> {
    let labelled = namespaces(client, MODE_KEY).await?.into_iter();
    Ok(labelled.filter_map(|(name, mode)| Some((name, mode?))).collect())
}

/// Many readers may not list namespaces. They go by the default mode and the names alone.
fn if_allowed<T: Default>(listed: Result<T, Error>) -> Result<T, Error> {
    match listed {
        Err(Error::Forbidden { .. }) => Ok(T::default()),
        listed => listed,
    }
}

/// The filter, with `--resource` knowing the names that this cluster has.
pub async fn resolve(client: &Client, filter: &Filter) -> Result<Filter, Error> {
    if filter.resources().is_empty() {
        return Ok(filter.clone());
    }
    Ok(filter.resolved(&discover_names(client).await?))
}

/// The names that the guard has seen. It also sees each namespace and resource that exists, written to or not.
pub async fn seen(client: &Client, guard: &RegisteredGuard, filter: &Filter) -> Result<Seen, Error> {
    let mut seen = guard.seen().await?;
    if !filter.namespaces().is_empty() {
        seen.namespaces.extend(if_allowed(namespaces(client, "").await)?.into_keys());
    }
    if !filter.resources().is_empty() {
        seen.resources.extend(discover_names(client).await?.resources().map(String::from));
    }
    Ok(seen)
}

/// Fails if the filters ask about something that the guard does not judge. Returns notes on doubtful ones.
pub async fn require_judged(
    client: &Client,
    guard: &RegisteredGuard,
    filter: &Filter,
    may_come: bool,
) -> Result<Vec<String>, Error> {
    let coverage = &guard.coverage;
    // The guard's own account would blame the network.
    if let Some(problem) = coverage.problem.clone().filter(|_| coverage.edited) {
        return Err(Error::Blind(problem));
    }
    let heartbeat = guard.heartbeat().await?;
    let mut notes = require_watched(client, coverage, &heartbeat.mode, filter.namespaces()).await?;
    notes.extend(require_resources(client, coverage, filter.resources(), may_come).await?);
    Ok(notes)
}

/// Fails if the guard would find nothing, whatever happened, in one of these namespaces; or with none given, anywhere.
///
/// Returns notes on patterns that match less than they seem to.
pub async fn require_watched(
    client: &Client,
    coverage: &Coverage,
    default_mode: &str,
    patterns: &[Glob],
) -> Result<Vec<String>, Error> {
    let is_off = |mode: &str| mode == Mode::Off.as_str();

    if patterns.iter().all(Glob::is_wild)
        && is_off(default_mode)
        && if_allowed(mode_labels(client).await)?.values().all(|mode| is_off(mode))
    {
        return Err(Error::Blind("the guard's mode is off".to_owned()));
    }
    if patterns.is_empty() {
        return Ok(Vec::new());
    }

    // Everything first: a namespace created between the two lists must not look left out.
    let all = if_allowed(namespaces(client, "").await)?;
    let selected = match coverage.foreign_selectors.as_slice() {
        [] => None,
        terms => Some(if_allowed(namespaces(client, &terms.join(",")).await)?),
    };
    let unwatched = |name: &String| {
        let deselected =
            all.contains_key(name) && selected.as_ref().is_some_and(|some| !some.contains_key(name));
        let mode = all.get(name).and_then(Option::as_deref);
        if deselected || !coverage.covers_namespace(name) {
            Some(format!("the guard is not called for the namespace {name}"))
        } else {
            is_off(mode.unwrap_or(default_mode))
                .then(|| format!("the guard's mode is off in the namespace {name}"))
        }
    };
    let mut notes = Vec::new();
    for glob in patterns {
        let pattern = glob.pattern();
        let mut names: BTreeSet<_> =
            all.keys().chain(&coverage.only_namespaces).filter(|name| glob.matches(name)).collect();
        if !glob.is_wild() {
            names.insert(&pattern);
        } else if all.is_empty() && !pattern.starts_with(['*', '?']) {
            // Without the list, the excluded names are all that is known of what it is meant for.
            names.extend(coverage.excluded_namespaces.iter().filter(|name| glob.matches(name)));
        }
        let reasons: Vec<_> = names.iter().copied().filter_map(unwatched).collect();
        match reasons.first() {
            Some(why) if reasons.len() == names.len() => return Err(Error::Blind(why.clone())),
            Some(why) => notes.push(format!("Not all of -n {pattern} is watched: {why}.")),
            None if !all.is_empty() && !all.keys().any(|name| glob.matches(name)) => {
                notes.push(format!("No existing namespace matches -n {pattern}."));
            }
            None => {}
        }
    }
    Ok(notes)
}

/// Fails if one of these patterns matches no resource that the guard watches.
///
/// With `may_come`, one that has its group and is unknown only gets a note: a test suite may install and remove it.
pub async fn require_resources(
    client: &Client,
    coverage: &Coverage,
    patterns: &[ResourcePattern],
    may_come: bool,
) -> Result<Vec<String>, Error> {
    let mut notes = Vec::new();
    if patterns.is_empty() || coverage.problem.is_some() {
        return Ok(notes);
    }
    let served = discover_names(client).await?;
    for mut pattern in patterns.iter().cloned() {
        pattern.resolve(&served);
        let written = pattern.as_written();
        let mut matching = served.resources().filter(|name| pattern.matches(name));
        if matching.clone().any(|name| coverage.covers_resource(name)) {
            continue;
        }
        let nearest = nearest(written, served.resources()).unwrap_or_default();
        let unknown = format!("the cluster has no such resource, and the nearest is {nearest}");
        let why = match matching.next() {
            Some(name) => format!("the guard does not watch {name}"),
            None if may_come && written.contains('.') => {
                notes.push(format!("The cluster has no resource that matches --resource {written}."));
                continue;
            }
            None if may_come => format!("{unknown}; give one that the tests install as PLURAL.GROUP"),
            None => unknown,
        };
        return Err(Error::Blind(format!("--resource {written} would match nothing: {why}")));
    }
    Ok(notes)
}

#[cfg(test)]
mod tests {
    use std::{net::TcpListener, time::Duration};

    use super::*;

    #[tokio::test]
    async fn a_connection_that_never_answers_is_given_up() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", silent.local_addr().unwrap());
        let client = Client::try_from(kube::Config::new(url.parse().unwrap())).unwrap();
        let listed = tokio::time::timeout(Duration::from_mins(1), mode_labels(&client)).await.unwrap();
        let message = listed.unwrap_err().to_string();
        assert!(message.contains("list namespaces: no answer in"), "{message}");
    }
}
