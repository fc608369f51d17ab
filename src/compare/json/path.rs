//! Field paths that people can read and that survive reordering.

use std::borrow::Cow;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step<'a> {
    Key(Cow<'a, str>),
    /// The list item whose field has this value.
    Named(&'static str, &'a str),
    Index(usize),
    /// Several items of a list.
    Each,
}

/// Reads like `spec.template.spec.containers[name=router].image`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path<'a>(pub(crate) Vec<Step<'a>>);

impl Path<'_> {
    /// The object keys along the path, without the list items between them.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Key(key) => Some(key.as_ref()),
            Step::Named(..) | Step::Index(_) | Step::Each => None,
        })
    }

    pub fn last_key(&self) -> &str {
        self.keys().next_back().unwrap_or_default()
    }

    pub fn starts_with(&self, keys: &[&str]) -> bool {
        self.keys().take(keys.len()).eq(keys.iter().copied())
    }

    pub fn ends_with(&self, keys: &[&str]) -> bool {
        self.keys().rev().take(keys.len()).eq(keys.iter().rev().copied())
    }

    pub fn is(&self, keys: &[&str]) -> bool {
        self.keys().eq(keys.iter().copied())
    }

    pub fn in_status(&self) -> bool {
        self.starts_with(&["status"])
    }

    /// The key, if this is one of the object's own annotations.
    pub fn annotation(&self) -> Option<&str> {
        (self.0.len() == 3 && self.starts_with(&["metadata", "annotations"])).then(|| self.last_key())
    }
}

/// Keys and item names have no limit in a custom resource, and paths are stored in reports.
const LONGEST_PATH: usize = 400;

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        };
        let mut room = LONGEST_PATH;
        for (position, step) in self.0.iter().enumerate() {
            let text = match step {
                Step::Key(key) if plain(key) && position == 0 => key.to_string(),
                Step::Key(key) if plain(key) => format!(".{key}"),
                Step::Key(key) => format!("[{key:?}]"),
                Step::Named(field, value) => format!("[{field}={value}]"),
                Step::Index(index) => format!("[{index}]"),
                Step::Each => "[*]".to_owned(),
            };
            if text.len() > room {
                return write!(f, "{}…", &text[..text.floor_char_boundary(room)]);
            }
            room -= text.len();
            f.write_str(&text)?;
        }
        Ok(())
    }
}
