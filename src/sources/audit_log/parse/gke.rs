//! Maps an entry of Google Cloud Logging to an audit event.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};

use super::event::{AuditEvent, LoggedRef, Parsed, ResponseStatus, ends_write, string_at};
use crate::compare::Json;

/// An object that is at most this much older than a PATCH may have been created by it. Creation times
/// are whole seconds. The replay takes a create of an object that it already knows for an update.
const CREATED_WITHIN: SignedDuration = SignedDuration::from_secs(2);

pub fn parse<R>(entry: &Json<'_>, found: impl FnOnce(Parsed<'_, '_>) -> R) -> R {
    let [payload, time, operation, insert_id, resource, labels] =
        members(entry, ["protoPayload", "timestamp", "operation", "insertId", "resource", "labels"]);
    let (Some(payload), Some(time)) = (payload, time.and_then(|it| it.raw_str()?.parse().ok())) else {
        return found(Parsed::Damaged);
    };
    let [service, method] = members(&payload, ["serviceName", "methodName"]).map(|it| it?.raw_str());
    let (Some("k8s.io"), Some(method)) = (service, method) else {
        return found(Parsed::OtherService);
    };
    let [id, first, last] = operation.map(|it| members(&it, ["id", "first", "last"])).unwrap_or_default();
    let is_set = |flag: Option<Json<'_>>| flag.is_some_and(|it| it.text() == "true");
    let stage = if is_set(first) && !is_set(last) { "RequestReceived" } else { "ResponseComplete" };
    let verb = method.rsplit('.').next().unwrap_or_default();
    if !ends_write(stage.as_bytes(), verb.as_bytes()) {
        return found(Parsed::Other(time));
    }
    let resource_name = string_at(&payload, "resourceName");
    let mut event = AuditEvent {
        audit_id: id.or(insert_id).and_then(|it| it.as_str()).unwrap_or_default(),
        stage: stage.into(),
        verb: verb.into(),
        object_ref: object_ref(&resource_name),
        received: Some(time),
        annotations: labels,
        cluster: resource.and_then(|it| cluster(&it)).map(Into::into),
        ..AuditEvent::default()
    };
    let is_sound = read_payload(&mut event, &payload, time).is_some();
    found(if is_sound { event.classify() } else { Parsed::Damaged })
}

fn read_payload<'a>(event: &mut AuditEvent<'a>, payload: &Json<'a>, time: Timestamp) -> Option<()> {
    let [caller, client, grpc, request, response] =
        members(payload, ["authenticationInfo", "requestMetadata", "status", "request", "response"]);
    event.user = Some(caller.map(|it| string_at(&it, "principalEmail")).unwrap_or_default());
    event.user_agent = client.map(|it| string_at(&it, "callerSuppliedUserAgent")).unwrap_or_default();
    if event.has_annotation("command.gke.io/dryRun") {
        event.request_uri = "?dryRun=All".into();
    }
    if !event.is_truncated() {
        (event.request, event.response) = (request, response.filter(Json::is_object));
    }
    let sent = event.request.as_ref().filter(|_| event.verb == "update");
    let version = sent.and_then(|sent| sent.at(&["metadata", "resourceVersion"])?.as_str());
    if let (Some(target), Some(version)) = (&mut event.object_ref, version) {
        target.resource_version = version;
    }
    let grpc = grpc.map_or(Some(ResponseStatus::default()), |it| ResponseStatus::of(&it))?;
    event.status = Some(status(event, grpc, time));
    Some(())
}

/// The `Status` that the server answered with says more than the gRPC code, where it was logged.
fn status<'a>(event: &AuditEvent<'a>, grpc: ResponseStatus<'a>, time: Timestamp) -> ResponseStatus<'a> {
    let answer = event.response.as_ref().filter(|it| it.word("kind") == "Status");
    let mut status = answer.and_then(ResponseStatus::of).unwrap_or_default();
    let is_new = || {
        let created = event.response.as_ref()?.get("metadata")?.word("creationTimestamp").parse().ok()?;
        Some(time.duration_since(created) <= CREATED_WITHIN)
    };
    if status.code == 0 {
        status.message = grpc.message;
        status.code = match grpc.code {
            0 if event.verb == "patch" && is_new() == Some(true) => 201,
            0 => 200,
            3 => 422,
            5 => 404,
            6 | 10 => 409,
            7 => 403,
            8 => 429,
            9 | 11 => 400,
            16 => 401,
            _ => 500,
        };
    }
    status
}

/// `PROJECT/LOCATION/NAME`.
fn cluster(resource: &Json<'_>) -> Option<String> {
    let [project, location, name] =
        members(&resource.get("labels")?, ["project_id", "location", "cluster_name"]).map(|it| it?.raw_str());
    Some([project?, location?, name?].join("/"))
}

/// The values of these keys, in one pass over the object.
fn members<'a, const N: usize>(object: &Json<'a>, keys: [&str; N]) -> [Option<Json<'a>>; N] {
    let mut values = [const { None }; N];
    for (key, value) in object.members().filter(|(_, value)| !value.is_null()) {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            values[index] = Some(value);
        }
    }
    values
}

/// From `GROUP/VERSION[/namespaces/NS]/RESOURCE[/NAME[/SUBRESOURCE]]`.
fn object_ref(resource_name: &str) -> Option<LoggedRef<'_>> {
    let parts: Vec<_> = resource_name.split('/').collect();
    let [group, _version, path @ ..] = parts.as_slice() else {
        return None;
    };
    let (namespace, path) = match path {
        // These two are subresources of the Namespace itself.
        ["namespaces", _, "status" | "finalize"] => ("", path),
        ["namespaces", namespace, within @ ..] if !within.is_empty() => (*namespace, within),
        _ => ("", path),
    };
    let part = |index: usize| Cow::Borrowed(path.get(index).copied().unwrap_or_default());
    Some(LoggedRef {
        api_group: if *group == "core" { "" } else { group }.into(),
        namespace: namespace.into(),
        resource: (*path.first()?).into(),
        name: part(1),
        subresource: part(2),
        ..LoggedRef::default()
    })
}
