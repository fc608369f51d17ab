//! An observed write, with what only an audit log knows of it.

use serde::{Deserialize, Serialize};

use crate::replay::{ObjectText, ObservedWrite};

/// The order of writes: by time, and where times are equal, as the inputs have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogPosition {
    pub microsecond: i64,
    pub input: usize,
    pub line: u64,
}

/// How much the audit policy had the server log of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AuditLevel {
    None,
    Metadata,
    Request,
    RequestResponse,
}

/// On its way into the sort, its object is still borrowed from the log.
#[derive(Serialize, Deserialize)]
pub struct LoggedWrite<T = ObjectText> {
    /// The same in every copy of one request.
    pub request: u64,
    pub level: AuditLevel,
    pub write: ObservedWrite<T>,
}
