//! Writes to standard output and standard error.

use std::io::{self, BufWriter, Write};

use anyhow::{Context as _, Result};

pub fn print(text: &str) -> Result<()> {
    print_with(|out| Ok(out.write_all(text.as_bytes())?))
}

/// Writes to standard output. A reader that stops early, as `head` does, is no error.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| Ok(stdout.flush()?)) {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// An error may quote a cluster or a file. Some, such as a configuration's, span lines on purpose.
pub fn print_error(error: &str) {
    let lines: Vec<_> = error.lines().map(crate::report::printable).collect();
    eprintln!("error: {}", lines.join("\n"));
}

/// Tells the user what is going on, on standard error. A terminal that has gone away is no error.
pub fn say(line: &str) {
    _ = writeln!(io::stderr(), "churnguard: {line}");
}
