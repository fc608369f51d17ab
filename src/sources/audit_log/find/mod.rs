//! Finds the events in any text, by one rule: an event is a JSON object that has a marker key such
//! as `auditID`, or a JSON string that holds such an object.
//!
//! The search follows only brackets and strings. It does not ask that the text around an event be
//! valid JSON, so prefixes, joined files and damage cost nothing but the damaged event. It reads as
//! far as it has text and carries on from there, so a document may be of any size.

mod ends;
pub mod entry;
pub mod labels;

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use memchr::{memchr, memchr_iter};

use ends::End;
use entry::{EntryForm, EventSchema, LogEntry, SkippedText};
use labels::{LabelReader, WrapperLabels};

/// An event holds at most two objects of 3 MiB, but for the list that a `deletecollection` returns.
pub const MAX_EVENT_BYTES: usize = 16 << 20;
/// A wrapper may name its cluster after its events, so they wait for its end if it is no larger than this.
const MAX_WRAPPER_BYTES: usize = 2 << 20;
/// Nothing that holds an event nests as deeply.
const MAX_OPEN: usize = 256;
/// No event is shorter.
const MIN_EVENT_BYTES: usize = 64;

static MARKERS: LazyLock<[Finder<'_>; 3]> =
    LazyLock::new(|| EventSchema::ALL.map(|schema| Finder::new(schema.marker())));
/// Text that gives away an event, or a piece of one, in any format.
static TRACES: LazyLock<[Finder<'_>; 6]> = LazyLock::new(|| {
    let opening = r#"{"kind":"Event","apiVersion":"audit"#;
    ["auditID\"", " AUDIT: id=", "stageTimestamp", "StageReceivedTime", "protoPayload", opening]
        .map(Finder::new)
});

pub fn has_trace_of_event(text: &[u8]) -> bool {
    TRACES.iter().any(|trace| trace.find(text).is_some())
}

/// An object or array that is still open, or the paragraph around them.
#[derive(Default)]
struct Enclosure {
    /// `None` once that text has been released.
    start: Option<usize>,
    line: u64,
    /// How many entries had been found before it.
    entries_before: usize,
    labels: WrapperLabels,
    /// It holds a part of an event that was not found.
    damaged: bool,
}

#[derive(Default)]
pub struct EventFinder {
    /// Everything before this has been searched.
    at: usize,
    line_breaks: u64,
    open: Vec<Enclosure>,
    /// A line that is not indented, with the indented ones below it. Skipped text is counted in these.
    paragraph: Enclosure,
    paragraph_has_text: bool,
    /// The last byte before `at` that is not white space, and whether a line starts at `at`.
    last_byte: u8,
    at_line_start: bool,
    /// How far the search for the end of a damaged event went. No text is searched a third time.
    damaged_until: usize,
    label_reader: LabelReader,
    entries: Vec<LogEntry>,
    released: usize,
    pub skipped: SkippedText,
}

impl EventFinder {
    pub fn new() -> Self {
        let paragraph = Enclosure { start: Some(0), line: 1, ..Enclosure::default() };
        Self { paragraph, ..Self::default() }
    }

    /// The entries in a text that is all there.
    pub fn all_in(text: &[u8]) -> Vec<LogEntry> {
        let mut finder = Self::new();
        finder.search(text, true);
        finder.entries
    }

    /// How much of the text has been searched. The rest is one unfinished event or string.
    pub fn searched(&self) -> usize {
        self.at
    }

