//! `churnguard scan`: the report, from API server audit logs.

mod notes;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::gate::Evidence;
use super::output::{self, OutputArgs};
use crate::sources::audit_log::{Moment, Scan};

use crate::render::Source;
use crate::report::Losses;
use crate::report::printable;

#[derive(Debug, clap::Args)]
pub struct ScanArgs {
    /// Audit logs or exports from EKS, AKS, GKE or OpenShift, plain or gzip; folders that hold some; or - for standard input
    #[arg(value_name = "FILE|DIR|-", required = true)]
    paths: Vec<PathBuf>,

    /// Judge from this time (UTC unless it says otherwise), or from this long before the log's end: 30m, 2d
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,

    /// Judge up to this time, or up to this long before the log's end
    #[arg(long, value_name = "WHEN")]
    until: Option<Moment>,

    /// The guard's configuration file, for its thresholds, its `off` rules and what it watches
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Exit as `check` does: 0 if quiet, 1 on churn, 2 if the log cannot tell
    #[arg(long)]
    check: bool,

    /// Show the values of fields, but never a Secret's
    #[arg(long)]
    show_values: bool,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &ScanArgs) -> Result<ExitCode> {
    let config = super::observing_config::load(args.config.as_deref(), &args.output.filter)?;
    let scan =
        Scan { paths: &args.paths, since: args.since, until: args.until, show_values: args.show_values };
    // A bundle's file names are as untrusted as its contents.
    let scanned = scan
        .run(&config, super::engine::new_key()?, &progress()?)
        .map_err(|error| anyhow!("{}", printable(&format!("{:#}", anyhow!(error)))))?;

    let evidence = Evidence {
        source: Source::AuditLog,
        gaps: Vec::from_iter(notes::gap(&scanned).map(String::from)),
        notes: notes::all(&scanned),
        report: scanned.report,
        seen: Some(scanned.seen),
        losses: Losses { dropped: scanned.dropped, ..Losses::default() },
        ..Evidence::default()
    };
    let judgement = evidence.judge(&args.output.filter, notes::source(&scanned.contents), scanned.end);
    let view = judgement.view().quiet(notes::quiet(scanned.judged));
    super::stdio::print_with(|out| view.on(output::terminal()).write(args.output.format, out))?;
    Ok(if args.check { judgement.exit_code() } else { ExitCode::SUCCESS })
}

/// Drawn on standard error, and only if that is a terminal.
fn progress() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}, {bytes_per_sec}")?;
    Ok(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
}
