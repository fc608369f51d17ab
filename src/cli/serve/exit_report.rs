//! `serve --report` and `serve --check`.

use std::{path::PathBuf, process::ExitCode, sync::OnceLock};

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    cli::{
        checked_span::CheckedSpan,
        filter::Filter,
        gate::Evidence,
        output::{terminal, write_file, write_report},
        stdio::print,
    },
    render::{Format, Source},
    report::Report,
};

/// What `serve` does with its findings when it stops.
#[derive(Clone, Debug, clap::Args)]
pub struct ExitReportArgs {
    /// On exit, write the findings here: JSON, unless it ends in .txt, .md, .html or .xml (JUnit)
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Exit as `check` does: 0 if quiet, 1 on churn, 2 if the guard could not tell
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    pub filter: Filter,

    #[arg(skip = Timestamp::now())]
    started: Timestamp,

    #[arg(skip)]
    restored: OnceLock<Report>,
}

impl ExitReportArgs {
    /// Finds a bad path before the run, and keeps an earlier run's file from passing for this one's.
    pub fn prepare(&self) -> Result<()> {
        self.report.iter().try_for_each(|path| write_file(path, ""))?;
        self.filter.require_kinds_of(Source::Guard)
    }

    /// The filters that decide the exit code, if any do.
    pub fn gate(&self) -> Option<&Filter> {
        self.check.then_some(&self.filter)
    }

    /// Takes the counts that the guard carries on from, which `--check` leaves out. Only the first call counts.
    pub fn start_from(&self, restored: impl FnOnce() -> Report) {
        if self.check {
            self.restored.get_or_init(restored);
        }
    }

    pub fn finish(&self, filter: &Filter, mut evidence: Evidence) -> Result<ExitCode> {
        if self.check {
            // The guard carries on from the reports that an earlier run left in the cluster.
            let run = CheckedSpan {
                before: self.restored.get().cloned().unwrap_or_default(),
                start: self.started,
                end: Timestamp::MAX,
            };
            evidence.report = run.cut(evidence.report);
        }
        let judgement = evidence.judge(filter, "one run of the guard".to_owned(), Timestamp::now());
        self.report.iter().try_for_each(|path| write_report(path, &judgement.view()))?;
        if !self.check {
            return Ok(ExitCode::SUCCESS);
        }
        print(&judgement.view().on(terminal()).render(Format::Text)?)?;
        Ok(judgement.exit_code())
    }
}
