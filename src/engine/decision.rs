//! What the engine answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::write::ObjectRef;
use crate::report::{Action, Finding, FindingKind, Severity, Verdict};

/// The answer to one write at the validating stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub verdict: Verdict,
    pub outcome: Outcome,
    /// Whether this write is churn, or part of a finding such as a fight.
    pub churns: bool,
    /// For the client: one line without control characters, already rate-limited.
    pub warning: Option<String>,
    /// For the API server's audit log. Empty for a healthy write.
    pub audit_annotations: Vec<(&'static str, String)>,
    pub notices: Vec<Notice>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Allowed,
    /// Allowed, and the mutating stage annotated the object.
    Annotated,
    /// Allowed, and the mutating stage turned it into a no-op.
    Absorbed,
    /// With the message for the client.
    Rejected(String),
}

impl Outcome {
    pub fn action(&self) -> Action {
        match self {
            Self::Allowed => Action::Allowed,
            Self::Annotated => Action::Annotated,
            Self::Absorbed => Action::Absorbed,
            Self::Rejected(_) => Action::Rejected,
        }
    }
}

impl Decision {
    /// An allowed write about which there is nothing to say.
    pub fn plain(verdict: Verdict) -> Self {
        Self {
            verdict,
            outcome: Outcome::Allowed,
            churns: verdict.is_churn(),
            warning: None,
            audit_annotations: Vec::new(),
            notices: Vec::new(),
        }
    }
}

/// A finding to tell people about: at most one a minute for each object uid and finding.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub finding: Arc<Finding>,
    /// True once for each finding, when it is raised: log it then.
    pub raised: bool,
    /// The object that churns.
    pub object: ObjectRef,
    /// One line for an Event or a log.
    pub message: String,
}

/// What came of checking the references to Services.
#[derive(Debug, Default)]
pub struct DanglingUpdate {
    pub notices: Vec<Notice>,
    /// When the oldest reference broke that is still within its grace.
    pub undecided_since: Option<jiff::Timestamp>,
}

/// A JSON Patch (RFC 6902) for the mutating stage to return.
#[derive(Clone, PartialEq, Eq)]
pub struct Patch(pub String);

/// Shows only the size: a patch restores stored values, which may be secret.
impl std::fmt::Debug for Patch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Patch({} bytes)", self.0.len())
    }
}

/// The engine's present state, for metrics.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gauges {
    pub open_breakers: usize,
    /// Findings that have not ended.
    pub findings: BTreeMap<(FindingKind, Severity), usize>,
}
