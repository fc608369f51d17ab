//! The table of `top`: one row for each controller.
//!
//! As in kubectl, a row is one line however narrow the terminal, so that names can be copied and rows searched.

use std::collections::BTreeSet;

use console::{Alignment, measure_text_width, pad_str};

use super::problem::{self, short_name};
use super::prose::{NAMES_SHOWN, Prose, age, bytes, counted, measure, number, percent};
use super::ranking::{Rank, rank};
use super::timeline::Chart;
use super::view::View;
use super::{card, text};
use crate::report::printable;

const TIMELINE_STEPS: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct TopLayout {
    pub wide: bool,
    pub no_headers: bool,
}

/// A heading, where its cells stand, and what they say. `None` is a cell with nothing to say.
type Column = (&'static str, Alignment, fn(&Rank<'_>, &View<'_>) -> Option<String>);

const COLUMNS: [Column; 7] = [
    ("CONTROLLER", Alignment::Left, |rank, _| Some(short_name(&rank.controller))),
    ("SEVERITY", Alignment::Left, severity),
    ("COUNT", Alignment::Right, count),
    ("PER MIN", Alignment::Right, |rank, view| {
        problem::rate_per_minute(&rank.findings, view.origin.now).map(measure)
    }),
    ("LAST SEEN", Alignment::Right, |rank, view| {
        Some(age(rank.findings.iter().map(|f| f.last_seen).max()?, view.origin.now))
    }),
    ("IN ENFORCE", Alignment::Left, |rank, _| Some(problem::under_enforce(&rank.findings)?.0.to_string())),
    ("WORST PROBLEM", Alignment::Left, |rank, _| Some(worst_problem(rank))),
];

const WIDE_COLUMNS: [Column; 5] = [
    ("WASTED", Alignment::Right, |rank, view| {
        Some(view.totals(&rank.findings).wasted_share()).filter(|share| *share > 0.0).map(percent)
    }),
    ("STORED/HOUR", Alignment::Right, stored),
    ("NAMESPACES", Alignment::Left, namespaces),
    ("TIMELINE", Alignment::Left, |rank, view| {
        Some(Chart::of(&rank.findings, view.origin, TIMELINE_STEPS)?.sparkline())
    }),
    ("WHY, IN ENFORCE", Alignment::Left, |rank, _| {
        Some(printable(&problem::under_enforce(&rank.findings)?.1.under_enforce_reason).into_owned())
    }),
];

pub fn render(view: &View<'_>, layout: TopLayout) -> String {
    let columns: Vec<_> = COLUMNS.iter().chain(WIDE_COLUMNS.iter().filter(|_| layout.wide)).collect();
    let row = |rank: &Rank<'_>| {
        let cells = columns.iter().map(|(_, _, cell)| cell(rank, view).filter(|text| !text.is_empty()));
        cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned())).collect()
    };
    let mut rows: Vec<Vec<String>> = rank(view).iter().map(row).collect();
    if !layout.no_headers && !rows.is_empty() {
        rows.insert(0, columns.iter().map(|(heading, ..)| (*heading).to_owned()).collect());
    }
    let width =
        |place: usize| rows.iter().map(|row| measure_text_width(&row[place])).max().unwrap_or_default();
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&columns).zip(&widths);
        let padded: Vec<_> =
            cells.map(|((cell, (_, side, _)), width)| pad_str(cell, *width, *side, None)).collect();
        padded.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[expect(clippy::unnecessary_wraps, reason = "it has the type of a column")]
fn severity(rank: &Rank<'_>, view: &View<'_>) -> Option<String> {
    let status = rank.worst.status();
    Some(view.terminal.style().color256(text::colour_of(status)).apply_to(status).to_string())
}

#[expect(clippy::unnecessary_wraps, reason = "it has the type of a column")]
fn count(rank: &Rank<'_>, view: &View<'_>) -> Option<String> {
    let (count, is_whole) =
        view.origin.since.map_or((rank.count(), true), |since| problem::count_since(&rank.findings, since));
    Some(number(count) + if is_whole { "" } else { "+" })
}

fn stored(rank: &Rank<'_>, view: &View<'_>) -> Option<String> {
    let running = rank.findings.iter().filter(|f| f.is_running(view.origin.now));
    Some(running.map(|f| f.cost.stored_bytes_per_hour).sum()).filter(|sum| *sum > 0.0).map(bytes)
}

fn namespaces(rank: &Rank<'_>, _: &View<'_>) -> Option<String> {
    let all: BTreeSet<_> =
        rank.findings.iter().map(|f| &f.namespace).filter(|name| !name.is_empty()).collect();
    (!all.is_empty())
        .then(|| Prose::default().names(all.iter().take(NAMES_SHOWN), all.len() as u64).to_string())
}

fn worst_problem(rank: &Rank<'_>) -> String {
    let finding = rank.worst.worst;
    let plural = finding.resource.split('.').next().unwrap_or_default();
    let spread = match rank.worst.namespaces().len() {
        0 | 1 => String::new(),
        many => format!(" in {}", counted(many as u64, "namespace")),
    };
    let cluster = finding.cluster.as_ref().map(|name| format!(" on {}", printable(name))).unwrap_or_default();
    let others = match rank.problems - 1 {
        0 => String::new(),
        more => format!(" (+{more} more)"),
    };
    format!("{} {}{spread}{cluster}{}{others}", card::kind(finding), printable(plural), rank.worst.remark())
}
