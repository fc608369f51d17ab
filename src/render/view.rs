//! A report with all that is shown beside it, which every format reads from.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::origin::Origin;
use super::problem::{self, Activity, Problem};
use super::prose::{self, counted};
use super::terminal::Terminal;
use crate::report::{Finding, Report, Severity, Totals, printable};

pub const QUIET: &str =
    "No churn found. Only writes are watched: reads (get, list and watch) are not watched.";

/// A report, ready to be shown.
pub struct View<'a> {
    pub(super) report: &'a Report,
    pub(super) origin: &'a Origin,
    pub(super) problems: Vec<Problem<'a>>,
    /// The problems that the baseline has too, and those that only the baseline has.
    pub(super) known: Vec<Problem<'a>>,
    pub(super) gone: Vec<Problem<'a>>,
    totals: HashMap<&'a str, Totals>,
    pub(super) blind: Option<&'a str>,
    quiet: &'a str,
    pub(super) terminal: Terminal,
}

impl<'a> View<'a> {
    pub fn new(report: &'a Report, origin: &'a Origin) -> Self {
        let baseline = origin.baseline.as_ref();
        Self {
            report,
            origin,
            problems: problem::group(&report.findings, origin.now),
            known: problem::group(baseline.map_or(&[], |baseline| &baseline.known), origin.now),
            gone: problem::group(baseline.map_or(&[], |baseline| &baseline.gone), origin.now),
            totals: report.controllers.iter().map(|one| (one.name.as_str(), one.totals)).collect(),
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
        let since =
            self.origin.since.map(|since| format!(" since {}", prose::time(since))).unwrap_or_default();
        if self.problems.is_empty() {
            let none = if self.known.is_empty() { "No churn found" } else { "No new churn found" };
            let quiet = self.quiet.replacen("No churn found", &format!("{none}{since}"), 1);
            return self.blind.map_or(quiet, |_| "Could not tell.".to_owned());
        }
        let parts: Vec<_> = self
            .counts_by_status()
            .map(|(label, count)| format!("{} {label}", prose::number(count as u64)))
            .collect();
        let noun = if self.origin.baseline.is_some() { "new problem" } else { "problem" };
        let problems = counted(self.problems.len() as u64, noun);
        let stopped = match self.problems.iter().filter(|p| p.activity == Activity::Stopped).count() {
            0 => String::new(),
            1 => " 1 has stopped.".to_owned(),
            several => format!(" {} have stopped.", prose::number(several as u64)),
        };
        format!("{problems}{since}: {}.{stopped}", parts.join(", "))
    }

    /// All that the controllers of these findings have written.
    pub(super) fn totals(&self, findings: &[&Finding]) -> Totals {
        let names: BTreeSet<_> = findings.iter().map(|f| f.controller.as_str()).collect();
        let each = names.into_iter().filter_map(|name| self.totals.get(name));
        each.fold(Totals::default(), |all, one| all.zip(*one, u64::saturating_add))
    }

    /// The problems of the baseline, under their headings.
    pub(super) fn baseline_lists(&self) -> impl Iterator<Item = (&'static str, &[Problem<'a>])> {
        let lists =
            [("Known from the baseline", &self.known[..]), ("Gone since the baseline", &self.gone[..])];
        lists.into_iter().filter(|(_, problems)| !problems.is_empty())
    }

    /// How many problems have each status, worst first.
    fn counts_by_status(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let severities = Severity::ALL.iter().rev().map(|severity| severity.as_str());
        severities.chain([problem::ENDED]).filter_map(|status| {
            let count = self.problems.iter().filter(|p| p.status() == status).count();
            (count > 0).then_some((status, count))
        })
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = &str> {
        let notes = self.origin.notes.iter().map(String::as_str);
        self.blind.into_iter().chain(notes.filter(|note| Some(*note) != self.blind))
    }

    pub(super) fn dateline(&self) -> String {
        let (input, now) = (printable(&self.origin.input), prose::time(self.origin.now));
        format!("From {input}, as of {now}, by churnguard {}.", env!("CARGO_PKG_VERSION"))
    }
}
