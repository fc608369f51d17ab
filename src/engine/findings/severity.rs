//! How much harm a finding does.

use crate::compare::starts_rollout;
use crate::engine::writers;
use crate::report::{Cause, Finding, FindingKind, Severity};

/// A time with one of these in its name is meant to move.
const HEARTBEATS: &[&str] =
    &["heartbeat", "renew", "leader", "lastprobe", "lastseen", "last-seen", "keepalive"];
/// A time that moves more often than this each minute is probably being moved by its own watch event.
const SELF_TRIGGERING_RATE: f64 = 30.0;
/// A user that deletes the same object more often than this is a program, whatever its name.
const MOST_DELETIONS_BY_HAND: u64 = 31;

pub fn is_heartbeat(finding: &Finding) -> bool {
    let beats = |field: &String| HEARTBEATS.iter().any(|word| field.to_ascii_lowercase().contains(word));
    finding.cause == Some(Cause::Timestamp) && finding.fields.iter().all(beats)
}

/// Whether the finding is about a time that may well be meant to move, such as that of the last refresh.
pub fn may_be_intended(finding: &Finding) -> bool {
    let is_in_condition = finding.fields.iter().any(|field| field.contains(".conditions["));
    is_heartbeat(finding)
        || finding.cause == Some(Cause::Timestamp)
            && !is_in_condition
            && finding.rate_per_minute <= SELF_TRIGGERING_RATE
}

pub fn restarts_pods(finding: &Finding) -> bool {
    finding.kind != FindingKind::NoOp
        && finding.cause != Some(Cause::Spelling)
        && finding.fields.iter().any(|field| starts_rollout(&finding.resource, field))
}

pub fn is_about_replicas(finding: &Finding) -> bool {
    finding.fields.iter().any(|field| field == "spec.replicas")
}

pub fn is_deleted_by_hand(finding: &Finding) -> bool {
    finding.cause == Some(Cause::Deletion)
        && writers::is_name_of_person(&finding.controller)
        && finding.count <= MOST_DELETIONS_BY_HAND * finding.object_count
}

pub fn of(finding: &Finding) -> Severity {
    match finding.kind {
        FindingKind::NoOp | FindingKind::Failing => Severity::Low,
        _ if is_deleted_by_hand(finding) || may_be_intended(finding) => Severity::Low,
        _ if finding.unproven => Severity::Medium,
        FindingKind::Recreate | FindingKind::Runaway | FindingKind::Dangling => Severity::High,
        _ if restarts_pods(finding)
            || is_about_replicas(finding)
            || finding.cause == Some(Cause::Replacement) =>
        {
            Severity::High
        }
        FindingKind::Cosmetic | FindingKind::Fight | FindingKind::Hot => Severity::Medium,
    }
}
