//! Where a report goes: standard output or a file, in which format, and the exit code it earns.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::COULD_NOT_TELL;
use super::filter::Filter;
use super::window::Window;
use crate::render::{Format, Origin, Terminal, View};
use crate::report::Report;

#[derive(Clone, Debug, clap::Args)]
pub struct OutputArgs {
    /// The format of the report
    #[arg(short = 'o', long = "output", value_enum, default_value_t)]
    pub format: Format,

    #[command(flatten)]
    pub filter: Filter,
}

/// What standard output can show.
pub fn terminal() -> Terminal {
    let stdout = console::Term::stdout();
    let columns = stdout.size_checked().map(|(_, columns)| columns);
    Terminal {
        width: columns.map_or(Terminal::default().width, |columns| columns.clamp(60, 140)),
        colour: stdout.is_term() && console::colors_enabled(),
    }
}

/// 1 if there is churn, or else 0.
pub fn exit_code(report: &Report) -> ExitCode {
    ExitCode::from(u8::from(!report.findings.is_empty()))
}

pub fn write_file(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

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
    filter: Filter,

    #[arg(skip = Timestamp::now())]
    started: Timestamp,

    #[arg(skip)]
    restored: OnceLock<Report>,
}

impl ExitReportArgs {
    /// Finds a bad path before the run, and keeps an earlier run's file from passing for this one's.
    pub fn prepare(&self) -> Result<()> {
        self.report.iter().try_for_each(|path| write_file(path, ""))?;
        self.filter.require_live_kinds()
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

    /// `blind` says why the guard cannot vouch for the run.
    /// `saw_subject` is whether any write was one that the filters take in.
    pub fn finish(&self, mut report: Report, blind: Option<&str>, saw_subject: bool) -> Result<ExitCode> {
        if self.check {
            // The guard carries on from the reports that an earlier run left in the cluster.
            let run = Window {
                before: self.restored.get().cloned().unwrap_or_default(),
                start: self.started,
                end: Timestamp::MAX,
            };
            report = run.cut(report);
        }
        let origin = Origin {
            source: "one run of the guard".to_owned(),
            now: Timestamp::now(),
            notes: Vec::from_iter(self.filter.narrow(&mut report)),
        };
        let unmatched = !saw_subject && report.findings.is_empty();
        let blind =
            blind.or(unmatched.then_some("No write that the guard saw matches --controller and --resource."));
        self.write(&report, &origin, blind)?;
        if !self.check {
            return Ok(ExitCode::SUCCESS);
        }
        let view = View::new(&report, &origin).blind(blind);
        super::print(&view.on(terminal()).render(Format::Text)?)?;
        Ok(match blind {
            Some(_) => ExitCode::from(COULD_NOT_TELL),
            None => exit_code(&report),
        })
    }

    fn write(&self, report: &Report, origin: &Origin, blind: Option<&str>) -> Result<()> {
        let Some(path) = &self.report else {
            return Ok(());
        };
        let format = match path.extension().and_then(OsStr::to_str) {
            Some("txt") => Format::Text,
            Some("md") => Format::Markdown,
            Some("html" | "htm") => Format::Html,
            Some("xml") => Format::Junit,
            _ => Format::Json,
        };
        write_file(path, &View::new(report, origin).blind(blind).render(format)?)
    }
}
