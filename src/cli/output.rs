//! Where a report goes: standard output or a file, and in which format.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};

use super::filter::Filter;
use crate::render::{Format, Terminal, View};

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

pub fn write_file(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes `--report FILE`, in the format that its name implies.
pub fn write_report(path: &Path, view: &View<'_>) -> Result<()> {
    let format = match path.extension().and_then(OsStr::to_str) {
        Some("txt") => Format::Text,
        Some("md") => Format::Markdown,
        Some("html" | "htm") => Format::Html,
        Some("xml") => Format::Junit,
        _ => Format::Json,
    };
    write_file(path, &view.render(format)?)
}
