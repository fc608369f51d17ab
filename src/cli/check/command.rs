//! Runs the command that `check` wraps, and passes on the signals that ask `check` to stop.

use std::ffi::OsString;
use std::io::{self, IsTerminal as _};
use std::os::unix::process::ExitStatusExt as _;

use anyhow::{Context as _, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};

use crate::render::Format;

pub fn start(program: &OsString, arguments: &[OsString], format: Format) -> Result<Child> {
    let mut command = Command::new(program);
    if format != Format::Text {
        // Standard output is to hold the report alone.
        command.stdout(io::stderr());
    }
    let child = command.args(arguments).spawn();
    child.with_context(|| format!("cannot run {}", program.display()))
}

/// Waits for its end, and gives its exit code as a shell would.
pub async fn finish(child: &mut Child) -> Result<u8> {
    let status = child.wait().await?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX))
}

/// SIGTERM and SIGINT, which no longer end the process once this exists.
pub struct Interruptions {
    terminate: unix::Signal,
    interrupt: unix::Signal,
}

impl Interruptions {
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            terminate: unix::signal(SignalKind::terminate())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.interrupt.recv() => Signal::INT,
        }
    }

    /// Passes on this signal and any later ones, until the command ends.
    pub async fn pass_on(&mut self, mut signal: Signal, child: &mut Child) -> Result<u8> {
        loop {
            // A terminal has sent Ctrl-C to the command too, and a second one makes many skip their clean-up.
            let has_it = signal == Signal::INT && io::stdin().is_terminal();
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
