//! What many requests add up to.

use std::cmp::Ordering;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence::{Cost, RecentWrite, Timeline};
use super::named_enum::named_enum;
use super::suspect::Suspect;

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
        Message = "message",
        // Of `recreate`, where the finding is the deleter's, since the creator only puts the object back.
        Deletion = "deletion",
        // Of `runaway`.
        FailedPods = "failed_pods",
        // Of `failing`.
        Conflict = "conflict",
        AlreadyExists = "already_exists",
        NotFound = "not_found",
        Invalid = "invalid",
        Forbidden = "forbidden",
        TooManyRequests = "too_many_requests",
        ServerError = "server_error",
        Refused = "refused",
    }
}

named_enum! {
    /// What the mode `enforce` does, or would do, to the writes of a finding.
    UnderEnforce {
        Allowed = "allowed",
        Absorbed = "absorbed",
        Rejected = "rejected",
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
    /// The writer's user agent. Only `scan` and `trace` see it.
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
    /// The cluster, where one audit log holds several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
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
    /// The rate over the last five minutes.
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
    /// When it last began, after a pause of five minutes or more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_since: Option<Timestamp>,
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
    /// For `no_op`: where what was sent differs from what is stored. Empty if nowhere, and absent if not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspects: Option<Vec<Suspect>>,
    /// What to do about it.
    #[serde(default)]
    pub advice: String,
    /// What the mode `enforce` does, or would do, to these writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under_enforce: Option<UnderEnforce>,
    /// Why, in a sentence.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub under_enforce_reason: String,
    /// Its last few writes, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<RecentWrite>,
    /// Its counts by minute for the hour up to `lastSeen`, or across a whole audit log.
    #[serde(default, skip_serializing_if = "Timeline::is_empty")]
    pub timeline: Timeline,
    /// What it has cost.
    #[serde(default)]
    pub cost: Cost,
}

/// What stays the same while a finding grows: two reports hold the same finding if this is equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FindingKey<'a> {
    pub kind: FindingKind,
    pub controller: &'a str,
    pub opponent: Option<&'a str>,
    pub cluster: Option<&'a str>,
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
            opponent: self.opponent.as_deref(),
            cluster: self.cluster.as_deref(),
            resource: &self.resource,
            subresource: self.subresource.as_deref(),
            namespace: &self.namespace,
            cause: self.cause,
            fields: &self.fields,
            unproven: self.unproven,
        }
    }

    /// Brings the rates of a stored finding up to `now`.
    pub fn refresh_rates(&mut self, now: Timestamp) {
        let rate = match self.active_since {
            Some(since) if self.timeline.step_seconds == 60 => {
                self.timeline.rate_per_minute(since..=self.last_seen, now)
            }
            _ if now.duration_since(self.last_seen) > SignedDuration::from_mins(5) => 0.0,
            _ => self.rate_per_minute,
        };
        self.set_rate(rate);
    }

    /// Sets the present rate, and the costs that follow from it.
    pub fn set_rate(&mut self, per_minute: f64) {
        let count = self.count.max(1) as f64;
        let hours = self.last_seen.duration_since(self.first_seen).as_secs_f64() / 3600.0;
        let per_hour = if per_minute > 0.0 { per_minute * 60.0 } else { count / hours.max(1.0) };
        self.rate_per_minute = per_minute;
        if self.kind != FindingKind::Dangling {
            // A recreation is a DELETE and a CREATE.
            let requests = if self.missing_seconds.is_some() { 2.0 } else { 1.0 };
            self.cost.requests_per_hour = (per_hour * requests * 100.0).round() / 100.0;
            self.cost.stored_bytes_per_hour = (per_hour * self.cost.stored_bytes as f64 / count).round();
        }
    }

    /// Whether it is still keeping its own pace. A burst stops doing so long before it counts as ended.
    pub fn is_running(&self, now: Timestamp) -> bool {
        // One turn writes each of its objects once. If it has had only one since its last long pause, it is slow.
        let turns = |count: u64| (count / self.object_count.max(1)).saturating_sub(1);
        let since = self.active_since.unwrap_or(self.first_seen);
        let lately = self
            .timeline
            .steps()
            .filter(|(start, _)| since.duration_since(*start).as_secs() < self.timeline.step_seconds.into());
        let lately = turns(lately.map(|(_, count)| u64::from(count)).sum());
        let (since, turns) = if lately > 0 && since >= self.timeline.start {
            (since, lately)
        } else {
            (self.first_seen, turns(self.count))
        };
        let period = self.last_seen.duration_since(since).as_secs_f64() / turns.max(1) as f64;
        let silence = now.duration_since(self.last_seen).as_secs_f64();
        // A rejected controller backs off for about a minute.
        !self.ended && (self.kind == FindingKind::Dangling || silence <= (3.0 * period).max(75.0))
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
