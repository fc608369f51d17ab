//! Maps an entry of Google Cloud Logging to an audit event.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use sonic_rs::LazyValue;

use super::event::{AuditEvent, LoggedRef, LoggedUser, Parsed, ResponseStatus, ends_write, status_code};
use crate::compare::Json;

/// An object that is at most this much older than a PATCH may have been created by it. Creation times
/// are whole seconds. The replay takes a create of an object that it already knows for an update.
const CREATED_WITHIN: SignedDuration = SignedDuration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GkeEntry<'a> {
    #[serde(borrow)]
    proto_payload: GkePayload<'a>,
    timestamp: Timestamp,
    #[serde(borrow, default)]
    insert_id: Cow<'a, str>,
    #[serde(borrow)]
    operation: Option<GkeOperation<'a>>,
    #[serde(borrow, default)]
    resource: GkeResource<'a>,
    /// The event's annotations.
    #[serde(borrow)]
    labels: Option<LazyValue<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GkePayload<'a> {
    #[serde(borrow)]
    service_name: Cow<'a, str>,
    #[serde(borrow)]
    method_name: Cow<'a, str>,
    #[serde(borrow)]
    resource_name: Cow<'a, str>,
    #[serde(borrow)]
    authentication_info: GkeCaller<'a>,
    #[serde(borrow)]
    request_metadata: GkeCaller<'a>,
    #[serde(borrow)]
    status: GrpcStatus<'a>,
    #[serde(borrow)]
    request: Option<LazyValue<'a>>,
    #[serde(borrow)]
    response: Option<LazyValue<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GkeCaller<'a> {
    #[serde(borrow)]
    principal_email: Cow<'a, str>,
    #[serde(borrow)]
    caller_supplied_user_agent: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GrpcStatus<'a> {
    #[serde(deserialize_with = "status_code")]
    code: u16,
    #[serde(borrow)]
    message: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GkeOperation<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    first: bool,
    last: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GkeResource<'a> {
    #[serde(borrow)]
    labels: GkeCluster<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GkeCluster<'a> {
    #[serde(borrow)]
    project_id: Cow<'a, str>,
    #[serde(borrow)]
    location: Cow<'a, str>,
    #[serde(borrow)]
    cluster_name: Cow<'a, str>,
}

pub fn parse<R>(text: &[u8], found: impl FnOnce(Parsed<'_, '_>) -> R) -> R {
    let Ok(entry) = sonic_rs::from_slice::<GkeEntry<'_>>(text) else {
        return found(Parsed::Damaged);
    };
    if entry.proto_payload.service_name != "k8s.io" {
        return found(Parsed::OtherService);
    }
    let begins = entry.operation.as_ref().is_some_and(|it| it.first && !it.last);
    let stage = if begins { "RequestReceived" } else { "ResponseComplete" };
    let verb = entry.proto_payload.method_name.rsplit('.').next().unwrap_or_default();
    if !ends_write(stage.as_bytes(), verb.as_bytes()) {
        return found(Parsed::Other(entry.timestamp));
    }
    found(Parsed::Write(&entry.event(stage, verb)))
}

impl GkeEntry<'_> {
    fn event<'a>(&'a self, stage: &'a str, verb: &'a str) -> AuditEvent<'a> {
        let payload = &self.proto_payload;
        let GkeCluster { project_id, location, cluster_name } = &self.resource.labels;
        let mut event = AuditEvent {
            audit_id: Cow::Borrowed(self.operation.as_ref().map_or(&self.insert_id, |it| &it.id)),
            stage: stage.into(),
            verb: verb.into(),
            user: LoggedUser { username: Cow::Borrowed(&payload.authentication_info.principal_email) },
            user_agent: Cow::Borrowed(&payload.request_metadata.caller_supplied_user_agent),
            object_ref: object_ref(&payload.resource_name),
            request_received_timestamp: self.timestamp,
            annotations: self.labels.clone(),
            cluster: (!cluster_name.is_empty()).then(|| format!("{project_id}/{location}/{cluster_name}")),
            ..AuditEvent::default()
        };
        if event.annotation("command.gke.io/dryRun").is_some() {
            event.request_uri = "?dryRun=All".into();
        }
        if event.annotation("audit.k8s.io/truncated").is_none() {
            (event.request_object, event.response_object) =
                (payload.request.clone(), payload.response.clone());
        }
        let sent = event.request().filter(|_| verb == "update");
        let version = sent.and_then(|sent| sent.at(&["metadata", "resourceVersion"])?.raw_str());
        if let (Some(target), Some(version)) = (&mut event.object_ref, version) {
            target.resource_version = version.into();
        }
        event.response_status = Some(self.status(verb, event.response()));
        event
    }

    /// The `Status` that the server answered with says more than the gRPC code, where it was logged.
    fn status<'a>(&'a self, verb: &str, response: Option<Json<'a>>) -> ResponseStatus<'a> {
        let grpc = &self.proto_payload.status;
        let answer = response.clone().filter(|it| it.word("kind") == "Status");
        let mut status: ResponseStatus<'a> =
            answer.and_then(|it| sonic_rs::from_str(it.text()).ok()).unwrap_or_default();
        let is_new = || {
            let created: Timestamp = response?.get("metadata")?.word("creationTimestamp").parse().ok()?;
            Some(self.timestamp.duration_since(created) <= CREATED_WITHIN)
        };
        if status.code == 0 {
            status.message = Cow::Borrowed(&grpc.message);
            status.code = match grpc.code {
                0 if verb == "patch" && is_new() == Some(true) => 201,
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
