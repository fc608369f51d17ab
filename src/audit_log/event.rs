//! Turns the event of a write into records: none if it is of no concern, several for a collection.

use std::borrow::Cow;

use serde::Deserialize;

use super::line::{Event, ObjectRef, Status};
use super::record::{Effect, Level, Object, Record, digest};
use crate::compare::Json;
use crate::policy::Watch;

/// More than an API server accepts. A larger object counts as not logged.
const MAX_OBJECT_BYTES: usize = 4 << 20;

/// What identifies a returned object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Returned<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    generation: Option<u64>,
    deletion_timestamp: Option<serde::de::IgnoredAny>,
}

/// The records of `event`, if it is about a watched resource, in whichever namespace.
pub fn records<'a>(event: &'a Event<'_>, watch: &Watch) -> impl Iterator<Item = Record> + use<'a> {
    let mut single = request(event, watch);
    let response = event.response_object.clone().and_then(Json::new);
    let mut listed = None;
    if let (Some(record), Some(response)) = (&mut single, response) {
        if record.effect == Effect::DeletedSome {
            listed = deleted_items(record, &response);
        } else if !record.effect.failed() {
            attach(record, response.text().into());
        }
    }
    let single = single.filter(|_| listed.is_none());
    single.into_iter().chain(listed.into_iter().flatten())
}

/// All that does not depend on the response's body.
fn request(event: &Event<'_>, watch: &Watch) -> Option<Record> {
    let target = event.object_ref.as_ref()?;
    let status = event.response_status.as_ref()?;
    let effect = effect(&event.verb, target, status, watch)?;
    let query = event.request_uri.split_once('?').unwrap_or_default().1;
    let parameter = |name: &str| {
        form_urlencoded::parse(query.as_bytes())
            .find(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.into_owned())
    };
    if parameter("dryRun").is_some() || deletes_dry(event) {
        return None;
    }
    // Admission sees only the impersonated user.
    let user = event.impersonated_user.as_ref().unwrap_or(&event.user);
    // A Namespace is logged as if it lay in itself.
    let is_namespace = target.api_group.is_empty() && target.resource == "namespaces";
    let namespace = if is_namespace { "" } else { &target.namespace };
    let identity = status.details.as_ref().unwrap_or(target);
    Some(Record {
        microsecond: event.request_received_timestamp.as_microsecond(),
        request: digest((&event.audit_id, &event.verb, &target.resource, namespace)),
        level: shown_level(event),
        effect,
        user: user.username.to_string(),
        field_manager: parameter("fieldManager"),
        user_agent: Some(event.user_agent.to_string()).filter(|agent| !agent.is_empty()),
        group: target.api_group.to_string(),
        resource: target.resource.to_string(),
        subresource: target.subresource.to_string(),
        namespace: namespace.to_owned(),
        name: target.name.to_string(),
        uid: identity.uid.to_string(),
        based_on: (event.verb == "update")
            .then(|| target.resource_version.parse().ok())
            .flatten(),
        object: None,
    })
}

fn effect(
    verb: &str,
    target: &ObjectRef<'_>,
    status: &Status<'_>,
    watch: &Watch,
) -> Option<Effect> {
    let covers = |part| watch.covers_resource(&target.api_group, &target.resource, part);
    if !covers(&target.subresource) {
        // Of the subresources that are created (exec, token, eviction), only a binding edits its object.
        let edits = verb != "create" || target.subresource == "binding";
        return (edits && matches!(status.code, 200..300) && covers(""))
            .then_some(Effect::Unwatched);
    }
    Some(match (status.code, verb, &*status.reason) {
        (200..300, "delete", _) => Effect::Deleted,
        (200..300, "deletecollection", _) => Effect::DeletedSome,
        // An apply creates too.
        (200..300, "create", _) | (201, ..) => Effect::Created,
        (200..300, ..) => Effect::Updated,
        // For an aggregated server, kube-apiserver logs the code without the reason.
        (409, _, "AlreadyExists") | (409, "create", "") => Effect::AlreadyExists,
        (409, ..) => Effect::Conflict,
        (404, ..) => Effect::NotFound,
        _ => return None,
    })
}

/// Whatever the policy says, there is no body in a truncated event, or in kube-apiserver's copy of a
/// request to an aggregated server.
fn shown_level(event: &Event<'_>) -> Level {
    match (event.level, &event.response_object) {
        (Level::RequestResponse, None) => Level::Metadata,
        (level, _) => level,
    }
}

/// A DELETE carries its options in its body.
fn deletes_dry(event: &Event<'_>) -> bool {
    let option = || Json::new(event.request_object.clone()?)?.get("dryRun");
    event.verb.starts_with("delete") && option().is_some_and(|all| all.items().next().is_some())
}

/// Adds the returned object, unless it is a `Status` or only a view of the object.
fn attach(record: &mut Record, json: Cow<'_, str>) {
    let Ok(returned) = sonic_rs::from_str::<Returned<'_>>(&json) else {
        return;
    };
    let metadata = returned.metadata;
    if metadata.name.is_empty() {
        return;
    }
    record.name = metadata.name.into_owned();
    record.uid = metadata.uid.into_owned();
    if returned.kind == "PartialObjectMetadata" || json.len() > MAX_OBJECT_BYTES {
        return;
    }
    record.object = Some(Object {
        api_version: returned.api_version.into_owned(),
        version: metadata.resource_version.parse().ok(),
        generation: metadata.generation,
        terminating: metadata.deletion_timestamp.is_some(),
        json: json.into_owned(),
    });
}

/// One DELETE for each object in the list that a `deletecollection` returned, as admission sees it.
fn deleted_items<'a>(
    request: &Record,
    list: &Json<'a>,
) -> Option<impl Iterator<Item = Record> + use<'a>> {
    let items = list.get("items")?.items();
    // The items of a built-in kind do not repeat their type.
    let kind = list.get("kind")?.text().replace("List\"", "\"");
    let api_version = list.get("apiVersion")?.text();
    let request = request.clone();
    Some(items.filter_map(move |item| {
        let json = if item.get("kind").is_some() {
            item.text().into()
        } else {
            let members = item.text().strip_prefix('{')?;
            format!(r#"{{"kind":{kind},"apiVersion":{api_version},{members}"#).into()
        };
        let mut record = request.clone();
        attach(&mut record, json);
        record.effect = Effect::Deleted;
        record.request = digest((request.request, &record.name));
        Some(record)
    }))
}
