//! The report for a CI system: one failed test for each problem.

use foldhash::HashMap;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::card::{self, Card};
use super::prose::printable;
use super::{Terminal, View, text};

pub fn render(view: &View<'_>) -> anyhow::Result<String> {
    let mut suite = TestSuite::new("churnguard");
    let mut seen = HashMap::<_, u32>::default();
    for problem in &view.problems {
        let card = Card::of(problem);
        let class = printable(&problem.controller()).into_owned();
        let mut name = format!("{}: {}", card::kind(problem.worst), card.title);
        // CI systems keep only one of the tests that share a class and a name.
        let nth = seen.entry((class.clone(), name.clone())).or_default();
        *nth += 1;
        if *nth > 1 {
            name = format!("{name} ({nth})");
        }

        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_type(problem.worst.kind.as_str());
        status.set_message(format!("{}: {}", problem.status(), card.title));
        let mut details = String::new();
        text::facts(&mut details, card, Terminal::default())?;
        status.set_description(details);
        suite.add_test_case(test(&class, &name, status));
    }

    if let Some(reason) = view.blind {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(printable(reason).as_ref());
        suite.add_test_case(test("churnguard", "the guard saw every write", status));
    } else if view.problems.is_empty() {
        // Some CI systems fail a file that has no tests.
        suite.add_test_case(test("churnguard", "no churn", TestCaseStatus::success()));
    }

    let mut lines = vec![view.summary(), view.dateline()];
    lines.extend(view.notes().map(|note| printable(note).into_owned()));
    suite.set_system_out(lines.join("\n"));
    let mut report = Report::new("churnguard");
    report.add_test_suite(suite);
    Ok(report.to_string()?)
}

fn test(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut test = TestCase::new(name, status);
    test.set_classname(class);
    test
}
