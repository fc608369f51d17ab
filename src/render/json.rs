//! The report for programs: every finding as it is stored, worst first.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;

use super::view::View;
use crate::report::{Controller, Finding, FindingKind, is_unprintable};

#[derive(Serialize)]
struct Document<'a> {
    controllers: &'a [Controller],
    findings: Vec<&'a Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<ProblemGroup<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blind: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
}

/// Several findings that the other formats show as one problem.
#[derive(Serialize)]
struct ProblemGroup<'a> {
    kind: FindingKind,
    controller: String,
    resource: &'a str,
    fields: &'a [String],
    namespaces: BTreeSet<&'a str>,
    count: u64,
}

/// Writes as it goes, since this is the one format that grows with every finding.
pub fn write(view: &View<'_>, mut out: impl Write) -> io::Result<()> {
    let groups = view.problems.iter().filter(|problem| problem.findings.len() > 1);
    serde_json::to_writer_pretty(
        Escaping(&mut out),
        &Document {
            controllers: &view.report.controllers,
            findings: view.problems.iter().flat_map(|p| &p.findings).copied().collect(),
            groups: groups
                .map(|problem| ProblemGroup {
                    kind: problem.worst.kind,
                    controller: problem.controller(),
                    resource: &problem.worst.resource,
                    fields: &problem.worst.fields,
                    namespaces: problem.namespaces(),
                    count: problem.sum(|f| f.count),
                })
                .collect(),
            blind: view.blind,
            notes: &view.origin.notes,
        },
    )?;

    writeln!(out)
}

/// JSON lets DEL, C1 controls and bidi marks stand raw in a string, and terminals obey them.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    /// serde_json never splits a character between two writes.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = str::from_utf8(bytes).map_err(io::Error::other)?;
        let mut done = 0;
        for (at, obeyed) in text.match_indices(|c| c >= '\u{7f}' && is_unprintable(c)) {
            self.0.write_all(&bytes[done..at])?;
            obeyed.encode_utf16().try_for_each(|unit| write!(self.0, "\\u{unit:04x}"))?;
            done = at + obeyed.len();
        }
        self.0.write_all(&bytes[done..])?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
