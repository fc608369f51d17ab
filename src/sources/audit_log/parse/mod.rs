//! From an entry's text to an audit event, and from that to what the replay needs (`writes`).

mod aks_table;
mod cut_short;
pub mod event;
mod gke;
mod indented;
mod sent;
mod skim;
pub mod writes;

use super::find::EventFinder;
use super::find::entry::{EntryForm, EventSchema, LogEntry};
use crate::compare::Json;
use event::{AuditEvent, Parsed};

/// How many times over an event may be quoted, by one log shipper after another.
const MAX_QUOTING: usize = 4;

/// Parses an entry of `text`, and calls `found` with each event and the cluster that its wrapper names.
pub fn entry<E>(
    entry: &LogEntry,
    text: &[u8],
    found: &mut impl FnMut(Parsed<'_, '_>, Option<&str>) -> Result<(), E>,
) -> Result<(), E> {
    within_quotes(entry, text, 0, found)
}

fn within_quotes<E>(
    entry: &LogEntry,
    text: &[u8],
    quoting: usize,
    found: &mut impl FnMut(Parsed<'_, '_>, Option<&str>) -> Result<(), E>,
) -> Result<(), E> {
    let (text, cluster) = (&text[entry.range.clone()], entry.labels.cluster.as_deref());
    let mut here = |parsed: Parsed<'_, '_>| found(parsed, cluster);
    match entry.form {
        EntryForm::OneLine(schema) => object(schema, text, here),
        EntryForm::Indented(schema) => object(schema, &indented::compact(text), here),
        EntryForm::CutShort { is_last } => match cut_short::complete(text, entry.labels.time) {
            Some(completed) => native(&completed, true, here),
            // The server was still writing it when the log was copied.
            None if is_last && quoting == 0 => Ok(()),
            None => here(Parsed::Damaged),
        },
        EntryForm::TooLong => here(Parsed::TooLong),
        EntryForm::Quoted => {
            let unquoted: String = sonic_rs::from_slice(text).unwrap_or_default();
            let entries = EventFinder::all_in(unquoted.as_bytes());
            if entries.is_empty() || quoting == MAX_QUOTING {
                return here(Parsed::Damaged);
            }
            entries.into_iter().try_for_each(|mut inner| {
                inner.labels.fill(&entry.labels);
                within_quotes(&inner, unquoted.as_bytes(), quoting + 1, found)
            })
        }
    }
}

fn object<R>(schema: EventSchema, text: &[u8], found: impl FnOnce(Parsed<'_, '_>) -> R) -> R {
    match schema {
        EventSchema::Native => native(text, false, found),
        EventSchema::Gke if let Some(entry) = json(text) => gke::parse(&entry, found),
        EventSchema::AksTable if let Some(row) = json(text) => aks_table::parse(&row, found),
        _ => found(Parsed::Damaged),
    }
}

fn native<R>(text: &[u8], cut_short: bool, found: impl FnOnce(Parsed<'_, '_>) -> R) -> R {
    if let Some(skimmed) = skim::skim(text) {
        return found(skimmed);
    }
    let mut event = AuditEvent { cut_short, ..AuditEvent::default() };
    let is_sound =
        json(text).is_some_and(|json| json.members().all(|(key, value)| event.set(&key, value).is_some()));
    found(if is_sound { event.classify() } else { Parsed::Damaged })
}

fn json(text: &[u8]) -> Option<Json<'_>> {
    Json::parse(str::from_utf8(text).ok()?)
}
