//! Takes from an event what the client sent and what mutating webhooks did to it, which explain a no-op.

use std::borrow::Cow;

use super::event::AuditEvent;
use crate::compare::{Json, Kind, SentFormat};
use crate::replay::{Effect, ObservedWrite, SentRequest};

/// Followed by `ROUND_index_INDEX`.
const WEBHOOK_PATCH: &str = "patch.webhook.admission.k8s.io/round_";

/// `None` unless the write may be a no-op, so that most requests need not be sorted.
pub fn of<'a>(
    event: &AuditEvent<'a>,
    write: &ObservedWrite<Cow<'_, str>>,
) -> Option<SentRequest<Cow<'a, str>>> {
    // GKE does not say whether a patch created its object, so one that seems to have may still be an update.
    let may_be_update =
        write.effect == Effect::Updated || write.effect == Effect::Created && event.verb == "patch";
    let version = write.version().filter(|_| may_be_update)?;
    if write.based_on.is_some_and(|base| base != version) {
        return None;
    }
    let request = event.request.clone()?;
    let (format, body) = match &*event.verb {
        "update" => (SentFormat::DefaultedObject, request.text().into()),
        _ => (patch_format(&request, write), without_gke_type(&request)?),
    };
    Some(SentRequest { format, body, webhooks: webhook_patches(event) })
}

/// The log does not have the content type, so this goes by the body.
fn patch_format(patch: &Json<'_>, write: &ObservedWrite<Cow<'_, str>>) -> SentFormat {
    if patch.is_list() {
        SentFormat::JsonPatch
    } else if patch.get("kind").is_some() {
        SentFormat::Apply
    } else if Kind::of(&write.group, &write.resource) == Kind::Custom {
        // The server takes no strategic merge patch for a custom resource.
        SentFormat::MergePatch
    } else {
        SentFormat::StrategicMergePatch
    }
}

/// GKE adds `@type` to every body. `None` if that is all there is, as for a patch that it could not log.
fn without_gke_type<'a>(patch: &Json<'a>) -> Option<Cow<'a, str>> {
    if patch.get("@type").is_none() {
        return Some(patch.text().into());
    }
    let mut members: serde_json::Map<_, _> = serde_json::from_str(patch.text()).ok()?;
    members.remove("@type");
    (!members.is_empty()).then(|| serde_json::Value::from(members).to_string().into())
}

/// The name and patch of each webhook that changed the object, in the order in which they were called.
fn webhook_patches<'a>(event: &AuditEvent<'_>) -> Vec<(String, Cow<'a, str>)> {
    let patch = |(key, value): (Cow<'_, str>, Json<'_>)| {
        let (round, index) = key.strip_prefix(WEBHOOK_PATCH)?.split_once("_index_")?;
        let turn: (u32, u32) = (round.parse().ok()?, index.parse().ok()?);
        let text = value.as_str()?;
        let call = Json::parse(&text)?;
        Some((turn, (call.word("webhook").to_owned(), call.get("patch")?.text().to_owned().into())))
    };
    let mut patches: Vec<_> = event.annotations.iter().flat_map(Json::members).filter_map(patch).collect();
    patches.sort_by_key(|(turn, _)| *turn);
    patches.into_iter().map(|(_, patch)| patch).collect()
}
