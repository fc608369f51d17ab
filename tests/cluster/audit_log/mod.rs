//! `churnguard scan` on the log that a real API server writes while controllers misbehave.

mod agreement;
mod dangling;
mod failing;
mod metadata;
mod policy;

use std::fs;
use std::path::PathBuf;

use memchr::{memchr_iter, memmem};

use crate::harness::{Actor, Finding, Namespace, Report, eventually, scratch};

/// Copies the events of one namespace from its plane's log, which on the shared plane is large.
/// An event is written after its response, so this waits for all that `actors` have sent.
async fn log_of(namespace: &Namespace<'_>, actors: &[&Actor]) -> PathBuf {
    let within = format!(r#""namespace":"{}""#, namespace.name);
    let log = eventually("the log to catch up", async || {
        let whole = fs::read(namespace.plane.audit_log()).unwrap();
        let (mut log, mut start) = (String::new(), 0);
        for end in memchr_iter(b'\n', &whole) {
            let line = &whole[std::mem::replace(&mut start, end + 1)..=end];
            if memmem::find(line, within.as_bytes()).is_some() {
                log += std::str::from_utf8(line).unwrap();
            }
        }
        let logged = |actor: &&Actor| {
            let user = format!(r#""user":{{"username":"{}""#, actor.name);
            let writes = log.lines().filter(|line| !line.contains(r#""verb":"get""#));
            writes.filter(|line| line.contains(&user)).count() >= actor.sent().len()
        };
        actors.iter().all(logged).then_some(log)
    })
    .await;
    let path = scratch("audit").join("audit.log");
    fs::write(&path, log).unwrap();
    path
}

async fn scan(namespace: &Namespace<'_>, actors: &[&Actor]) -> Vec<Finding> {
    let log = log_of(namespace, actors).await;
    let args = ["scan", log.to_str().unwrap(), "-o", "json"];
    Report::parse(&namespace.plane.churnguard(&args).await.ok()).findings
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
