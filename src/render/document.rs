//! The report for programs, as JSON or YAML: every finding as it is stored, worst first.

use std::collections::BTreeSet;
use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::origin::Source;
use super::problem::Problem;
use super::view::View;
use crate::report::{Controller, Finding, FindingKind, is_unprintable, printable};

#[derive(Serialize)]
struct Document<'a> {
    source: Source,
    time: Timestamp,
    controllers: Vec<ShownController<'a>>,
    findings: Vec<ShownFinding<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<ProblemGroup<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<ShownBaseline<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blind: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ShownController<'a> {
    #[serde(flatten)]
    stored: &'a Controller,
    wasted_share: f64,
}

#[derive(Serialize)]
struct ShownFinding<'a> {
    #[serde(flatten)]
    stored: &'a Finding,
    running: bool,
}

#[derive(Serialize)]
struct ShownBaseline<'a> {
    known: Vec<ShownFinding<'a>>,
    gone: &'a [Finding],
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

impl<'a> Document<'a> {
    fn of(view: &'a View<'_>) -> Self {
        let origin = view.origin;
        let findings = |problems: &'a [Problem<'_>]| {
            let all = problems.iter().flat_map(|problem| &problem.findings);
            all.map(|stored| ShownFinding { stored, running: stored.is_running(origin.now) }).collect()
        };
        let controller = |stored: &'a Controller| ShownController {
            stored,
            wasted_share: (stored.totals.wasted_share() * 1e4).round() / 1e4,
        };
        let group = |problem: &'a Problem<'_>| ProblemGroup {
            kind: problem.worst.kind,
            controller: problem.controller(),
            resource: &problem.worst.resource,
            fields: &problem.worst.fields,
            namespaces: problem.namespaces(),
            count: problem.sum(|f| f.count),
        };
        Self {
            source: origin.source,
            time: origin.now,
            controllers: view.report.controllers.iter().map(controller).collect(),
            findings: findings(&view.problems),
            groups: view.problems.iter().filter(|problem| problem.findings.len() > 1).map(group).collect(),
            baseline: (origin.baseline.as_ref())
                .map(|baseline| ShownBaseline { known: findings(&view.known), gone: &baseline.gone }),
            blind: view.blind,
            notes: &origin.notes,
        }
    }
}

/// Writes as it goes, since this format grows with every finding.
pub fn write_json(view: &View<'_>, mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(Escaping(&mut out), &Document::of(view))?;
    writeln!(out)
}

pub fn yaml(view: &View<'_>) -> anyhow::Result<String> {
    let mut document = serde_json::to_value(Document::of(view))?;
    make_printable(&mut document);
    Ok(serde_saphyr::to_string(&document)?)
}

/// Only one of YAML's five kinds of string has escapes, so these are spelled out as in the formats for people.
fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) if text.contains(is_unprintable) => *text = printable(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}

/// JSON lets DEL, C1 controls and bidi marks stand raw in a string, and terminals obey them.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    /// serde_json never splits a character between two writes.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|byte| *byte < 0x7f) {
            return self.0.write_all(bytes).map(|()| bytes.len());
        }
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
