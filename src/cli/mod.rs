//! The command line: parses the arguments, runs one command and turns its result into an exit code.

mod filter;
pub mod output;
mod scan;
pub mod serve;

use std::ffi::OsStr;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{CommandFactory as _, FromArgMatches as _, Parser, Subcommand};

/// The exit code of every error. It differs from 1, which says that churn was found.
const COULD_NOT_TELL: u8 = 2;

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
    Serve(Box<serve::Args>),
    /// Find churn in API server audit logs, with nothing installed
    Scan(Box<scan::Args>),
    /// Print a completion script for a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Serve(args) => serve::run(&args),
            Self::Scan(args) => scan::run(&args),
            Self::Completions { shell } => completions(shell),
        }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let matches = Cli::command().bin_name(invoked_as()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.command.run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(COULD_NOT_TELL)
    })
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

/// Writes to standard output. A reader that stops early, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
