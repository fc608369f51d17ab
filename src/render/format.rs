//! The formats, and which file writes each.

use std::io::Write;

use super::view::View;
use super::{html, json, junit, markdown, text, top};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// For programs
    Json,
    /// A bug report for the controller's authors
    Markdown,
    /// One self-contained page
    Html,
    /// One failed test for each problem
    Junit,
}

impl View<'_> {
    pub fn write(&self, format: Format, out: &mut dyn Write) -> anyhow::Result<()> {
        let text = match format {
            Format::Json => return Ok(json::write(self, out)?),
            Format::Text => text::render(self)?,
            Format::Markdown => markdown::render(self)?,
            Format::Html => html::render(self),
            Format::Junit => junit::render(self)?,
        };
        Ok(out.write_all(text.as_bytes())?)
    }

    pub fn render(&self, format: Format) -> anyhow::Result<String> {
        let mut text = Vec::new();
        self.write(format, &mut text)?;
        Ok(String::from_utf8(text)?)
    }

    /// One row for each controller.
    pub fn top(&self) -> anyhow::Result<String> {
        Ok(top::render(self)?)
    }
}
