//! Tells the repeated changes that nothing asked for from those that healthy software makes all day.

use std::time::Duration;

use crate::compare::{Change, Json, starts_rollout};
use crate::engine::context::WriteContext;

/// A write that changes a field with one of these names is a release.
const RELEASE_FIELDS: &[&str] = &["image", "tag", "version", "app.kubernetes.io/version", "helm.sh/chart"];
/// Nobody releases more often than this for long.
const FASTEST_RELEASE: Duration = Duration::from_mins(1);
/// While none of these changes beside a message, the state that the message describes stands.
const STATE_FIELDS: &[&str] = &["status", "reason", "phase", "state"];

/// Whether a change counts at the steady rate. Releases, renewals, counters and gauges do not, and nor does a
/// field that comes and goes. `pause` is the time since this writer last changed the field.
pub fn is_fresh_value(
    context: &WriteContext<'_>,
    change: &Change<'_>,
    all: &[&Change<'_>],
    pause: Option<Duration>,
) -> bool {
    let (Some(old), Some(new)) = (&change.old, &change.new) else {
        return false;
    };
    let is_release = |change: &&Change<'_>| RELEASE_FIELDS.contains(&change.path.last_key());
    let is_renewal = |change: &&Change<'_>| {
        ["expir", "Expir", "EXPIR"].iter().any(|word| change.path.last_key().contains(word))
    };
    if all.iter().any(is_renewal)
        || all.iter().any(is_release) && pause.is_none_or(|pause| pause >= FASTEST_RELEASE)
    {
        return false;
    }
    let is_number = |value: &Json<'_>| value.raw_str().unwrap_or(value.text()).parse::<i64>().is_ok();
    let is_counter = is_number(old) && is_number(new) || is_progress_report(new);
    !is_counter || starts_rollout(&context.resource, &change.path.to_string())
}

/// Whether a message in `status` changes while its condition stands, as one does that quotes a request id.
pub fn is_only_a_new_message(change: &Change<'_>, all: &[&Change<'_>]) -> bool {
    let key = change.path.last_key();
    let moves_the_state = |other: &&Change<'_>| {
        STATE_FIELDS.contains(&other.path.last_key()) && other.path.is_beside(&change.path)
    };
    let without_digits =
        |value: &Json<'_>| value.text().replace(|c: char| c.is_ascii_digit() || c == '.', "");
    let only_counts = |new: &Json<'_>| {
        is_progress_report(new) && change.old.as_ref().map(without_digits) == Some(without_digits(new))
    };
    ["message", "Message", "error", "Error"].iter().any(|word| key.trim_end_matches('s').ends_with(word))
        && change.new.as_ref().is_some_and(|new| (new.is_string() || new.is_list()) && !only_counts(new))
        && !all.iter().any(moves_the_state)
}

/// Whether a short text has a word such as `45%` or `3/10`, or the words `3 of 10`.
fn is_progress_report(value: &Json<'_>) -> bool {
    let text = value.raw_str().filter(|text| text.len() <= 300).unwrap_or_default();
    let is_number =
        |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.parse::<f64>().is_ok();
    let words = text.split([' ', '(', ')', ',']).map(|word| word.trim_end_matches(['.', ':']));
    let is_share = |word: &str| {
        word.strip_suffix('%').is_some_and(is_number)
            || word.split_once('/').is_some_and(|(part, all)| is_number(part) && is_number(all))
    };
    let is_part_of = |(part, word): (&str, &str)| is_number(part) && matches!(word, "of" | "out");
    words.clone().any(is_share) || words.clone().zip(words.skip(1)).any(is_part_of)
}

/// Whether the value differs only in a number that has grown, as `row-9` does from `row-10`.
pub fn counts_up<'a>(change: &Change<'a>) -> bool {
    let split = |value: &Option<Json<'a>>| {
        let text = value.as_ref()?.text().trim_end_matches('"');
        let prefix = text.trim_end_matches(|c: char| c.is_ascii_digit());
        Some((prefix, text[prefix.len()..].parse::<u32>().ok()?))
    };
    matches!((split(&change.old), split(&change.new)), (Some(old), Some(new)) if old.0 == new.0 && old.1 < new.1)
        && !change.path.is_replicas()
        && change.path.keys().nth(1) != Some("template")
}
