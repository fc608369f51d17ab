//! Runs the command that `check` or `trace` wraps, and passes on the signals that ask to stop.

use std::ffi::OsString;
use std::io::{self, IsTerminal as _};
use std::os::unix::process::ExitStatusExt as _;

use anyhow::{Context as _, Result};
use futures::FutureExt as _;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};

use crate::render::Format;

/// `format` is that of the report which will follow the command's own output.
pub fn prepare(program: &OsString, arguments: &[OsString], format: Format) -> Command {
    let mut command = Command::new(program);
    if format != Format::Text {
        // Standard output is to hold the report alone.
        command.stdout(io::stderr());
    }
    command.args(arguments);
    command
}

pub fn start(mut command: Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot run {}", command.as_std().get_program().display()))
}

/// Waits for its end, and gives its exit code as a shell would.
pub async fn finish(child: &mut Child) -> Result<u8> {
    let status = child.wait().await?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX))
}

/// Signals that no longer end the process once this exists.
pub struct Interruptions(Vec<(Signal, unix::Signal)>);

impl Interruptions {
    /// SIGTERM and SIGINT.
    pub fn catch() -> io::Result<Self> {
        Self::of(&[Signal::TERM, Signal::INT])
    }

    /// SIGHUP and SIGQUIT too, for a process that has something to clean up.
    pub fn catch_all() -> io::Result<Self> {
        Self::of(&[Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT])
    }

    fn of(signals: &[Signal]) -> io::Result<Self> {
        let catch = |&signal: &Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        signals.iter().map(catch).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        let arrivals = self.0.iter_mut().map(|(signal, caught)| Box::pin(caught.recv().map(|_| *signal)));
        futures::future::select_all(arrivals).await.0
    }

    /// Passes on this signal and any later ones, until the command ends.
    pub async fn pass_on(&mut self, mut signal: Signal, child: &mut Child) -> Result<u8> {
        loop {
            // A terminal has sent Ctrl-C to the command too, and a second one makes many skip their clean-up.
            let has_it = matches!(signal, Signal::INT | Signal::QUIT) && io::stdin().is_terminal();
            let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            if let Some(pid) = pid.filter(|_| !has_it) {
                kill_process(pid, signal).context("cannot stop the command")?;
            }
            tokio::select! {
                code = finish(child) => return code,
                next = self.next() => signal = next,
            }
        }
    }
}
