//! `churnguard scan`: the report, from API server audit logs.

mod notes;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::gate::Evidence;
use super::output::{self, OutputArgs};
use crate::sources::audit_log::{Moment, Scan};

use crate::policy::{Config, Mode, Span};
use crate::render::Source;
use crate::report::printable;

/// Longer than any log: a finding from a log's first day must last until its end.
const FOR_EVER: Span = Span(Duration::from_hours(24 * 365 * 20));

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Audit logs, plain or gzip; folders that hold some; or - for standard input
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

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (config, key) = (config(args)?, super::engine::new_key()?);
    let scan = Scan { paths: &args.paths, since: args.since, until: args.until };
    // A bundle's file names are as untrusted as its contents.
    let scanned = scan
        .run(&config, key, &progress()?)
        .map_err(|error| anyhow!("{}", printable(&format!("{:#}", anyhow!(error)))))?;

    let evidence = Evidence {
        source: Source::AuditLog,
        gaps: Vec::from_iter(notes::gap(&scanned).map(String::from)),
        notes: notes::all(&scanned),
        report: scanned.report,
        ..Evidence::default()
    };
    let judgement = evidence.judge(&args.output.filter, notes::source(&scanned.contents), scanned.end);
    let view = judgement.view().quiet(notes::quiet(scanned.judged));
    super::stdio::print_with(|out| view.on(output::terminal()).write(args.output.format, out))?;
    Ok(if args.check { judgement.exit_code() } else { ExitCode::SUCCESS })
}

fn config(args: &Args) -> Result<Config> {
    let mut config = match &args.config {
        Some(path) => {
            let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            Config::parse(&text).with_context(|| path.display().to_string())?
        }
        None => Config::default(),
    };
    // A guard that is switched off is no reason for a scan to find nothing.
    config.mode = Mode::Audit;
    config.thresholds.findings.expire_after = FOR_EVER;
    let excluded = &mut config.watch.exclude_namespaces;
    excluded.retain(|namespace| !args.output.filter.names_namespace(namespace));
    if !config.watch.namespaces.is_empty() {
        let named = args.output.filter.named_namespaces();
        config.watch.namespaces.extend(named);
    }
    Ok(config)
}

/// Drawn on standard error, and only if that is a terminal.
fn progress() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}, {bytes_per_sec}")?;
    Ok(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
}
