//! The report for a terminal.

use std::fmt::{self, Write as _};

use console::measure_text_width;

use super::card::{self, Card};
use super::problem::Problem;
use super::prose::{Prose, TextStyle};
use super::terminal::Terminal;
use super::timeline::Chart;
use super::view::View;

/// Where the facts start, after their labels.
const INDENT: usize = 14;

/// The ANSI colour for a problem's status.
pub fn colour_of(status: &str) -> u8 {
    match status {
        "high" => 1,
        "medium" => 3,
        "low" => 6,
        _ => 8,
    }
}

pub fn render(view: &View<'_>) -> Result<String, fmt::Error> {
    let (terminal, mut out) = (view.terminal, String::new());
    wrap(&mut out, &Prose::sentence(&view.summary()), 0, terminal);
    for problem in &view.problems {
        let card = Card::of(problem, view);
        let (status, kind) = (problem.status(), card::kind(problem.worst));
        let badge = terminal.style().bold().color256(colour_of(status));
        let (badge, bold_kind) =
            (badge.apply_to(status.to_uppercase()), terminal.style().bold().apply_to(&kind));
        write!(out, "\n{badge} {bold_kind}: ")?;
        wrap(&mut out, &card.title.clone().plain(problem.remark()), status.len() + kind.len() + 3, terminal);
        facts(&mut out, card, problem, view, terminal)?;
    }
    notes(&mut out, view)?;
    Ok(out)
}

pub fn facts(
    out: &mut String,
    card: Card,
    problem: &Problem<'_>,
    view: &View<'_>,
    terminal: Terminal,
) -> fmt::Result {
    let chart = Chart::of(&problem.findings, view.origin, usize::from(terminal.width).saturating_sub(INDENT));
    let timeline = chart.iter().flat_map(|chart| [chart.sparkline(), chart.caption()]);
    let timeline = timeline.map(|line| Prose::default().plain(&line)).collect();
    let rest = [("timeline", timeline), ("last writes", card.recent), ("advice", vec![card.advice])];
    for (label, lines) in card.facts.into_iter().chain(rest) {
        for (line, label) in lines.iter().zip([label].into_iter().chain(std::iter::repeat(""))) {
            write!(out, "  {:1$}", terminal.style().dim().apply_to(label), INDENT - 2)?;
            wrap(out, line, INDENT, terminal);
        }
    }
    Ok(())
}

/// All that follows the problems.
pub fn notes(out: &mut String, view: &View<'_>) -> fmt::Result {
    for (heading, problems) in view.baseline_lists() {
        writeln!(out, "\n{}:", view.terminal.style().bold().apply_to(heading))?;
        for problem in problems {
            out.push_str("  - ");
            wrap(out, &card::brief(problem), 4, view.terminal);
        }
    }
    for (place, note) in view.notes().enumerate() {
        if place == 0 {
            writeln!(out)?;
        }
        wrap(out, &Prose::sentence(note), 0, view.terminal);
    }
    Ok(())
}

/// Ends the current line, which is `indent` wide so far, and goes on in lines of that indent.
pub fn wrap(out: &mut String, prose: &Prose, indent: usize, terminal: Terminal) {
    let mut column = indent;
    for word in words(prose).split('\n').filter(|word| !word.is_empty()) {
        let width = if word.is_ascii() { word.len() } else { measure_text_width(word) };
        if column > indent && column + 1 + width > terminal.width.into() {
            out.push('\n');
            out.extend(std::iter::repeat_n(' ', indent));
            column = indent;
        } else if column > indent {
            out.push(' ');
            column += 1;
        }
        out.push_str(word);
        column += width;
    }
    out.push('\n');
}

/// The text with a newline wherever it may break. Names and commands stay whole, to be copied.
fn words(prose: &Prose) -> String {
    let mut words = String::new();
    for (style, text) in prose.spans() {
        match style {
            TextStyle::Plain => words.push_str(&text.replace(' ', "\n")),
            TextStyle::Name => words.push_str(text),
            TextStyle::Quoted => words.extend(["`", text, "`"]),
        }
    }
    words
}
