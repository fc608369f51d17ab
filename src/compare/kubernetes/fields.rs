//! What a field means, as far as its path tells.

use jiff::Timestamp;
use jiff::civil::DateTime;

use crate::compare::json::path::{Path, Step};
use crate::compare::json::value::Json;
use crate::compare::kubernetes::quantity::Quantity;

/// The annotation on a recreated object: how many times it has been recreated.
pub const RECREATED_KEY: &str = "churnguard.dev/recreated";

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Annotations that record other changes and are no news themselves.
pub const FOLLOWERS: &[&str] =
    &["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation", LAST_APPLIED];

/// Metadata that the server fills in, whatever the request says.
pub const SERVER_KEPT: &[&str] =
    &["uid", "resourceVersion", "creationTimestamp", "selfLink", "generation", "managedFields"];

/// An annotation with one of these in its name asks for something to happen at a time.
const TRIGGERS: &[&str] = &[
    "restart", "request", "trigger", "force", "refresh", "rotate", "redeploy", "reload", "expir", "deadline",
    "until", "schedule",
];

const TIME_NAMES: &[&str] = &["time", "sync", "updated", "modified", "heartbeat", "reconciled"];

const AMOUNTS: &[&str] = &["cpu", "memory", "storage", "ephemeral-storage"];

impl Path<'_> {
    /// Whether a time here is a mere record. Elsewhere, as in a pod template, a time is an order.
    pub(crate) fn records_time(&self) -> bool {
        self.in_status() || self.annotation().is_some_and(|key| !names_a_trigger(key))
    }

    /// The value as a quantity, if this is a place for one. A version also looks like a quantity.
    pub(crate) fn quantity(&self, value: &Json<'_>) -> Option<Quantity> {
        let mut keys = self.keys().rev();
        let (last, parent) = (keys.next()?, keys.next()?);
        let is_amount = matches!(parent, "limits" | "requests") && keys.next() == Some("resources")
            || parent == "resources" && AMOUNTS.contains(&last);
        is_amount.then(|| Quantity::parse(value.raw_str().unwrap_or(value.text())))?
    }

    /// Whether the value is a time. A bare number is one only under a name that says so, since it may be a hash.
    pub(crate) fn holds_time(&self, value: &Json<'_>) -> bool {
        let is_unix_time = |text: &str| {
            let name = || self.last_key().to_ascii_lowercase();
            matches!(text.split('.').next().map(str::len), Some(10 | 13 | 19))
                && ("16".."22").contains(&text)
                && text.parse::<f64>().is_ok()
                && TIME_NAMES.iter().any(|word| name().contains(word))
                && !["hash", "bytes"].iter().any(|word| name().contains(word))
        };
        is_time(value) || is_unix_time(value.raw_str().unwrap_or(value.text()))
    }

    /// Whether the value says the same as leaving the field out. `{}` does so only for labels and annotations.
    pub(crate) fn is_as_if_absent(&self, value: &Json<'_>) -> bool {
        value.is_blank()
            || value.is_object()
                && ["labels", "annotations"].iter().any(|map| self.ends_with(&["metadata", map]))
                && value.members().next().is_none()
    }

    /// Whether this is a field of one of the object's conditions, such as `status.conditions[type=Ready].reason`.
    pub fn is_in_condition(&self) -> bool {
        matches!(&self.0[..], [.., Step::Key(list), Step::Named("type", _), Step::Key(_)] if list == "conditions")
            && self.in_status()
    }

    /// Whether the two are fields of the same object or list item.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.0.split_last().map(|(_, parent)| parent) == other.0.split_last().map(|(_, parent)| parent)
    }

    pub fn is_follower(&self) -> bool {
        self.annotation().is_some_and(|key| FOLLOWERS.contains(&key))
    }

    /// Replica counts and their echoes, such as a ReplicaSet's `desired-replicas` annotation.
    pub fn is_replicas(&self) -> bool {
        let key = self.last_key();
        key.ends_with("replicas") || key.ends_with("Replicas")
    }
}

pub fn names_a_trigger(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
    !name.starts_with("last") && TRIGGERS.iter().any(|word| name.contains(word))
}

/// RFC 3339, the same without a zone as Python prints it, or Go's `2025-01-02 15:04:05.9 +0000 UTC m=+0.1`.
pub fn is_time(value: &Json<'_>) -> bool {
    let Some(text) = value.raw_str().filter(|text| (19..80).contains(&text.len())) else {
        return false;
    };
    match text.split(' ').collect::<Vec<_>>()[..] {
        [date, time, offset, _zone, ref rest @ ..] if rest.iter().all(|part| part.starts_with("m=")) => {
            format!("{date}T{time}{offset}").parse::<Timestamp>().is_ok()
        }
        _ => text.parse::<Timestamp>().is_ok() || text.contains(':') && text.parse::<DateTime>().is_ok(),
    }
}
