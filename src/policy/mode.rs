//! The four modes.

use crate::report::named_enum::named_enum;

/// The namespace label, and the object annotation, that set a mode.
pub const MODE_KEY: &str = "churnguard.dev/mode";

named_enum! {
    /// How far the guard goes, from weakest to strongest.
    #[derive(Default)]
    Mode {
        /// Does nothing.
        Off = "off",
        /// Allows everything; counts, annotates and warns.
        #[default]
        Audit = "audit",
        /// Also breaks loops.
        Enforce = "enforce",
        /// Also rejects every no-op. For test clusters.
        Strict = "strict",
    }
}

impl Mode {
    /// Whether this mode may reject or absorb.
    pub fn acts(self) -> bool {
        self >= Self::Enforce
    }
}
