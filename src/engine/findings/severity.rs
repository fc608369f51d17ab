//! How much harm a finding does.

use crate::report::{Cause, Finding, FindingKind, Severity};

/// A time with one of these in its name is meant to move.
const HEARTBEATS: &[&str] =
    &["heartbeat", "renew", "leader", "lastprobe", "lastseen", "last-seen", "keepalive"];

pub fn is_heartbeat(finding: &Finding) -> bool {
    let beats = |field: &String| HEARTBEATS.iter().any(|word| field.to_ascii_lowercase().contains(word));
    finding.cause == Some(Cause::Timestamp) && finding.fields.iter().all(beats)
}

/// Whether the fields are in a pod template, any change to which starts a rollout.
pub fn restarts_pods(finding: &Finding) -> bool {
    finding.cause != Some(Cause::Spelling)
        && finding.fields.iter().any(|field| field.starts_with("spec.template."))
}

pub fn is_about_replicas(finding: &Finding) -> bool {
    finding.fields.iter().any(|field| field == "spec.replicas")
}

pub fn of(finding: &Finding) -> Severity {
    match finding.kind {
        _ if finding.unproven => Severity::Medium,
        FindingKind::Recreate | FindingKind::Runaway | FindingKind::Dangling => Severity::High,
        FindingKind::NoOp | FindingKind::Failing => Severity::Low,
        FindingKind::Cosmetic if is_heartbeat(finding) => Severity::Low,
        _ if restarts_pods(finding)
            || is_about_replicas(finding)
            || finding.cause == Some(Cause::Replacement) =>
        {
            Severity::High
        }
        FindingKind::Cosmetic | FindingKind::Fight | FindingKind::Hot => Severity::Medium,
    }
}
