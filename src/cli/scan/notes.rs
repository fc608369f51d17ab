//! Says what a scan read and what it could not, so that a quiet report is not taken for more than it is.

use crate::audit_log::{Contents, Scanned, Shown, Skipped, Tally};
use crate::render::counted;

/// What the report is of.
pub fn source(contents: &Contents) -> String {
    match contents.logs.as_slice() {
        [(name, _)] => name.clone(),
        logs => format!("{} audit log files", logs.len()),
    }
}

pub fn all(scanned: &Scanned) -> Vec<String> {
    let contents = &scanned.contents;
    coverage(&contents.total, scanned.shown)
        .chain(losses(contents))
        .collect()
}

/// The levels that were found, and what they cannot show.
fn coverage(total: &Tally, shown: Shown) -> impl Iterator<Item = String> {
    let levels = [
        (shown.request_response, "RequestResponse"),
        (shown.request, "Request"),
        (shown.metadata, "Metadata"),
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
    let shallow = (shown.metadata + shown.request > 0).then(|| {
        "Below RequestResponse level the objects' contents are not logged: loops and hot objects \
         are unproven there, and no-ops, cosmetic writes and fights cannot be seen."
            .to_owned()
    });
    let without_old = (shown.without_old > 0).then(|| {
        let writes = counted(shown.without_old, "write");
        format!("Could not compare {writes} with the object's earlier state, which the log lacks.")
    });
    let nameless = (shown.nameless > 0).then(|| {
        let creates = counted(shown.nameless, "create");
        format!(
            "Found no object name for {creates} of OpenShift resources. If openshift-apiserver's \
             log was not among the inputs, add it: only that one has the names."
        )
    });
    let left_out = (total.left_out > 0).then(|| {
        "Left out writes in namespaces that the guard does not watch (by default, kube-system). \
         Name one with -n to see it."
            .to_owned()
    });
    [read, shallow, without_old, nameless, left_out]
        .into_iter()
        .flatten()
}

/// What could not be read, with the first place of each kind.
fn losses(contents: &Contents) -> impl Iterator<Item = String> {
    let lines = |what: &str, of: fn(&Tally) -> Skipped| {
        let mut logs = contents.logs.iter();
        let (name, line) = logs.find_map(|(name, tally)| Some((name, of(tally).first_line?)))?;
        let lines = counted(of(&contents.total).count, "line");
        Some(format!(
            "Skipped {lines} {what}; the first is line {line} of {name}."
        ))
    };
    let mut damaged = contents.logs.iter().filter(|(_, tally)| tally.damaged);
    let damaged = damaged.next().map(|(name, _)| {
        let files = counted(1 + damaged.count() as u64, "file");
        format!("Read {files} only up to where the gzip data is cut off or damaged; the first is {name}.")
    });
    let foreign = contents.foreign.first().map(|(name, tally)| {
        let (files, why) = (
            counted(contents.foreign.len() as u64, "file"),
            tally.why_none(),
        );
        format!("Skipped {files} with no audit events; the first is {name}: {why}.")
    });
    let not_events = lines("with no audit event", |tally| tally.not_events);
    let too_long = lines("longer than 16 MiB", |tally| tally.too_long);
    [not_events, too_long, damaged, foreign]
        .into_iter()
        .flatten()
}
