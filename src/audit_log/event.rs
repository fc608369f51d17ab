//! Turns the event of a write into records: none if it is of no concern, several for a collection.

use std::borrow::Cow;

use super::line::{Event, ObjectRef, Status};
use super::record::{Effect, Level, Object, Record};
use crate::compare::{Json, Meta};
use crate::engine::digest;
use crate::policy::Watch;

/// More than an API server accepts. A larger object counts as not logged.
const MAX_OBJECT_BYTES: usize = 4 << 20;

type Borrowing<'a> = Record<Cow<'a, str>>;

/// The records of `event`, if it is about a watched resource, in whichever namespace.
pub fn records<'a>(event: &'a Event<'_>, watch: &Watch) -> impl Iterator<Item = Borrowing<'a>> + use<'a> {
    let mut single = request(event, watch);
    let response = event.response_object.clone().and_then(Json::new);
    let mut listed = None;
    if let (Some(record), Some(response)) = (&mut single, response) {
        if record.effect == Effect::DeletedSome {
            listed = deleted_items(record, &response);
        } else if !record.effect.failed() {
            attach(record, &response, None);
        }
    }
    let single = single.filter(|_| listed.is_none());
    single.into_iter().chain(listed.into_iter().flatten())
}

/// All that does not depend on the response's body.
fn request<'a>(event: &Event<'_>, watch: &Watch) -> Option<Borrowing<'a>> {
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
    let deleted = status.details.as_ref().and_then(|it| it.uid.as_deref());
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
        uid: deleted.unwrap_or(&target.uid).to_owned(),
        based_on: (event.verb == "update").then(|| target.resource_version.parse().ok()).flatten(),
        object: None,
    })
}

fn effect(verb: &str, target: &ObjectRef<'_>, status: &Status<'_>, watch: &Watch) -> Option<Effect> {
    let covers = |part| watch.covers_resource(&target.api_group, &target.resource, part);
    if !covers(&target.subresource) {
        // Of the subresources that are created (exec, token, eviction), only a binding edits its object.
        let edits = verb != "create" || target.subresource == "binding";
        return (edits && matches!(status.code, 200..300) && covers("")).then_some(Effect::Unwatched);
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

/// Adds the returned object, unless it is a `Status`. The items of a
/// list of a built-in kind do not repeat its type, and are given `listed_as`: kind and API version.
fn attach<'a>(record: &mut Borrowing<'a>, object: &Json<'a>, listed_as: Option<(&str, &str)>) {
    let Some(meta) = Meta::of(object).filter(|meta| !meta.name.is_empty()) else {
        return;
    };
    record.name = meta.name.into();
    record.uid = meta.uid.into();
    let (kind, text) = (object.word("kind"), object.text());
    let partial = kind == "PartialObjectMetadata";
    if (partial && record.effect != Effect::Updated) || text.len() > MAX_OBJECT_BYTES {
        return;
    }
    let (body, api_version) = match (listed_as, text.strip_prefix('{')) {
        (Some((listed, version)), Some(members)) if kind.is_empty() => {
            let typed = format!(r#"{{"kind":"{listed}","apiVersion":"{version}",{members}"#);
            (typed.into(), version)
        }
        _ => (text.into(), object.word("apiVersion")),
    };
    let generation = object.at(&["metadata", "generation"]);
    record.object = Some(Object {
        body,
        api_version: api_version.into(),
        version: meta.resource_version.parse().ok(),
        generation: generation.and_then(|number| number.text().parse().ok()),
        terminating: meta.terminating,
        partial,
    });
}

/// One DELETE for each object in the list that a `deletecollection` returned, as admission sees it.
fn deleted_items<'a>(
    request: &Borrowing<'a>,
    list: &Json<'a>,
) -> Option<impl Iterator<Item = Borrowing<'a>> + use<'a>> {
    let items = list.get("items")?.items();
    let listed_as = (list.word("kind").strip_suffix("List")?, list.word("apiVersion"));
    let request = request.clone();
    Some(items.map(move |item| {
        let mut record = request.clone();
        attach(&mut record, &item, Some(listed_as));
        record.effect = Effect::Deleted;
        record.request = digest((request.request, &record.name));
        record
    }))
}
