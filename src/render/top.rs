//! The table of `top`: one row for each controller.

use std::fmt::{self, Write as _};

use comfy_table::{Cell, CellAlignment, Color, ColumnConstraint, ContentArrangement, Table, presets};

use super::prose::{counted, measure, number};
use super::ranking::{Rank, rank};
use super::view::View;
use super::{card, text};
use crate::report::{FindingKind, printable};

const COLUMNS: [(&str, CellAlignment); 5] = [
    ("CONTROLLER", CellAlignment::Left),
    ("SEVERITY", CellAlignment::Left),
    ("COUNT", CellAlignment::Right),
    ("PER MIN", CellAlignment::Right),
    ("WORST PROBLEM", CellAlignment::Left),
];

pub fn render(view: &View<'_>) -> Result<String, fmt::Error> {
    if view.problems.is_empty() {
        return text::render(view);
    }
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .force_no_tty()
        .set_width(view.terminal.width)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(COLUMNS.map(|(title, _)| title))
        .add_rows(rank(view).iter().map(row));
    if view.terminal.colour {
        table.enforce_styling();
    }
    for (column, (_, alignment)) in table.column_iter_mut().zip(COLUMNS) {
        column.set_padding((0, 2)).set_cell_alignment(alignment);
        if alignment == CellAlignment::Right {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }

    let mut out = String::new();
    writeln!(out, "{}", table.trim_fmt())?;
    text::notes(&mut out, view)?;
    Ok(out)
}

fn row(rank: &Rank<'_>) -> [Cell; 5] {
    let ongoing = rank.findings.iter().filter(|f| !f.ended && f.kind != FindingKind::Dangling);
    let rate = ongoing.map(|f| f.rate_per_minute).reduce(|a, b| a + b);
    let status = rank.worst.status();
    [
        Cell::new(rank.short_name()),
        Cell::new(status).fg(Color::AnsiValue(text::colour_of(status))),
        Cell::new(number(rank.count())),
        Cell::new(rate.map_or_else(|| "-".to_owned(), measure)),
        Cell::new(worst_problem(rank)),
    ]
}

fn worst_problem(rank: &Rank<'_>) -> String {
    let finding = rank.worst.worst;
    let plural = finding.resource.split('.').next().unwrap_or_default();
    let spread = match rank.worst.namespaces().len() {
        0 | 1 => String::new(),
        many => format!(" in {}", counted(many as u64, "namespace")),
    };
    let others = match rank.problems - 1 {
        0 => String::new(),
        more => format!(" (+{more} more)"),
    };
    format!("{} {}{spread}{others}", card::kind(finding), printable(plural))
}
