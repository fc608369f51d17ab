//! The plain data of findings and totals.
//!
//! These types are the stored format of a `ChurnReport` and the output of `-o json`, and their doc
//! comments are the schema's field descriptions. Add fields with defaults; never rename one.

mod evidence;
mod finding;
mod losses;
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

/// Defines an enum whose variants have one spelling in JSON, metrics, flags and text.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of: {}", [$($text),+].join(", "))),
                }
            }
        }
    };
}
pub(crate) use named_enum;
