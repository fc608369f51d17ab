//! Which namespaces the guard judges, so that silence about the others is not taken for quiet.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt as _};

use crate::cluster::{Coverage, Error, Heartbeat};
use crate::policy::{MODE_KEY, Mode};

/// The namespaces that a label selector picks, each with its mode label.
async fn namespaces(
    client: &Client,
    selector: &str,
) -> Result<BTreeMap<String, Option<String>>, Error> {
    let api = Api::<Namespace>::all(client.clone());
    let listed = api
        .list_metadata(&ListParams::default().labels(selector))
        .await;
    let listed = listed.map_err(|error| Error::of("list namespaces", &error))?;
    Ok(listed
        .iter()
        .map(|one| (one.name_any(), one.labels().get(MODE_KEY).cloned()))
        .collect())
}

/// The mode label of each namespace that has one.
pub async fn mode_labels(client: &Client) -> Result<BTreeMap<String, String>, Error> {
    let labelled = namespaces(client, MODE_KEY).await?.into_iter();
    Ok(labelled
        .filter_map(|(name, mode)| Some((name, mode?)))
        .collect())
}

/// Many readers may not list namespaces. They go by the default mode and the names alone.
fn if_allowed<T: Default>(listed: Result<T, Error>) -> Result<T, Error> {
    match listed {
        Err(Error::Forbidden { .. }) => Ok(T::default()),
        listed => listed,
    }
}

/// Fails if the guard would find nothing, whatever happened, in one of these namespaces; or with none given, anywhere.
pub async fn require_watched(
    client: &Client,
    coverage: &Coverage,
    heartbeat: &Heartbeat,
    names: &[String],
) -> Result<(), Error> {
    let is_off = |mode: &String| mode == Mode::Off.as_str();
    if names.is_empty() {
        let is_dark =
            is_off(&heartbeat.mode) && if_allowed(mode_labels(client).await)?.values().all(is_off);
        return if is_dark {
            Err(Error::Blind("the guard's mode is off".to_owned()))
        } else {
            Ok(())
        };
    }

    // Everything first: a namespace created between the two lists must not look left out.
    let all = if_allowed(namespaces(client, "").await)?;
    let selected = match coverage.foreign_selectors.as_slice() {
        [] => None,
        terms => Some(if_allowed(namespaces(client, &terms.join(",")).await)?),
    };
    for name in names {
        let deselected = all.contains_key(name)
            && selected
                .as_ref()
                .is_some_and(|some| !some.contains_key(name));
        if deselected || !coverage.covers_namespace(name) {
            return Err(Error::Blind(format!(
                "the guard is not called for the namespace {name}"
            )));
        }
        if is_off(
            all.get(name)
                .and_then(Option::as_ref)
                .unwrap_or(&heartbeat.mode),
        ) {
            return Err(Error::Blind(format!(
                "the guard's mode is off in the namespace {name}"
            )));
        }
    }
    Ok(())
}
