//! The report as one page that loads nothing from anywhere.

use std::cmp::Reverse;
use std::fmt::Write as _;

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use super::card::{self, Card};
use super::problem::{Problem, short_name};
use super::prose::{Prose, TextStyle, counted, number};
use super::ranking::{Rank, rank};
use super::timeline::Chart;
use super::view::View;
use crate::report::{Timeline, printable};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// Further controllers are folded away, so that the findings start on the first screen.
const WORST_SHOWN: usize = 10;
/// A flood of low severity may be just what the reader is looking for.
const BUSIEST_SHOWN: usize = 3;
const CARDS_OPEN: usize = 5;
/// A timeline and the last writes are most of a problem's size, and a browser has to load them all.
const CARDS_WITH_EVIDENCE: usize = 500;

pub fn render(view: &View<'_>) -> String {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "Churn report: " (printable(&view.origin.input)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "Churn report" }
                    p.summary { (view.summary()) }
                    p.muted { (view.dateline()) }
                }
                @for note in view.notes() { p.note { (Prose::sentence(note)) } }
                @if !view.problems.is_empty() {
                    (controllers(&rank(view)))
                    (problems(view))
                    script { (PreEscaped(include_str!("page.js"))) }
                }
                @for (heading, problems) in view.baseline_lists() {
                    h2 { (heading) }
                    ul.baseline { @for problem in problems { li { (card::brief(problem)) } } }
                }
            }
        }
    }
    .into_string()
}

fn controllers(ranks: &[Rank<'_>]) -> Markup {
    let mut busiest: Vec<_> = (0..ranks.len()).collect();
    busiest.sort_by_cached_key(|place| Reverse(ranks[*place].count()));
    busiest.truncate(BUSIEST_SHOWN);
    let most = busiest.first().map_or(1, |place| ranks[*place].count().max(1));
    let (shown, folded): (Vec<_>, Vec<_>) =
        (ranks.iter().enumerate()).partition(|(place, _)| *place < WORST_SHOWN || busiest.contains(place));
    html! {
        h2 { "Controllers" span.muted { "ongoing first, then worst; a bar is the number of churning writes" } }
        section.chart {
            @for (_, rank) in shown { (bar(rank, most)) }
            @if !folded.is_empty() {
                details {
                    summary.muted { (counted(folded.len() as u64, "more controller")) }
                    @for (_, rank) in folded { (bar(rank, most)) }
                }
            }
        }
    }
}

fn bar(rank: &Rank<'_>, most: u64) -> Markup {
    let percent = 100.0 * rank.count() as f64 / most as f64;
    let (name, status) = (printable(&rank.controller), rank.worst.status());
    html! {
        button.bar.(status) type="button" title=(name) value=(name) {
            span.badge { (status) }
            code { (short_name(&rank.controller)) span.muted { (rank.worst.remark()) } }
            span.track { span style={ "width:" (format!("{percent:.1}")) "%" } {} }
            span.count { (number(rank.count())) }
        }
    }
}

fn problems(view: &View<'_>) -> Markup {
    html! {
        div.heading {
            h2 { "Problems" span #shown .muted aria-live="polite" {} }
            input #filter type="search" aria-label="Filter" placeholder="Filter by controller, namespace, field…";
        }
        @for (place, problem) in view.problems.iter().enumerate() {
            @if place == CARDS_WITH_EVIDENCE {
                p.note { "From here on, timelines and last writes are left out. Make a report with filters to see them." }
            }
            (details(problem, view, place))
        }
    }
}

fn details(problem: &Problem<'_>, view: &View<'_>, place: usize) -> Markup {
    let (card, status) = (Card::of(problem, view), problem.status());
    let has_evidence = place < CARDS_WITH_EVIDENCE;
    let chart = has_evidence.then(|| Chart::of(&problem.findings, view.origin, Timeline::STEPS)).flatten();
    // For the filter, since the card names only a few.
    let namespaces = Vec::from_iter(problem.namespaces()).join(" ");
    html! {
        details.problem.(status) open[place < CARDS_OPEN] data-namespaces=(printable(&namespaces)) {
            summary {
                span.badge { (status) } " "
                span.title {
                    strong { (card::kind(problem.worst)) ": " } (card.title) (problem.remark()) " "
                    span.by.muted { (printable(&problem.controller())) }
                } " "
                span.count { (number(problem.sum(|f| f.count))) } " "
            }
            dl {
                @for (label, lines) in &card.facts {
                    dt { (label) " " }
                    dd { @for line in lines { div { (line) " " } } }
                }
                @if let Some(chart) = chart {
                    dt { "timeline " }
                    dd { (chart) }
                }
                @if has_evidence && !card.recent.is_empty() {
                    dt { "last writes " }
                    dd.recent { @for write in &card.recent { div { (write) " " } } }
                }
            }
            p.advice { (card.advice) }
        }
    }
}

/// One path draws all the bars, which keeps a page of thousands of problems small.
impl Render for Chart {
    fn render(&self) -> Markup {
        let (steps, peak) = (self.counts.len(), self.peak());
        let mut bars = String::new();
        for (place, count) in self.counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            let height = (count * 100).div_ceil(peak).max(3);
            let _ = write!(bars, "M{place} 100h.8v-{height}h-.8z");
        }
        let [start, end] = self.ends();
        let is_one_day = start.as_second().div_euclid(86_400) == end.as_second().div_euclid(86_400);
        let clock = if is_one_day { "%R" } else { "%F %R" };
        html! {
            figure.timeline.muted style={ "max-width:" (steps * 2) "rem" } {
                figcaption { (self.scale()) " " }
                svg viewBox={ "0 0 " (steps) " 100" } preserveAspectRatio="none" role="img" aria-label=(self.caption()) {
                    path d=(bars) {}
                }
                div.axis {
                    span { (start.strftime(clock).to_string()) " " }
                    span { (end.strftime(clock).to_string()) " UTC " }
                }
            }
        }
    }
}

impl Render for Prose {
    fn render(&self) -> Markup {
        html! {
            @for (style, text) in self.spans() {
                @if style == TextStyle::Plain { (text) } @else { code { (text) } }
            }
        }
    }
}
