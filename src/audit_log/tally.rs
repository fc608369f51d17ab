//! Counts what an input held, and names the format of one that held no events.

use jiff::Timestamp;
use memchr::memmem;

const EXPECTED: &str = "expected audit.k8s.io/v1 events in JSON, one to a line";
const UNPACK: &str = "it is an archive; unpack it and scan the folder";
const DECOMPRESS: &str = "it is compressed, and not with gzip; decompress it first";

/// Formats that cannot be read as lines: the offset of the magic bytes, those bytes, and what to do.
const CONTAINERS: &[(usize, &[u8], &str)] = &[
    (257, b"ustar\0", UNPACK),
    (257, b"ustar  \0", UNPACK),
    (0, b"PK\x03\x04", UNPACK),
    (0, b"\x28\xb5\x2f\xfd", DECOMPRESS),
    (0, b"\xfd7zXZ", DECOMPRESS),
    (0, b"BZh9", DECOMPRESS),
];

/// Text that gives away another way of writing events, and what to do.
const RELATIVES: &[(&[u8], &str)] = &[
    (
        b" AUDIT: id=",
        "it is in the legacy format; run the API server with --audit-log-format=json",
    ),
    (
        br#""EventList""#,
        "it holds lists of events; put one on each line with jq -c '.items[]'",
    ),
    (
        br#"\"auditID\""#,
        "its events are quoted inside other JSON; take them out with jq -r",
    ),
    (
        br#""auditID""#,
        "its events are cut off, spread over lines or inside other JSON; put one on each line with jq -c",
    ),
];

/// Lines that were passed over for one reason.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skipped {
    pub count: u64,
    pub first_line: Option<u64>,
    last_line: Option<u64>,
}

impl Skipped {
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
pub struct Tally {
    pub events: u64,
    /// Events that end a write of any kind.
    pub writes: u64,
    /// Writes to watched resources in namespaces that are not watched.
    pub left_out: u64,
    /// When the first and the last event were logged.
    pub span: Option<(Timestamp, Timestamp)>,
    pub not_events: Skipped,
    pub too_long: Skipped,
    pub damaged: bool,
    format: Option<&'static str>,
}

impl Tally {
    pub fn event(&mut self, logged: Timestamp) {
        self.events += 1;
        self.widen(logged);
    }

    fn widen(&mut self, to: Timestamp) {
        let (first, last) = self.span.unwrap_or((to, to));
        self.span = Some((first.min(to), last.max(to)));
    }

    pub fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.writes += other.writes;
        self.left_out += other.left_out;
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
                .map(|(_, advice)| *advice)
        };
        if !start.trim_ascii().is_empty() {
            self.format = container.or_else(relative).or(Some(EXPECTED));
        }
        container.is_none()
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
