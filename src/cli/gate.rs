//! Decides whether a run was quiet, found churn, or could not tell. Every command that gates asks here.
//!
//! A command only collects [`Evidence`]. "Quiet" means that everything asked about was seen and judged.

use std::process::ExitCode;

use jiff::Timestamp;

use super::filter::Filter;
use super::gaps;
use crate::render::{BaselineComparison, Origin, Source, View};
use crate::report::{Finding, Losses, Report, Seen};

/// The exit code of every error too. It differs from 1, which says that churn was found.
pub const COULD_NOT_TELL: u8 = 2;

/// What a run found, and what it may have missed.
#[derive(Debug, Default)]
pub struct Evidence {
    pub source: Source,
    /// The findings of the run, before any filter.
    pub report: Report,
    /// A sentence on why the run itself broke down. Such a run could not tell, whatever it had found by then.
    pub failure: Option<String>,
    /// A sentence on each way in which churn may have been missed. These rule out "quiet", but not "churn".
    pub gaps: Vec<String>,
    /// The names that the run has seen. A filter that matches none of them is a gap.
    pub seen: Option<Seen>,
    /// What was lost during the run. Each loss is a gap.
    pub losses: Losses,
    /// Sentences to show beside the findings, which decide nothing.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Quiet,
    Churn,
    /// With the reason, as a sentence.
    CouldNotTell(String),
}

/// A conclusion, with the findings that it rests on.
pub struct Judgement {
    pub conclusion: Conclusion,
    /// The findings that match the filters, and that a baseline lacks.
    pub report: Report,
    pub origin: Origin,
}

impl Evidence {
    /// `input` says what was watched or read, and `now` is the moment that the report describes.
    pub fn judge(self, filter: &Filter, input: String, now: Timestamp) -> Judgement {
        let Self { source, mut report, failure, mut gaps, mut seen, losses, mut notes } = self;
        gaps.extend(gaps::lost(filter, &losses));
        if let Some(seen) = &mut seen {
            seen.add_findings(&report.findings);
            gaps.extend(gaps::unmatched(filter, seen));
        }
        // A run that may have missed churn cannot say that any is gone.
        let is_whole = failure.is_none() && gaps.is_empty();
        let gone = filter.baseline().filter(|_| is_whole).map(|baseline| {
            let is_watched =
                |resource: &str| seen.as_ref().is_some_and(|seen| seen.resources.contains(resource));
            // Test namespaces change their names, and only a watch is blind outside what it is given.
            let looked_for = |finding: &Finding| match source {
                Source::Watch => filter.matches(finding) && is_watched(&finding.resource),
                _ => filter.matches_anywhere(finding),
            };
            baseline.gone(&report.findings, source, looked_for)
        });
        notes.extend(filter.narrow(&mut report));
        let baseline = filter.baseline().map(|baseline| BaselineComparison {
            known: baseline.take_known(&mut report.findings, source),
            gone: gone.unwrap_or_default(),
        });
        let conclusion = match failure {
            Some(why) => Conclusion::CouldNotTell(why),
            None if !report.findings.is_empty() => Conclusion::Churn,
            None if gaps.is_empty() => Conclusion::Quiet,
            None => Conclusion::CouldNotTell(gaps.remove(0)),
        };
        // The other gaps are shown too, since findings may be missing beside those that were found.
        notes.splice(..0, gaps);
        Judgement { conclusion, report, origin: Origin { source, input, now, since: None, notes, baseline } }
    }
}

impl Judgement {
    /// Why it could not tell, if so.
    pub fn doubt(&self) -> Option<&str> {
        match &self.conclusion {
            Conclusion::CouldNotTell(why) => Some(why),
            Conclusion::Quiet | Conclusion::Churn => None,
        }
    }

    pub fn view(&self) -> View<'_> {
        View::new(&self.report, &self.origin).blind(self.doubt())
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self.conclusion {
            Conclusion::Quiet => 0,
            Conclusion::Churn => 1,
            Conclusion::CouldNotTell(_) => COULD_NOT_TELL,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_rules_out_quiet_and_a_failure_rules_out_churn_too() {
        let could_not_tell = |why: &str| Conclusion::CouldNotTell(why.into());
        for (findings, failure, gap, expected) in [
            (0, None, None, Conclusion::Quiet),
            (1, None, None, Conclusion::Churn),
            (1, None, Some("gap"), Conclusion::Churn),
            (0, None, Some("gap"), could_not_tell("gap")),
            (1, Some("failure"), Some("gap"), could_not_tell("failure")),
        ] {
            let evidence = Evidence {
                report: Report { findings: vec![Finding::default(); findings], ..Report::default() },
                failure: failure.map(String::from),
                gaps: Vec::from_iter(gap.map(String::from)),
                ..Evidence::default()
            };
            let judgement = evidence.judge(&Filter::default(), String::new(), Timestamp::UNIX_EPOCH);
            assert_eq!(judgement.conclusion, expected);
        }
    }
}
