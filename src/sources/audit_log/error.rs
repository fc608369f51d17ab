//! Why a scan could not be made. No message quotes a log, since logs hold Secrets.

use std::io;

/// A scan that cannot say whether there was churn.
#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error("cannot read {name}")]
    Read { name: String, source: io::Error },
    #[error("{name} holds no audit events: {why}")]
    NoEvents { name: String, why: &'static str },
    #[error("cannot sort the log in a temporary file (TMPDIR names the folder to use)")]
    Sort(#[source] io::Error),
    #[error("the inputs name more than {0} clusters; scan fewer at a time")]
    TooManyClusters(usize),
    #[error("no event lies between --since and --until: the log runs from {first} to {last}")]
    OutsideLog { first: jiff::Timestamp, last: jiff::Timestamp },
}
