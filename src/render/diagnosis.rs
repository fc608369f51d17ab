//! The lines of `doctor`.

use std::fmt::{self, Write as _};

use super::prose::Prose;
use super::terminal::Terminal;
use super::text::wrap;

const INDENT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Ok,
    /// A fact that is neither good nor bad.
    Note,
    /// The guard works, with less than it could.
    Warning,
    Unknown,
    Broken,
}

/// What was found about one part of the guard, and how to mend it.
pub struct Diagnosis<'a> {
    pub health: Health,
    pub subject: &'a str,
    pub finding: &'a str,
    pub remedy: Option<&'a str>,
}

impl Diagnosis<'_> {
    pub fn render(&self, terminal: Terminal) -> Result<String, fmt::Error> {
        let style = terminal.style().bold();
        let mark = match self.health {
            Health::Ok => style.green().apply_to("ok"),
            Health::Note => style.apply_to(""),
            Health::Warning => style.yellow().apply_to("warn"),
            Health::Unknown => style.yellow().apply_to("?"),
            Health::Broken => style.red().apply_to("FAIL"),
        };
        let mut out = format!("{mark:6}{:10}", self.subject);
        wrap(&mut out, &Prose::sentence(self.finding), INDENT, terminal);
        if let Some(remedy) = self.remedy {
            write!(out, "{:INDENT$}", "")?;
            wrap(&mut out, &Prose::sentence(remedy), INDENT, terminal);
        }
        Ok(out)
    }
}
