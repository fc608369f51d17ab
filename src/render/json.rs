//! The report for programs: every finding as it is stored, worst first.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use serde::Serialize;

use super::View;
use super::prose::is_unprintable;
use crate::report::{Controller, Finding, FindingKind};

#[derive(Serialize)]
struct Document<'a> {
    controllers: &'a [Controller],
    findings: Vec<&'a Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Group<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blind: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
}

/// Several findings that the other formats show as one problem.
#[derive(Serialize)]
struct Group<'a> {
    kind: FindingKind,
    controller: String,
    resource: &'a str,
    fields: &'a [String],
    namespaces: BTreeSet<&'a str>,
    count: u64,
}

pub fn render(view: &View<'_>) -> anyhow::Result<String> {
    let groups = view.problems.iter().filter(|problem| problem.findings.len() > 1);
    let json = serde_json::to_string_pretty(&Document {
        controllers: &view.report.controllers,
        findings: view.problems.iter().flat_map(|p| &p.findings).copied().collect(),
        groups: groups
            .map(|problem| Group {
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
    })?;

    // JSON lets DEL, C1 controls and bidi marks stand raw in a string, and terminals obey them.
    let mut out = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c >= '\u{7f}' && is_unprintable(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                write!(out, "\\u{unit:04x}")?;
            }
        } else {
            out.push(c);
        }
    }
    out.push('\n');
    Ok(out)
}
