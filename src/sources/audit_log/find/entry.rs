//! What the search for events gives.

use std::ops::Range;

use super::labels::WrapperLabels;

/// The ways to spell an event's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventSchema {
    /// As the API server writes it.
    Native,
    /// An entry of Google Cloud Logging.
    Gke,
    /// A row of Azure's tables `AKSAudit` and `AKSAuditAdmin`.
    AksTable,
}

impl EventSchema {
    pub const ALL: [Self; 3] = [Self::Native, Self::Gke, Self::AksTable];

    /// The key that only an event has.
    pub fn marker(self) -> &'static [u8] {
        match self {
            Self::Native => b"auditID",
            Self::Gke => b"protoPayload",
            Self::AksTable => b"AuditId",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryForm {
    OneLine(EventSchema),
    Indented(EventSchema),
    /// A JSON string, with its quotes, that holds events.
    Quoted,
    /// The start of an event whose end is missing. `is_last` if nothing follows it.
    CutShort {
        is_last: bool,
    },
    TooLong,
}

/// Text that seems to be an event. It has not been parsed.
#[derive(Debug)]
pub struct LogEntry {
    pub range: Range<usize>,
    pub form: EntryForm,
    /// The line on which it starts, from 1.
    pub line: u64,
    pub labels: WrapperLabels,
}

/// Places in an input that were passed over for one reason.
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

/// The text that gave no event.
#[derive(Clone, Copy, Debug, Default)]
pub struct SkippedText {
    /// Text that hides nothing, such as a banner or another program's line.
    pub not_events: SkippedLines,
    /// What is left of an event, or a zeroed block.
    pub damaged: SkippedLines,
    pub too_long: SkippedLines,
}

impl SkippedText {
    pub fn add(&mut self, other: Self) {
        self.not_events.add(other.not_events);
        self.damaged.add(other.damaged);
        self.too_long.add(other.too_long);
    }

    pub fn may_hide_events(&self) -> bool {
        self.damaged.count + self.too_long.count > 0
    }
}
