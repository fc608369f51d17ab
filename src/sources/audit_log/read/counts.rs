//! Counts what an input held, and names the format of one that held no events.

use std::collections::BTreeSet;

use jiff::Timestamp;
use memchr::memmem;

const EXPECTED: &str = "expected audit.k8s.io/v1 events in JSON, one to a line";
const UNPACK: &str = "it is an archive; unpack it and scan the folder";
const DECOMPRESS: &str = "it is compressed, and not with gzip; decompress it first";
/// How many of the namespaces that were left out are named.
const MAX_LEFT_OUT: usize = 8;

/// Text that gives away an audit event, or a piece of one, in any format.
const TRACES: &[&[u8]] =
    &[b"auditID", b" AUDIT: id=", b"stageTimestamp", br#"{"kind":"Event","apiVersion":"audit"#];

/// Formats that cannot be read as lines: the offset of the magic bytes, those bytes, and what to do.
const CONTAINERS: &[(usize, &[u8], &str)] = &[
    (257, b"ustar\0", UNPACK),
    (257, b"ustar  \0", UNPACK),
    (0, b"PK\x03\x04", UNPACK),
    (0, b"\x28\xb5\x2f\xfd", DECOMPRESS),
    (0, b"\xfd7zXZ", DECOMPRESS),
    (4, b"1AY&SY", DECOMPRESS),
    (0, b"\x04\x22\x4d\x18", DECOMPRESS),
    (0, b"7z\xbc\xaf\x27\x1c", UNPACK),
    (0, b"Rar!\x1a\x07", UNPACK),
    (0, b"\x1f\x8b", "it is compressed twice; decompress it first"),
];

/// Text that gives away another way of writing events, and what to do.
const RELATIVES: &[(&[u8], &str)] = &[
    (b" AUDIT: id=", "it is in the legacy format; run the API server with --audit-log-format=json"),
    (br#""EventList""#, "it holds lists of events; put one on each line with jq -c '.items[]'"),
    (br#"\"auditID\""#, "its events are quoted inside other JSON; take them out with jq -r"),
    (
        br#""auditID""#,
        "its events are cut off, spread over lines or inside other JSON; put one on each line with jq -c",
    ),
];

/// Lines that were passed over for one reason.
#[derive(Clone, Copy, Debug, Default)]
pub struct SkippedLines {
    pub count: u64,
    pub first_line: Option<u64>,
    last_line: Option<u64>,
}

impl SkippedLines {
    pub fn note(&mut self, line: u64) {
        self.count += u64::from(self.last_line.replace(line) != Some(line));
        self.first_line.get_or_insert(line);
    }

    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.first_line = self.first_line.into_iter().chain(other.first_line).min();
    }
}

#[derive(Clone, Debug, Default)]
pub struct InputCounts {
    pub events: u64,
    /// Events that end a write of any kind.
    pub writes: u64,
    /// Some of the namespaces that are not watched, and had writes to watched resources.
    pub left_out: BTreeSet<String>,
    /// When the first and the last event were logged.
    pub span: Option<(Timestamp, Timestamp)>,
    pub not_events: SkippedLines,
    /// One of `not_events` seems to be what is left of an event.
    pub broken: bool,
    pub too_long: SkippedLines,
    pub damaged: bool,
    format: Option<&'static str>,
}

impl InputCounts {
    pub fn event(&mut self, logged: Timestamp) {
        self.events += 1;
        self.widen(logged);
    }

    pub fn leave_out(&mut self, namespace: &str) {
        if !self.left_out.contains(namespace) {
            self.left_out.insert(namespace.to_owned());
        }
        if self.left_out.len() > MAX_LEFT_OUT {
            self.left_out.pop_last();
        }
    }

    /// Counts a line that is no event. A banner hides nothing, but a torn event or a zeroed block may.
    pub fn skip(&mut self, line: u64, text: &[u8], is_last: bool) {
        self.not_events.note(line);
        self.broken |= !is_last && (has_trace(text) || text.contains(&0));
    }

    fn widen(&mut self, to: Timestamp) {
        let (first, last) = self.span.unwrap_or((to, to));
        self.span = Some((first.min(to), last.max(to)));
    }

    pub fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.writes += other.writes;
        for namespace in &other.left_out {
            self.leave_out(namespace);
        }
        self.broken |= other.broken;
        self.not_events.add(other.not_events);
        self.too_long.add(other.too_long);
        if let Some((first, last)) = other.span {
            self.widen(first);
            self.widen(last);
        }
    }

    /// Looks at how an input begins, and says whether it can be read as lines.
    pub fn recognise(&mut self, start: &[u8]) -> bool {
        let container = CONTAINERS
            .iter()
            .find(|(at, magic, _)| start.get(*at..).is_some_and(|rest| rest.starts_with(magic)))
            .map(|(.., advice)| *advice);
        let relative = || {
            RELATIVES
                .iter()
                .find(|(clue, _)| memmem::find(start, clue).is_some())
                // A bundle also holds lists of core Events.
                .filter(|_| has_trace(start))
                .map(|(_, advice)| *advice)
        };
        if !start.trim_ascii().is_empty() {
            self.format = container.or_else(relative).or(Some(EXPECTED));
        }
        container.is_none()
    }

    /// Whether it is an archive, events in another format, or too damaged to say.
    pub fn may_hide_events(&self) -> bool {
        self.format.map_or(self.damaged, |advice| advice != EXPECTED)
    }

    pub fn is_empty(&self) -> bool {
        self.format.is_none() && !self.damaged && self.too_long.count == 0
    }

    /// Why there were no events, if there were none.
    pub fn why_none(&self) -> &'static str {
        match self.format {
            None if self.damaged => "its gzip data is damaged",
            None if self.too_long.count > 0 => "its lines are longer than 16 MiB",
            None => "it is empty",
            Some(advice) => advice,
        }
    }
}

fn has_trace(text: &[u8]) -> bool {
    TRACES.iter().any(|trace| memmem::find(text, trace).is_some())
}
