//! A report with all that is shown beside it, which every format reads from.

use jiff::Timestamp;

use super::problem::{self, Problem};
use super::prose::{self, counted};
use super::terminal::Terminal;
use crate::report::{Report, Severity, printable};

pub const QUIET: &str =
    "No churn found. Only writes are watched: reads (get, list and watch) are not watched.";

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
    pub(super) report: &'a Report,
    pub(super) origin: &'a Origin,
    pub(super) problems: Vec<Problem<'a>>,
    pub(super) blind: Option<&'a str>,
    quiet: &'a str,
    pub(super) terminal: Terminal,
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

    /// The whole report in a sentence.
    pub(super) fn summary(&self) -> String {
        if self.problems.is_empty() {
            return self.blind.map_or(self.quiet, |_| "Could not tell.").to_owned();
        }
        let parts: Vec<_> = self
            .counts_by_status()
            .map(|(label, count)| format!("{} {label}", prose::number(count as u64)))
            .collect();
        let problems = counted(self.problems.len() as u64, "problem");
        format!("{problems}: {}.", parts.join(", "))
    }

    /// How many problems have each status, worst first.
    pub(super) fn counts_by_status(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let severities = Severity::ALL.iter().rev().map(|severity| severity.as_str());
        severities.chain([problem::ENDED]).filter_map(|status| {
            let count = self.problems.iter().filter(|p| p.status() == status).count();
            (count > 0).then_some((status, count))
        })
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = &str> {
        let notes = self.origin.notes.iter().map(String::as_str);
        self.blind.into_iter().chain(notes)
    }

    pub(super) fn dateline(&self) -> String {
        let (source, now) = (printable(&self.origin.source), prose::time(self.origin.now));
        format!("From {source}, as of {now}, by churnguard {}.", env!("CARGO_PKG_VERSION"))
    }
}
