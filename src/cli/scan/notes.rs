//! Says what a scan read and what it could not, so that a quiet report is not taken for more than it is.

use std::collections::BTreeMap;

use crate::render::counted;
use crate::sources::audit_log::{Contents, InputCounts, JudgedCounts, Scanned, SkippedLines, SkippedText};

/// What the report is of.
pub fn source(contents: &Contents) -> String {
    match contents.logs.as_slice() {
        [(name, _)] => name.clone(),
        logs => format!("{} audit log files", logs.len()),
    }
}

pub fn all(scanned: &Scanned) -> Vec<String> {
    let contents = &scanned.contents;
    let clusters = (scanned.clusters.len() > 1).then(|| {
        format!("Judged {} clusters apart: {}.", scanned.clusters.len(), some_of(&scanned.clusters))
    });
    coverage(&contents.total, scanned.judged).chain(clusters).chain(losses(contents)).collect()
}

/// Why a report without findings does not mean that there was no churn.
pub fn gap(scanned: &Scanned) -> Option<&'static str> {
    let (contents, total) = (&scanned.contents, &scanned.contents.total);
    if contents.is_incomplete() {
        Some("Part of the input was damaged or skipped, and may hold churn.")
    } else if scanned.forgot_states {
        Some("Ran out of room for the last states of objects. Scan a shorter period, or fewer resources.")
    } else if total.writes == 0 {
        Some("The log has no write at the stage ResponseComplete. Check that the audit policy logs them.")
    } else if scanned.judged.named == 0 {
        Some(
            "No write was judged: each lies outside --since and --until, is in a namespace or of a \
             resource that is not watched, or names no object.",
        )
    } else if scanned.judged.after_missed_write > 0 {
        Some(
            "The log lacks some writes, such as those to status, so the writes after them could not be compared.",
        )
    } else {
        None
    }
}

/// The headline of a quiet report, if some kinds of churn could not have been seen.
pub fn quiet(judged: JudgedCounts) -> Option<&'static str> {
    (judged.metadata + judged.request > 0).then_some(if judged.request_response == 0 {
        "No loops, hot objects, no-op PUTs or failing writes found. This log lacks the objects' contents, so \
         other no-ops, cosmetic writes and fights cannot be seen. Reads are not watched."
    } else {
        "Nothing found in what the log shows. Some writes lack the objects' contents, so most no-ops, \
         cosmetic writes and fights cannot be seen among those. Reads are not watched."
    })
}

/// The levels that were found, and what they cannot show.
fn coverage(total: &InputCounts, judged: JudgedCounts) -> impl Iterator<Item = String> {
    let levels = [
        (judged.request_response, "RequestResponse"),
        (judged.request, "Request"),
        (judged.metadata, "Metadata"),
    ];
    let levels: Vec<_> = levels
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, level)| format!("{} at {level} level", counted(count, "write")))
        .collect();
    let events = counted(total.events, "event");
    let read = total.span.map(|(first, last)| {
        let judged = if levels.is_empty() {
            "none is a write to judge".to_owned()
        } else {
            format!("judged {}", levels.join(" and "))
        };
        format!("Read {events} from {first:.0} to {last:.0}; {judged}.")
    });
    let shallow = (judged.metadata + judged.request > 0).then(|| {
        "Below RequestResponse level the objects' contents are not logged: loops and hot objects \
         are unproven there, a no-op shows only if it is a PUT that names a resourceVersion, \
         and cosmetic writes and fights cannot be seen."
            .to_owned()
    });
    let without_old = (judged.without_old > 0).then(|| {
        let writes = counted(judged.without_old, "write");
        format!("Could not compare {writes} with the object's earlier state, which the log lacks.")
    });
    let missed = (judged.after_missed_write > 0).then(|| {
        let writes = counted(judged.after_missed_write, "write");
        format!(
            "Before {writes} the object had been changed by a write that the log lacks, so findings may be \
             missing or counted too low. Add the log of every API server, and on GKE the Data Access log."
        )
    });
    let nameless = (judged.nameless > 0).then(|| {
        let creates = counted(judged.nameless, "create");
        format!(
            "Found no object name for {creates} of OpenShift resources. If openshift-apiserver's \
             log was not among the inputs, add it: only that one has the names."
        )
    });
    let left_out = (!total.left_out.is_empty()).then(|| {
        let names: Vec<_> = total.left_out.iter().map(String::as_str).collect();
        let hint = if names.contains(&"kube-system") { " Add -n kube-system to see that one." } else { "" };
        let names = names.join(", ");
        format!("Left out writes in namespaces that the guard does not watch, such as {names}.{hint}")
    });
    let cut_short = (total.cut_short > 0).then(|| {
        let writes = counted(total.cut_short, "write");
        format!("The platform cut short or left out the objects of {writes}, which count as Metadata level.")
    });
    [read, shallow, cut_short, without_old, missed, nameless, left_out].into_iter().flatten()
}

/// What could not be read, with the first place of each kind.
fn losses(contents: &Contents) -> impl Iterator<Item = String> {
    let lines = |what: &str, of: fn(&SkippedText) -> SkippedLines| {
        let mut logs = contents.logs.iter();
        let (name, line) = logs.find_map(|(name, counts)| Some((name, of(&counts.skipped).first_line?)))?;
        let lines = counted(of(&contents.total.skipped).count, "line");
        Some(format!("Skipped {lines} {what}; the first is line {line} of {name}."))
    };
    let mut damaged = contents.logs.iter().filter(|(_, counts)| counts.broken_gzip);
    let damaged = damaged.next().map(|(name, _)| {
        let files = counted(1 + damaged.count() as u64, "file");
        format!("Read {files} only up to where the gzip data is cut off or damaged; the first is {name}.")
    });
    let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
    for (name, counts) in &contents.foreign {
        by_reason.entry(counts.why_none()).or_default().push(name);
    }
    let foreign: Vec<_> = by_reason
        .into_iter()
        .map(|(why, names)| {
            let (files, names) = (counted(names.len() as u64, "file"), names.join(", "));
            format!("Skipped {files} with no audit events ({names}): {why}.")
        })
        .collect();
    let unrelated = (!contents.unrelated.is_empty()).then(|| {
        let files = counted(contents.unrelated.len() as u64, "file");
        format!("Passed over {files} with no sign of an audit event: {}.", some_of(&contents.unrelated))
    });
    let not_events = lines("with no audit event", |skipped| skipped.not_events);
    let broken = lines("with a damaged event", |skipped| skipped.damaged);
    let too_long = lines("with an event longer than 16 MiB", |skipped| skipped.too_long);
    [not_events, broken, too_long, damaged].into_iter().flatten().chain(foreign).chain(unrelated)
}

/// The first few names, since a bundle has thousands of files.
fn some_of(names: &[String]) -> String {
    const MOST: usize = 5;
    let more = if names.len() > MOST { ", and others" } else { "" };
    names[..names.len().min(MOST)].join(", ") + more
}
