//! Maps a row of Azure's table `AKSAudit` to an audit event. Its columns are the event's members under other names.

use std::borrow::Cow;

use super::event::{AuditEvent, Parsed, ends_write};
use crate::compare::Json;
use crate::sources::audit_log::find::labels::aks_cluster;

/// The columns that hold text, with the member that each stands for.
const TEXT_COLUMNS: &[(&str, &str)] = &[
    ("Level", "level"),
    ("AuditId", "auditID"),
    ("Stage", "stage"),
    ("RequestUri", "requestURI"),
    ("Verb", "verb"),
    ("UserAgent", "userAgent"),
    ("RequestReceivedTime", "requestReceivedTimestamp"),
    ("StageReceivedTime", "stageTimestamp"),
];
/// Those that hold an object, or that object as a string, as `az monitor log-analytics query` prints it.
const OBJECT_COLUMNS: &[(&str, &str)] = &[
    ("User", "user"),
    ("ImpersonatedUser", "impersonatedUser"),
    ("ObjectRef", "objectRef"),
    ("ResponseStatus", "responseStatus"),
    ("RequestObject", "requestObject"),
    ("ResponseObject", "responseObject"),
    ("Annotations", "annotations"),
];

pub fn parse<R>(row: &Json<'_>, found: impl FnOnce(Parsed<'_, '_>) -> R) -> R {
    let mut objects: Vec<(&str, Json<'_>)> = Vec::with_capacity(OBJECT_COLUMNS.len());
    // The event borrows from these, so they must outlive it.
    let unquoted: Vec<Option<Cow<'_, str>>>;
    let (mut event, mut is_sound) = (AuditEvent::default(), true);
    for (column, value) in row.members() {
        let member_in = |columns: &[(&str, &'static str)]| Some(columns.iter().find(|it| it.0 == column)?.1);
        if matches!(value.raw_str(), Some("" | "None")) {
        } else if let Some(member) = member_in(TEXT_COLUMNS) {
            is_sound &= event.set(member, value).is_some();
        } else if let Some(member) = member_in(OBJECT_COLUMNS) {
            objects.push((member, value));
        } else if column == "_ResourceId" {
            event.cluster = value.as_str().and_then(|id| aks_cluster(&id)).map(Cow::Owned);
        }
    }
    if ends_write(event.stage.as_bytes(), event.verb.as_bytes()) {
        unquoted = objects.iter().map(|(_, value)| value.as_str()).collect();
        for ((member, value), text) in objects.into_iter().zip(&unquoted) {
            // A body that was cut short stays a string, and so counts as not logged.
            is_sound &= event.set(member, text.as_deref().and_then(Json::parse).unwrap_or(value)).is_some();
        }
    }
    found(if is_sound { event.classify() } else { Parsed::Damaged })
}
