//! Turns the event of a write into logged writes: none if it is of no concern, several for a collection.

use std::borrow::Cow;

use super::event::{AuditEvent, LoggedRef, ResponseStatus};
use super::sent;
use crate::engine::digest;
use crate::policy::Watch;
use crate::replay::{Effect, ObservedWrite};
use crate::sources::audit_log::logged_write::{ClusterId, LoggedWrite};

/// The writes in `event`, if it is about a watched resource, in whichever namespace.
pub fn of<'a>(
    event: &'a AuditEvent<'_>,
    cluster: ClusterId,
    watch: &Watch,
) -> impl Iterator<Item = LoggedWrite<Cow<'a, str>>> + use<'a> {
    let (audit_id, verb, level) = (&*event.audit_id, &*event.verb, event.shown_level());
    let writes = request(event, watch).map(|write| write.with_response(event.response.as_ref()));
    writes.into_iter().flatten().map(move |mut write| {
        write.sent = sent::of(event, &write);
        let item = if verb == "deletecollection" { &*write.name } else { "" };
        LoggedWrite {
            request: digest((audit_id, verb, &write.resource, &write.namespace, item)),
            cluster,
            level,
            write,
        }
    })
}

/// All that does not depend on the response's body.
fn request<'a>(event: &AuditEvent<'_>, watch: &Watch) -> Option<ObservedWrite<Cow<'a, str>>> {
    let target = event.object_ref.as_ref()?;
    let status = event.status.as_ref()?;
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
    let user = event.impersonated_user.as_ref().or(event.user.as_ref())?;
    // A Namespace is logged as if it lay in itself.
    let is_namespace = target.api_group.is_empty() && target.resource == "namespaces";
    let namespace = if is_namespace { "" } else { &target.namespace };
    Some(ObservedWrite {
        microsecond: event.received?.as_microsecond(),
        effect,
        verb: Some(event.verb.to_string()),
        audit_id: Some(event.audit_id.to_string()),
        user: user.to_string(),
        field_manager: parameter("fieldManager"),
        user_agent: Some(event.user_agent.to_string()).filter(|agent| !agent.is_empty()),
        group: target.api_group.to_string(),
        resource: target.resource.to_string(),
        subresource: target.subresource.to_string(),
        namespace: namespace.to_owned(),
        name: if effect.failed() { refused_name(event, target, status) } else { target.name.to_string() },
        uid: status.detail("uid").as_ref().unwrap_or(&target.uid).to_string(),
        based_on: (event.verb == "update")
            .then(|| target.resource_version.parse().ok().filter(|version| *version > 0))
            .flatten(),
        ..ObservedWrite::default()
    })
}

fn effect(verb: &str, target: &LoggedRef<'_>, status: &ResponseStatus<'_>, watch: &Watch) -> Option<Effect> {
    let covers = |part| watch.covers_resource(&target.api_group, &target.resource, part);
    if !covers(&target.subresource) {
        // Of the subresources that are created (exec, token, eviction), only a binding edits its object.
        let edits = verb != "create" || target.subresource == "binding";
        return (edits && matches!(status.code, 200..300) && covers("")).then_some(Effect::StateOnly);
    }
    Effect::of_response(verb, status.code, &status.reason, &status.message)
}

/// A CREATE has no name in its path. The log has one only if the server got as far as reading it from the body.
fn refused_name(event: &AuditEvent<'_>, target: &LoggedRef<'_>, status: &ResponseStatus<'_>) -> String {
    let prefix =
        || Some(format!("{}*", event.request.as_ref()?.at(&["metadata", "generateName"])?.raw_str()?));
    // The name in a refusal of a generated name is a new one each time.
    let answered = || status.detail("name").map(String::from).filter(|_| status.reason == "AlreadyExists");
    if target.name.is_empty() {
        prefix().or_else(answered).unwrap_or_default()
    } else {
        target.name.to_string()
    }
}

/// A DELETE carries its options in its body.
fn deletes_dry(event: &AuditEvent<'_>) -> bool {
    let option = || event.request.as_ref()?.get("dryRun");
    event.verb.starts_with("delete") && option().is_some_and(|all| all.items().next().is_some())
}
