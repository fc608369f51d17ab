//! Maps a row of Azure's table `AKSAudit` to an audit event. Its columns are the event's members under other names.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use sonic_rs::{JsonValueTrait as _, LazyValue};

use super::event::{AuditEvent, Parsed, ends_write};
use crate::sources::audit_log::find::labels::aks_cluster;

/// A column that holds an object, or that object as a string, as `az monitor log-analytics query` prints it.
type DynamicColumn<'a> = Option<LazyValue<'a>>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AksRow<'a> {
    #[serde(borrow, default)]
    level: Cow<'a, str>,
    #[serde(borrow)]
    audit_id: Cow<'a, str>,
    #[serde(borrow)]
    stage: Cow<'a, str>,
    #[serde(borrow, default)]
    request_uri: Cow<'a, str>,
    #[serde(borrow)]
    verb: Cow<'a, str>,
    #[serde(borrow)]
    user: DynamicColumn<'a>,
    #[serde(borrow)]
    impersonated_user: DynamicColumn<'a>,
    #[serde(borrow, default)]
    user_agent: Cow<'a, str>,
    #[serde(borrow)]
    object_ref: DynamicColumn<'a>,
    #[serde(borrow)]
    response_status: DynamicColumn<'a>,
    #[serde(borrow)]
    request_object: DynamicColumn<'a>,
    #[serde(borrow)]
    response_object: DynamicColumn<'a>,
    #[serde(borrow)]
    annotations: DynamicColumn<'a>,
    request_received_time: Timestamp,
    stage_received_time: Option<Timestamp>,
    #[serde(borrow, default, rename = "_ResourceId")]
    resource_id: Cow<'a, str>,
}

pub fn parse<R>(text: &[u8], found: impl FnOnce(Parsed<'_, '_>) -> R) -> R {
    let Ok(row) = sonic_rs::from_slice::<AksRow<'_>>(text) else {
        return found(Parsed::Damaged);
    };
    if !ends_write(row.stage.as_bytes(), row.verb.as_bytes()) {
        return found(Parsed::Other(row.stage_received_time.unwrap_or(row.request_received_time)));
    }
    match row.event() {
        Some(event) => found(Parsed::Write(&event)),
        None => found(Parsed::Damaged),
    }
}

impl AksRow<'_> {
    fn event(&self) -> Option<AuditEvent<'_>> {
        let response_object = read(self.response_object.as_ref());
        Some(AuditEvent {
            level: Cow::Borrowed(&self.level),
            audit_id: Cow::Borrowed(&self.audit_id),
            stage: Cow::Borrowed(&self.stage),
            request_uri: Cow::Borrowed(&self.request_uri),
            verb: Cow::Borrowed(&self.verb),
            user: read(self.user.as_ref())?,
            impersonated_user: read(self.impersonated_user.as_ref()),
            user_agent: Cow::Borrowed(&self.user_agent),
            object_ref: read(self.object_ref.as_ref()),
            response_status: Some(read(self.response_status.as_ref())?),
            request_object: read(self.request_object.as_ref()),
            cut_short: response_object.is_none() && self.response_object.as_ref().and_then(text).is_some(),
            response_object,
            annotations: read(self.annotations.as_ref()),
            request_received_timestamp: self.request_received_time,
            stage_timestamp: self.stage_received_time,
            cluster: aks_cluster(&self.resource_id),
            ..AuditEvent::default()
        })
    }
}

/// `None` for a column that is empty, cut short, or replaced by `skipped-too-big-size-object`.
fn read<'a, T: Deserialize<'a>>(column: Option<&'a LazyValue<'_>>) -> Option<T> {
    sonic_rs::from_str(text(column?)?).ok()
}

fn text<'a>(column: &'a LazyValue<'_>) -> Option<&'a str> {
    Some(column.as_str().unwrap_or(column.as_raw_str())).filter(|text| !matches!(*text, "" | "None" | "null"))
}