    /// Carries on through `text`, which is the last call's text with more after it.
    pub fn search(&mut self, text: &[u8], ended: bool) {
        while let Some(&byte) = text.get(self.at) {
            if matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
                self.at_line_start = byte == b'\n';
                self.line_breaks += u64::from(byte == b'\n');
                self.at += 1;
                continue;
            }
            if std::mem::take(&mut self.at_line_start) && !matches!(byte, b'}' | b']' | b',') {
                self.start_paragraph(text);
            }
            let Some(next) = self.token(byte, text, ended) else {
                return;
            };
            (self.at, self.last_byte) = (next, text[next - 1]);
        }
        if ended {
            // A document that breaks off after several events has lost more than its last line.
            if self.open.first().is_some_and(|outermost| self.entries_in(outermost) > 1) {
                self.skipped.damaged.note(self.line());
            }
            self.end_paragraph(text, true);
        }
    }

    /// How much of the text is no longer needed here.
    pub fn finished_bytes(&self) -> usize {
        let needed_from = |enclosure: &Enclosure| {
            let most = if self.entries_in(enclosure) > 1 { MAX_WRAPPER_BYTES } else { MAX_EVENT_BYTES };
            enclosure.start.filter(|start| self.at - start <= most)
        };
        let starts = self.open.iter().chain([&self.paragraph]).filter_map(needed_from);
        let start = starts.min().unwrap_or(self.at);
        // An entry that was cut short overlaps the text that is searched after it.
        self.entries.iter().rev().fold(
            start,
            |start, LogEntry { range, .. }| {
                if range.end > start { start.min(range.start) } else { start }
            },
        )
    }

    /// Gives up the first `bytes` of the text, and gives the entries in them.
    pub fn release(&mut self, bytes: usize) -> impl Iterator<Item = LogEntry> {
        let count = self.entries.partition_point(|entry| entry.range.start < bytes);
        for enclosure in self.open.iter_mut().rev().chain([&mut self.paragraph]) {
            if !enclosure.labels.is_empty() {
                let first = enclosure.entries_before.saturating_sub(self.released);
                self.entries[..count].iter_mut().skip(first).for_each(|it| it.labels.fill(&enclosure.labels));
            }
            enclosure.start = enclosure.start.and_then(|start| start.checked_sub(bytes));
        }
        for entry in &mut self.entries[count..] {
            entry.range = entry.range.start - bytes..entry.range.end - bytes;
        }
        self.at -= bytes;
        self.damaged_until = self.damaged_until.saturating_sub(bytes);
        self.released += count;
        self.entries.drain(..count)
    }

    /// Reads what starts with `byte`, and gives the position after it. `None` if that takes more text.
    fn token(&mut self, byte: u8, text: &[u8], ended: bool) -> Option<usize> {
        const LOOKAHEAD: usize = 32;
        let rest = &text[self.at..];
        if rest.len() < LOOKAHEAD && !ended {
            return None;
        }
        match byte {
            b'"' => return self.string(text, ended),
            b'{' | b'[' => {
                if self.open.len() == MAX_OPEN {
                    self.open.clear();
                }
                self.open.push(self.enclosure());
            }
            b'}' | b']' => self.close(),
            b',' | b':' => {}
            // The inside of a string whose quotes are damaged.
            b'\\' if matches!(rest.get(1), Some(b'"' | b'\\')) => {
                self.paragraph.damaged |= rest[2..].starts_with(EventSchema::Native.marker());
                return Some(self.at + 2);
            }
            b'0'..=b'9' if self.label_reader.expects_value() => {
                let digits = rest.iter().take(LOOKAHEAD).take_while(|byte| byte.is_ascii_digit()).count();
                self.value(&rest[..digits]);
                return Some(self.at + digits);
            }
            _ => {
                self.paragraph_has_text = true;
                self.label_reader.skip_value();
                let stops =
                    |byte: &u8| matches!(byte, b'"' | b'{' | b'[' | b'}' | b']' | b'\\' | b',' | ..=b' ');
                return Some(self.at + 1 + rest[1..].iter().position(stops).unwrap_or(rest.len() - 1));
            }
        }
        Some(self.at + 1)
    }

    fn string(&mut self, text: &[u8], ended: bool) -> Option<usize> {
        self.paragraph_has_text = true;
        let start = self.at + 1;
        let window = &text[start..text.len().min(start + MAX_EVENT_BYTES)];
        let may_grow = !ended && window.len() < MAX_EVENT_BYTES;
        let end = match ends::of_string(window) {
            End::At(length) => start + length,
            End::Missing if may_grow => return None,
            End::Missing | End::Broken(_) => return Some(start),
        };
        let next = text[end..].iter().find(|byte| **byte != b' ');
        match (text.get(end), next) {
            (_, None) if may_grow => return None,
            (None | Some(b':' | b',' | b'}' | b']' | ..=b' '), _) => {}
            // It was a stray quote. Another event may begin in what seemed to be the string.
            _ => return Some(start),
        }
        let content = &text[start..end - 1];
        if next == Some(&b':') {
            if let Some(schema) = EventSchema::ALL.into_iter().find(|schema| schema.marker() == content) {
                return self.event(schema, end, text, ended);
            }
            self.label_reader.key(content);
            if content == b"stageTimestamp" {
                self.open.last_mut().unwrap_or(&mut self.paragraph).damaged = true;
            }
        } else if holds_event(content) {
            let labels = WrapperLabels::default();
            self.entries.push(LogEntry {
                range: self.at..end,
                form: EntryForm::Quoted,
                line: self.line(),
                labels,
            });
        } else {
            self.value(content);
        }
        Some(end)
    }

    /// Finds the end of the innermost open object, which has the marker that ends at `from`.
    fn event(&mut self, schema: EventSchema, from: usize, text: &[u8], ended: bool) -> Option<usize> {
        let is_object = |it: &&Enclosure| it.start.is_some_and(|start| text[start] == b'{');
        let Some(&Enclosure { start: Some(start), line, entries_before, .. }) =
            self.open.last().filter(is_object)
        else {
            self.paragraph.damaged = true;
            return Some(from);
        };
        let one_line = line == self.line();
        let next_marker = |until: usize| Some(from + memmem::find(text.get(from..until)?, schema.marker())?);
        let limit = next_marker(self.damaged_until).unwrap_or(from + MAX_EVENT_BYTES);
        let (end, form) = match ends::of_object(&text[from..limit.min(text.len())], one_line) {
            End::At(length) if one_line => (from + length, EntryForm::OneLine(schema)),
            End::At(length) => (from + length, EntryForm::Indented(schema)),
            failure => {
                let stop =
                    if let End::Broken(length) = failure { from + length } else { limit.min(text.len()) };
                let is_last = text[stop..].trim_ascii_start().is_empty();
                if is_last && !ended && text.len() - from <= MAX_EVENT_BYTES {
                    return None;
                }
                self.damaged_until = self.damaged_until.max(stop);
                let next = next_marker(stop);
                let form = match next {
                    None if stop - from == MAX_EVENT_BYTES => EntryForm::TooLong,
                    _ => EntryForm::CutShort { is_last: is_last && ended && next.is_none() },
                };
                (next.unwrap_or(stop), form)
            }
        };
        self.open.pop();
        self.label_reader.skip_value();
        // What seemed to be events before the marker lie in one of this event's bodies.
        let mut labels = WrapperLabels::default();
        if let EntryForm::CutShort { .. } = form {
            labels.time = self.time_of_line(text);
        } else {
            self.entries.truncate(entries_before.saturating_sub(self.released));
        }
        if self.entries.last().is_none_or(|last| last.range.start < start) {
            self.entries.push(LogEntry { range: start..end, form, line, labels });
        } else {
            self.paragraph.damaged = true;
        }
        // The object that has the next marker begins somewhere in this one.
        if matches!(form, EntryForm::CutShort { .. }) && text[end..].starts_with(schema.marker()) {
            return Some(from);
        }
        if !one_line {
            self.line_breaks += memchr_iter(b'\n', &text[from..end]).count() as u64;
        }
        Some(end)
    }

    /// `aws logs tail` and CloudWatch's exports to S3 begin each line with a time.
    fn time_of_line(&self, text: &[u8]) -> Option<jiff::Timestamp> {
        let line = &text[self.paragraph.start?..];
        let length = line.iter().take(MIN_EVENT_BYTES).position(u8::is_ascii_whitespace)?;
        labels::time(str::from_utf8(&line[..length]).ok()?)
    }

    fn value(&mut self, value: &[u8]) {
        if let Some(enclosure) = self.open.last_mut() {
            self.label_reader.value(value, &mut enclosure.labels);
        }
    }

    /// A label belongs to the events in the smallest object or array that holds both it and any events.
    fn close(&mut self) {
        self.label_reader.skip_value();
        let Some(mut closed) = self.open.pop() else {
            return;
        };
        self.paragraph.damaged |= closed.damaged;
        if closed.labels.is_empty() {
        } else if self.entries_in(&closed) > 0 {
            let first = closed.entries_before.saturating_sub(self.released);
            self.entries.iter_mut().skip(first).for_each(|entry| entry.labels.fill(&closed.labels));
        } else if let Some(outer) = self.open.last_mut() {
            closed.labels.fill(&outer.labels);
            outer.labels = closed.labels;
        }
    }

    fn start_paragraph(&mut self, text: &[u8]) {
        // Valid JSON could not go on like this, so whatever is open will never be closed.
        if !matches!(self.last_byte, b',' | b'[' | b'{') {
            self.open.clear();
        }
        self.end_paragraph(text, false);
        self.paragraph = self.enclosure();
    }

    /// The last paragraph may be cut off, since a log is often copied while it is being written.
    fn end_paragraph(&mut self, text: &[u8], is_last: bool) {
        let (entries, line) = (self.entries_in(&self.paragraph), self.paragraph.line);
        let own = self.paragraph.start.map_or(&[][..], |start| &text[start..self.at]);
        // A line that opens a document, such as `{"events": [`, is not skipped text.
        let opens = !self.open.is_empty() && (is_last || matches!(self.last_byte, b',' | b'[' | b'{'));
        let skipped = std::mem::take(&mut self.paragraph_has_text) && entries == 0;
        let damaged =
            self.paragraph.damaged || skipped && (has_trace_of_event(own) || memchr(0, own).is_some());
        if damaged && !(is_last && entries <= 1 && (entries == 0 || opens)) {
            self.skipped.damaged.note(line);
        } else if skipped && !opens {
            self.skipped.not_events.note(line);
        }
    }

    fn enclosure(&self) -> Enclosure {
        let entries_before = self.released + self.entries.len();
        Enclosure { start: Some(self.at), line: self.line(), entries_before, ..Enclosure::default() }
    }

    fn entries_in(&self, enclosure: &Enclosure) -> usize {
        (self.released + self.entries.len()).saturating_sub(enclosure.entries_before)
    }

    fn line(&self) -> u64 {
        self.line_breaks + 1
    }
}

/// Whether a string holds a marker that is followed by an escaped quote.
fn holds_event(string: &[u8]) -> bool {
    let is_in = |marker: &Finder<'_>| {
        marker.find_iter(string).any(|at| string.get(at + marker.needle().len()) == Some(&b'\\'))
    };
    string.len() >= MIN_EVENT_BYTES && memchr(b'\\', string).is_some() && MARKERS.iter().any(is_in)
}
