//! The fields that may be why a controller sends a no-op.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::named_enum::named_enum;

named_enum! {
    /// How what was sent differs from what is stored.
    Mismatch {
        LeftOut = "left_out",
        Respelled = "respelled",
        Replaced = "replaced",
        Reordered = "reordered",
        Dropped = "dropped",
    }
}

/// A field at which a no-op's request differs from the stored object. A controller that compares the two
/// would take this for drift.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspect {
    /// The path of the field. `[*]` stands for several items of a list.
    pub field: String,
    /// How it differs.
    pub mismatch: Mismatch,
    /// The value that was sent, if there is one that may be shown and all items share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<String>,
    /// The value that is stored, likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored: Option<String>,
    /// The mutating webhook that wrote the field, where an audit log names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<String>,
}

impl Suspect {
    /// What happens to the field, as in "sent as 2048Mi, stored as 2Gi".
    pub fn explanation(&self) -> String {
        let by = self.webhook.as_ref().map_or("the server".into(), |name| format!("the webhook {name}"));
        let as_value =
            |value: &Option<String>| value.as_ref().map(|it| format!(" as {it}")).unwrap_or_default();
        let (sent, stored) = (as_value(&self.sent), as_value(&self.stored));
        let has_both = self.sent.is_some() && self.stored.is_some();
        match self.mismatch {
            Mismatch::LeftOut => format!("left out, and {by} fills it in{stored}"),
            Mismatch::Respelled | Mismatch::Replaced if has_both && self.webhook.is_none() => {
                format!("sent{sent}, stored{stored}")
            }
            Mismatch::Respelled => format!("sent{sent}, and {by} spells it another way"),
            Mismatch::Replaced if has_both => format!("sent{sent}, and {by} stores it{stored}"),
            Mismatch::Replaced => format!("sent{sent}, and {by} stores another value"),
            Mismatch::Reordered => format!("sent in one order, and {by} stores another"),
            Mismatch::Dropped => format!("sent{sent}, and {by} drops it"),
        }
    }
}

impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.explanation())
    }
}
