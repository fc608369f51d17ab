//! The plain data of findings and totals.
//!
//! These types are the stored format of a `ChurnReport` and the output of `-o json`, and their doc
//! comments are the schema's field descriptions. Add fields with defaults; never rename one.

mod evidence;
mod finding;
mod losses;
pub(crate) mod named_enum;
mod seen;
mod suspect;
mod text;
mod totals;

use serde::{Deserialize, Serialize};

pub use evidence::{Cost, RecentWrite, Timeline};
pub use finding::{Cause, FieldValues, Finding, FindingKey, FindingKind, Severity, UnderEnforce};
pub use losses::{Dropped, Losses, UnexaminedWrites};
pub use seen::Seen;
pub use suspect::{Mismatch, Suspect};
pub use text::{is_unprintable, printable};
pub use totals::{Action, Controller, Totals, Verdict};

/// The API group and resource under which reports are stored.
pub const GROUP: &str = "churnguard.dev";
pub const RESOURCE: &str = "churnreports";

/// Everything known about churn at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The controllers that have findings.
    pub controllers: Vec<Controller>,
    /// Their findings.
    pub findings: Vec<Finding>,
}
