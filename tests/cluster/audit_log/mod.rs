//! `churnguard scan` on the log that a real API server writes while controllers misbehave.

mod agreement;
mod dangling;
mod failing;
mod metadata;
mod policy;
mod suspects;

use crate::harness::{Actor, Finding, Namespace};

async fn scan(namespace: &Namespace<'_>, actors: &[&Actor]) -> Vec<Finding> {
    namespace.scan(actors).await.findings
}

/// Kind, count, controller and objects of each finding, sorted.
fn lines(findings: &[Finding]) -> Vec<String> {
    let line = |finding: &Finding| {
        let controller = finding.controller.rsplit(':').next().unwrap();
        let (kind, count, objects) = (&finding.kind, finding.count, finding.objects.join(","));
        let unproven = finding.rest.get("unproven").map_or("", |_| " unproven");
        format!("{kind} x{count} {controller} {objects}{unproven}")
    };
    let mut lines: Vec<_> = findings.iter().map(line).collect();
    lines.sort();
    lines
}
