//! Where a report comes from, and what it is set against.

use jiff::Timestamp;

use crate::report::{Finding, FindingKind, named_enum::named_enum};

named_enum! {
    /// The way in which writes were seen.
    #[derive(Default)]
    Source {
        #[default]
        Guard = "guard",
        AuditLog = "audit_log",
        Watch = "watch",
        Trace = "trace",
    }
}

impl Source {
    /// Whether it names a writer by its user, and not by its program.
    pub fn knows_users(self) -> bool {
        matches!(self, Self::Guard | Self::AuditLog)
    }

    pub fn can_find(self, kind: FindingKind) -> bool {
        match kind {
            FindingKind::Failing => matches!(self, Self::AuditLog | Self::Trace),
            // A no-op makes no event, and what is left dangling is seldom written.
            FindingKind::NoOp | FindingKind::Dangling => self != Self::Watch,
            _ => true,
        }
    }
}

/// All that is shown beside the findings.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub source: Source,
    /// What was watched or read, such as "3 audit log files".
    pub input: String,
    /// The moment that the report describes.
    pub now: Timestamp,
    /// Findings that were last seen before this are left out.
    pub since: Option<Timestamp>,
    /// Sentences that the reader should see beside the findings.
    pub notes: Vec<String>,
    /// With a baseline, the report itself holds only what is new.
    pub baseline: Option<BaselineComparison>,
}

/// What became of the problems of a baseline.
#[derive(Clone, Debug, Default)]
pub struct BaselineComparison {
    /// The findings of this run that the baseline has too.
    pub known: Vec<Finding>,
    /// The findings of the baseline that this run would have found, and did not.
    pub gone: Vec<Finding>,
}
