//! What a terminal can show.

use console::Style;

/// What the text is laid out for. The default suits a pipe or a file.
#[derive(Clone, Copy, Debug)]
pub struct Terminal {
    pub width: u16,
    pub colour: bool,
}

impl Default for Terminal {
    fn default() -> Self {
        Self { width: 100, colour: false }
    }
}

impl Terminal {
    pub(super) fn style(self) -> Style {
        Style::new().force_styling(self.colour)
    }
}
