//! The report for a CI system: one failed test for each problem.
//!
//! maud's markup is also XML as long as no element is void and all text is printable.

use std::fmt;

use foldhash::HashMap;
use maud::{PreEscaped, html};

use super::card::{self, Card};
use super::terminal::Terminal;
use super::text;
use super::view::View;
use crate::report::printable;

struct FailedTest {
    class: String,
    name: String,
    kind: &'static str,
    message: String,
    details: String,
}

fn failures(view: &View<'_>) -> Result<Vec<FailedTest>, fmt::Error> {
    let mut seen = HashMap::<_, u32>::default();
    let mut failures = Vec::new();
    for problem in &view.problems {
        let card = Card::of(problem, view);
        let class = printable(&problem.controller()).into_owned();
        let mut name = format!("{}: {}", card::kind(problem.worst), card.title);
        // CI systems keep only one of the tests that share a class and a name.
        let nth = seen.entry((class.clone(), name.clone())).or_default();
        *nth += 1;
        if *nth > 1 {
            name = format!("{name} ({nth})");
        }
        let message = format!("{}: {}", problem.status(), card.title);
        let mut details = String::from("\n");
        text::facts(&mut details, card, problem, view, Terminal::default())?;
        failures.push(FailedTest { class, name, kind: problem.worst.kind.as_str(), message, details });
    }
    Ok(failures)
}

pub fn render(view: &View<'_>) -> Result<String, fmt::Error> {
    let failures = failures(view)?;
    let errors = usize::from(view.blind.is_some());
    // Some CI systems fail a file that has no tests, so a quiet run has one that passes.
    let tests = (failures.len() + errors).max(1) + view.known.len() + view.gone.len();
    let skipped = view.known.len();
    let document = html! {
        (PreEscaped(r#"<?xml version="1.0" encoding="UTF-8"?>"#)) "\n"
        testsuites name="churnguard" tests=(tests) failures=(failures.len()) errors=(errors) skipped=[(skipped > 0).then_some(skipped)] { "\n"
            testsuite name="churnguard" tests=(tests) failures=(failures.len()) errors=(errors) skipped=[(skipped > 0).then_some(skipped)] { "\n"
                @for test in &failures {
                    testcase name=(test.name) classname=(test.class) { "\n"
                        failure message=(test.message) type=(test.kind) { (test.details) }
                    } "\n"
                }
                @if let Some(reason) = view.blind {
                    testcase name="the guard saw every write" classname="churnguard" {
                        error message=(printable(reason)) {}
                    } "\n"
                } @else if failures.is_empty() {
                    testcase name=(if skipped > 0 { "no new churn" } else { "no churn" }) classname="churnguard" {} "\n"
                }
                @for problem in &view.known {
                    testcase name=(card::brief(problem).to_string()) classname="churnguard.known" {
                        skipped message="Known from the baseline" {}
                    } "\n"
                }
                @for problem in &view.gone {
                    testcase name={ "gone: " (card::brief(problem).to_string()) } classname="churnguard.gone" {} "\n"
                }
                system-out {
                    (view.summary()) "\n" (view.dateline())
                    @for note in view.notes() { "\n" (printable(note)) }
                } "\n"
            } "\n"
        } "\n"
    };
    Ok(document.into_string())
}
