//! What many requests add up to.

use std::cmp::Ordering;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::named_enum;

named_enum! {
    /// The kind of churn.
    #[derive(Default)]
    FindingKind {
        Recreate = "recreate",
        #[default]
        NoOp = "no_op",
        Cosmetic = "cosmetic",
        Fight = "fight",
        Hot = "hot",
        Runaway = "runaway",
        Dangling = "dangling",
        Failing = "failing",
    }
}

named_enum! {
    /// The harm done: high for recreated objects and restarted pods, medium for stored writes, low
    /// for dropped ones and heartbeats.
    #[derive(Default)]
    Severity {
        #[default]
        Low = "low",
        Medium = "medium",
        High = "high",
    }
}

named_enum! {
    /// What makes the writes churn.
    Cause {
        // Of `cosmetic`. `order` is also a cause of `hot`, where order may have meaning.
        Timestamp = "timestamp",
        Order = "order",
        Spelling = "spelling",
        ManagedFields = "managed_fields",
        // Of `hot`.
        Rewrite = "rewrite",
        BackAndForth = "back_and_forth",
        Replacement = "replacement",
        // Of `failing`.
        Conflict = "conflict",
        AlreadyExists = "already_exists",
        NotFound = "not_found",
    }
}

/// Two values that a field takes in turn. A value that might be secret is shown as a keyed digest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FieldValues {
    /// The path of the field.
    pub field: String,
    /// What the controller writes.
    pub value: String,
    /// What it overwrites: in a fight, the opponent's value.
    pub other: String,
}

/// One kind of churn by one controller, on the same fields of one resource in one namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// The kind of churn.
    pub kind: FindingKind,
    /// The harm it does.
    pub severity: Severity,
    /// The authenticated user name of the writer.
    pub controller: String,
    /// The writer's field manager, where it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field_manager: Option<String>,
    /// The writer's user agent. Only audit logs have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_agent: Option<String>,
    /// The other side of a fight, or the deleter where that is not the creator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opponent: Option<String>,
    /// The opponent's field manager, where it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opponent_field_manager: Option<String>,
    /// The resource as kubectl spells it, such as `deployments.apps`.
    pub resource: String,
    /// `status` or `scale`, where the writes go to a subresource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    /// The namespace. Empty for cluster-scoped objects.
    #[serde(default)]
    pub namespace: String,
    /// The names of a few of the objects. For `runaway`, the owner.
    #[serde(default)]
    pub objects: Vec<String>,
    /// How many objects churn this way.
    pub object_count: u64,
    /// How many times it happened, including the times that led up to the finding.
    pub count: u64,
    /// The average rate of the latest spell of churn.
    pub rate_per_minute: f64,
    /// How many requests the guard rejected.
    #[serde(default)]
    pub rejected: u64,
    /// How many writes the guard absorbed.
    #[serde(default)]
    pub absorbed: u64,
    /// When it first happened.
    pub first_seen: Timestamp,
    /// When it last happened.
    pub last_seen: Timestamp,
    /// Whether it has stopped.
    #[serde(default)]
    pub ended: bool,
    /// Whether it was inferred from an audit log that lacks the objects' contents.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unproven: bool,
    /// What makes the writes churn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The paths of the fields concerned.
    #[serde(default)]
    pub fields: Vec<String>,
    /// The values of those fields when the finding was raised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<FieldValues>,
    /// For `recreate`: the longest time that the object was missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_seconds: Option<f64>,
    /// For `runaway`: the owner, as `Kind/name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// What to do about it.
    #[serde(default)]
    pub advice: String,
}

/// What stays the same while a finding grows: two reports hold the same finding if this is equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FindingKey<'a> {
    pub kind: FindingKind,
    pub controller: &'a str,
    pub resource: &'a str,
    pub subresource: Option<&'a str>,
    pub namespace: &'a str,
    pub cause: Option<Cause>,
    pub fields: &'a [String],
    pub unproven: bool,
}

impl Finding {
    pub fn key(&self) -> FindingKey<'_> {
        FindingKey {
            kind: self.kind,
            controller: &self.controller,
            resource: &self.resource,
            subresource: self.subresource.as_deref(),
            namespace: &self.namespace,
            cause: self.cause,
            fields: &self.fields,
            unproven: self.unproven,
        }
    }

    /// Orders ongoing before ended, then by severity, then by count.
    pub fn worst_first(&self, other: &Self) -> Ordering {
        (self.ended, other.severity, other.count, self.key()).cmp(&(
            other.ended,
            self.severity,
            self.count,
            other.key(),
        ))
    }
}
