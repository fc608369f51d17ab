//! The formats, and which file writes each.

use std::io::Write;

use super::top::TopLayout;
use super::view::View;
use super::{document, html, junit, markdown, text, top};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    #[value(alias = "wide")]
    Text,
    /// For programs
    Json,
    /// The same as json, for people
    Yaml,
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
            Format::Json => return Ok(document::write_json(self, out)?),
            Format::Yaml => document::yaml(self)?,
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

    /// The table of `top`, with one row for each controller. With no findings it is empty.
    pub fn top(&self, layout: TopLayout) -> String {
        top::render(self, layout)
    }

    /// What follows that table, or stands in its place.
    pub fn below_top(&self) -> anyhow::Result<String> {
        if self.problems.is_empty() {
            return Ok(text::render(self)?);
        }
        let mut notes = String::new();
        text::notes(&mut notes, self)?;
        Ok(notes)
    }
}
