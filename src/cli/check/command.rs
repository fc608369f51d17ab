//! Runs the command that `check` wraps.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt as _;

use anyhow::{Context as _, Result};
use tokio::process::Command;

use crate::render::Format;

/// Runs it to its end, and gives its exit code as a shell would.
pub async fn run(program: &OsString, arguments: &[OsString], format: Format) -> Result<u8> {
    let mut command = Command::new(program);
    if format != Format::Text {
        // Standard output is to hold the report alone.
        command.stdout(io::stderr());
    }
    let status = command.args(arguments).status().await;
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .unwrap_or(u8::MAX))
}
