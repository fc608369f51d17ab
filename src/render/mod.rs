//! Views of a report: text, JSON, Markdown, HTML, JUnit and the table of `top`.
//!
//! `problem` groups the findings, `card` words each group once, and every format lays out those
//! words. Text from a cluster reaches a format only through `prose`, which makes it printable; the
//! format then escapes its own syntax. Nothing here opens a file or reads a clock.

mod card;
mod diagnosis;
mod html;
mod json;
mod junit;
mod markdown;
mod problem;
mod prose;
mod ranking;
#[cfg(test)]
mod tests;
mod text;
mod top;

use std::io::Write;

use jiff::Timestamp;

pub use diagnosis::{Diagnosis, Health};
pub use problem::service_account;
pub use prose::{counted, printable};
pub use text::Terminal;

use crate::report::{Report, Severity};
use problem::Problem;

const QUIET: &str = "No churn found. Only writes are watched: reads (get, list and watch) are not watched.";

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

/// Where a report comes from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// What was watched or read, such as "3 audit log files".
    pub source: String,
    /// The moment that the report describes.
    pub now: Timestamp,
    /// Sentences that the reader should see beside the findings.
    pub notes: Vec<String>,
}

/// A report, ready to be shown.
pub struct View<'a> {
    report: &'a Report,
    origin: &'a Origin,
    problems: Vec<Problem<'a>>,
    blind: Option<&'a str>,
    quiet: &'a str,
    terminal: Terminal,
}

impl<'a> View<'a> {
    pub fn new(report: &'a Report, origin: &'a Origin) -> Self {
        Self {
            report,
            origin,
            problems: problem::group(&report.findings),
            blind: None,
            quiet: QUIET,
            terminal: Terminal::default(),
        }
    }

    /// Gives the reason why churn may have been missed. Such a view never says that all is quiet.
    pub fn blind(self, blind: Option<&'a str>) -> Self {
        Self { blind, ..self }
    }

    /// Replaces the headline of a quiet report, for a source that cannot show every kind of churn.
    pub fn quiet(self, quiet: Option<&'a str>) -> Self {
        let quiet = quiet.unwrap_or(QUIET);
        Self { quiet, ..self }
    }

    pub fn on(self, terminal: Terminal) -> Self {
        Self { terminal, ..self }
    }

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

    /// The whole report in a sentence.
    fn summary(&self) -> String {
        if self.problems.is_empty() {
            return self.blind.map_or(self.quiet, |_| "Could not tell.").to_owned();
        }
        let parts: Vec<_> =
            self.tally().map(|(label, count)| format!("{} {label}", prose::number(count as u64))).collect();
        let problems = counted(self.problems.len() as u64, "problem");
        format!("{problems}: {}.", parts.join(", "))
    }

    /// How many problems have each status, worst first.
    fn tally(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let severities = Severity::ALL.iter().rev().map(|severity| severity.as_str());
        severities.chain([problem::ENDED]).filter_map(|status| {
            let count = self.problems.iter().filter(|p| p.status() == status).count();
            (count > 0).then_some((status, count))
        })
    }

    fn notes(&self) -> impl Iterator<Item = &str> {
        let notes = self.origin.notes.iter().map(String::as_str);
        self.blind.into_iter().chain(notes)
    }

    fn dateline(&self) -> String {
        let (source, now) = (printable(&self.origin.source), prose::time(self.origin.now));
        format!("From {source}, as of {now}, by churnguard {}.", env!("CARGO_PKG_VERSION"))
    }
}
