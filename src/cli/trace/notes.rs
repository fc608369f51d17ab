//! What a trace says about itself: how much it saw, and what it may have missed.

use crate::render::counted;
use crate::sources::trace::Traffic;

/// The reasons for which the run cannot be called quiet.
pub fn gaps(traffic: &Traffic, has_overflowed: bool) -> Vec<String> {
    let nothing_served = (traffic.served == 0).then(|| match &traffic.last_error {
        Some(why) => format!("No request was served: {why}."),
        None => {
            "No request came through the proxy. The program must find its cluster through KUBECONFIG.".into()
        }
    });
    // A command that has lost its cluster cannot show its churn, however long it goes on.
    let cut_off = (traffic.served > 0 && traffic.is_cut_off)
        .then(|| "The command's last request did not get through to the cluster.".into());
    let unexamined = [
        (traffic.unreadable_writes, "went unexamined, since a body could not be read"),
        (traffic.dropped_writes, "went unexamined, since they came faster than they could be judged"),
    ];
    let overflow = has_overflowed.then(|| "Some written objects were forgotten for lack of memory.".into());
    nothing_served.into_iter().chain(cut_off).chain(sentences("write", unexamined)).chain(overflow).collect()
}

/// What is worth knowing, and decides nothing.
pub fn remarks(traffic: &Traffic) -> Vec<String> {
    let undelivered = format!("failed: {}", traffic.last_error.as_deref().unwrap_or_default());
    let requests = [
        (traffic.refused, "lacked the proxy's token, and got 401"),
        (if traffic.served == 0 { 0 } else { traffic.undelivered }, &undelivered),
    ];
    let writes = [
        (traffic.writes.saturating_sub(traffic.answered_writes), "ended without an answer"),
        (traffic.uncompared_writes, "could not be compared, since the object's earlier state was not seen"),
    ];
    // A quiet report must show when the writes that it was meant for went around the proxy.
    let seen = format!("{} passed the proxy. No others are seen.", counted(traffic.writes, "write"));
    std::iter::once(seen).chain(sentences("request", requests)).chain(sentences("write", writes)).collect()
}

pub fn source(traffic: &Traffic) -> String {
    format!("a trace of {}", counted(traffic.writes, "write"))
}

fn sentences<'a>(noun: &'static str, counts: [(u64, &'a str); 2]) -> impl Iterator<Item = String> + use<'a> {
    let some = counts.into_iter().filter(|&(count, _)| count > 0);
    some.map(move |(count, what)| format!("{} {what}.", counted(count, noun)))
}
