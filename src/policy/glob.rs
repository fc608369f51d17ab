//! Patterns in the configuration.

use serde::Deserialize;
use wildmatch::WildMatch;

/// A pattern in which `*` is any run of characters and `?` is one.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub struct Glob(WildMatch);

impl From<String> for Glob {
    fn from(pattern: String) -> Self {
        Self(WildMatch::new(&pattern))
    }
}

impl Glob {
    /// Whether it can match more than one name.
    pub fn is_wild(&self) -> bool {
        self.pattern().contains(['*', '?'])
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }

    pub fn pattern(&self) -> String {
        self.0.pattern()
    }
}
