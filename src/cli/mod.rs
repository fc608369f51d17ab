//! The command line: parses the arguments, runs one command and turns its result into an exit code.

mod baseline;
mod check;
mod checked_span;
mod command;
mod doctor;
mod engine;
mod filter;
mod gaps;
mod gate;
mod leading_flags;
mod observing_config;
pub mod output;
mod scan;
mod scope;
pub mod serve;
mod show;
mod stdio;
mod suggest;
mod trace;
mod watch;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory as _, FromArgMatches as _, Parser, Subcommand};

use gate::COULD_NOT_TELL;
use stdio::{print, print_error};
use watch::pointer::pointing_to_watch;

/// Finds Kubernetes writes that change nothing, and stops the loops behind them.
#[derive(Debug, Parser)]
#[command(name = "churnguard", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::ServeArgs>),
    /// Show one row for each controller that churns
    Top(show::TopArgs),
    /// Show the findings, worst first, with their fields and fixes
    Report(show::ReportArgs),
    /// Watch for a while, or while a command runs: exit 0 if quiet, 1 on churn, 2 if it could not tell
    Check(check::CheckArgs),
    /// Check that the guard is installed and being called, and say what it covers
    Doctor(doctor::DoctorArgs),
    /// Find churn with only read access, or show each write to one object
    Watch(Box<watch::WatchArgs>),
    /// Find churn in API server audit logs, with nothing installed
    Scan(Box<scan::ScanArgs>),
    /// Run an operator behind a local proxy, and name the fields behind its no-ops
    Trace(Box<trace::TraceArgs>),
    /// Print a completion script for a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the version of this program
    Version,
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Serve(args) => serve::run(&args),
            Self::Top(args) => block_on(show::top(args)).map_err(pointing_to_watch),
            Self::Report(args) => block_on(show::report(args)).map_err(pointing_to_watch),
            Self::Check(args) => block_on(check::run(args)),
            Self::Doctor(args) => block_on(doctor::run(args)),
            Self::Watch(args) => block_on(watch::run(*args)),
            Self::Scan(args) => scan::run(&args),
            Self::Trace(args) => block_on(trace::run(*args)),
            Self::Completions { shell } => completions(shell),
            Self::Version => print(&Cli::command().render_version()).map(|()| ExitCode::SUCCESS),
        }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let parser = Cli::command().bin_name(invoked_as());
    let arguments = leading_flags::after_subcommand(&parser, std::env::args_os().collect());
    let matches = parser.get_matches_from(arguments);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.command.run().unwrap_or_else(|error| {
        print_error(&format!("{error:#}"));
        ExitCode::from(COULD_NOT_TELL)
    })
}

fn block_on(command: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(command)
}

/// What the user typed, for help texts: kubectl runs a plugin under the name of its file.
fn invoked_as() -> &'static str {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match program.file_stem().and_then(OsStr::to_str) {
        Some("kubectl-churnguard") => "kubectl churnguard",
        _ => "churnguard",
    }
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "churnguard", &mut script);
    print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
