//! The report as a bug report, to send to a controller's authors.

use std::fmt::{self, Write as _};

use super::card::{self, Card};
use super::problem::Problem;
use super::prose::{Prose, TextStyle};
use super::ranking::rank;
use super::reproduce;
use super::timeline::Chart;
use super::view::View;
use crate::report::{Cause, Finding, FindingKind, Timeline};

pub fn render(view: &View<'_>) -> Result<String, fmt::Error> {
    let mut out = String::new();
    let heading = Prose::default().plain("Kubernetes write churn");
    let heading = match rank(view).as_slice() {
        [only] => heading.plain(" by ").name(&only.controller),
        _ => heading,
    };
    writeln!(out, "# {}\n", Inline(&heading))?;
    let opening = format!("{} {}", view.summary(), view.dateline());
    writeln!(out, "{}", Inline(&Prose::default().plain(&opening)))?;
    for (place, problem) in (1..).zip(&view.problems) {
        section(&mut out, place, problem, view)?;
    }
    for (heading, problems) in view.baseline_lists() {
        writeln!(out, "\n## {heading}\n")?;
        problems.iter().try_for_each(|problem| writeln!(out, "- {}", Inline(&card::brief(problem))))?;
    }
    if !view.problems.is_empty() {
        writeln!(out, "\n## How this was found\n\n{}", reproduce::method(view.origin.source))?;
    }
    for note in view.notes() {
        writeln!(out, "\n> **Note:** {}", Inline(&Prose::sentence(note)))?;
    }
    Ok(out)
}

fn section(out: &mut String, place: usize, problem: &Problem<'_>, view: &View<'_>) -> fmt::Result {
    let (card, worst) = (Card::of(problem, view), problem.worst);
    writeln!(out, "\n## {place}. {}{}\n", Inline(&card.title), problem.remark())?;
    writeln!(out, "- **finding:** `{}`, {} severity", card::kind(worst), worst.severity)?;
    for (label, lines) in &card.facts {
        write!(out, "- **{label}:**")?;
        let before = if lines.len() == 1 { " " } else { "\n  - " };
        for line in lines {
            write!(out, "{before}{}", Inline(line))?;
        }
        writeln!(out)?;
    }
    if let Some(chart) = Chart::of(&problem.findings, view.origin, Timeline::STEPS) {
        writeln!(out, "\n**Timeline:** {}\n\n```text\n{}\n```", chart.caption(), chart.sparkline())?;
    }
    if !card.recent.is_empty() {
        writeln!(out, "\n**Last writes** (UTC):\n")?;
        card.recent.iter().try_for_each(|write| writeln!(out, "- {}", Inline(write)))?;
    }
    writeln!(out, "\n**Expected:** {}", expected(worst))?;
    writeln!(out, "\n**Suggested fix:** {}", Inline(&card.advice))?;
    writeln!(
        out,
        "\n**To reproduce it, and test a fix:**\n\n```sh\n{}\n```",
        reproduce::command(problem, view.origin.source)
    )
}

fn expected(finding: &Finding) -> &'static str {
    match finding.kind {
        FindingKind::Recreate if finding.cause == Some(Cause::Deletion) => {
            "An object that another writer keeps is left in place."
        }
        FindingKind::Runaway if finding.cause == Some(Cause::FailedPods) => {
            "Pods that keep failing are replaced ever more slowly."
        }
        FindingKind::Recreate => "An object that is already as wanted is left in place.",
        FindingKind::NoOp | FindingKind::Cosmetic => "No write is sent when nothing has changed.",
        FindingKind::Fight => "Each field has one writer.",
        FindingKind::Hot => "The object settles once it is as wanted.",
        FindingKind::Runaway => "The owner recognises the children that it already has.",
        FindingKind::Dangling => "A registration is removed before the Service that it points to.",
        FindingKind::Failing => "A write that cannot succeed is not sent again unchanged.",
    }
}

/// Prose within a line of Markdown.
struct Inline<'a>(&'a Prose);

impl fmt::Display for Inline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.spans().try_for_each(|(style, text)| match style {
            TextStyle::Plain => plain(f, text),
            TextStyle::Name | TextStyle::Quoted => code(f, text),
        })
    }
}

/// A code span, fenced by more backticks than it holds in a row.
fn code(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    write!(f, "{fence}{pad}{text}{pad}{fence}")
}

fn plain(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    for word in text.split_inclusive(' ') {
        // Issue trackers make links and mentions of these, whatever the escapes.
        let lower = word.to_ascii_lowercase();
        if ["://", "www.", "@"].iter().any(|link| lower.contains(link)) {
            let bare = word.trim_end();
            f.write_str(if text.starts_with(word) { " " } else { "" })?;
            code(f, bare)?;
            f.write_char(' ')?;
            continue;
        }
        for c in word.chars() {
            if "\\`*_[]<>&|~#$".contains(c) {
                f.write_char('\\')?;
            }
            f.write_char(c)?;
        }
    }
    Ok(())
}
