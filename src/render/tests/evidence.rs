//! How rates, timelines, causes and baselines are worded.

use super::*;
use crate::render::timeline::Chart;

#[test]
fn a_finished_burst_is_not_ongoing_and_stands_below_a_live_loop() {
    let burst = Finding {
        severity: Severity::High,
        first_seen: at("10:11:00"),
        last_seen: at("10:11:01"),
        rate_per_minute: 600.0,
        cost: Cost { requests_per_hour: 36_000.0, ..Cost::default() },
        ..finding(FindingKind::Recreate, "ops:burst", "secrets", 11)
    };
    let report = report_of([burst, finding(FindingKind::NoOp, "ops:loop", "secrets", 300)]);
    let rows = "ops/loop low 300 20 1s - no_op secrets ops/burst high 11 - 3m - recreate secrets (stopped)";
    assert!(words(&top(&report)).ends_with(rows), "{}", top(&report));
    let text = show(&report, Format::Text);
    assert!(text.starts_with("2 problems: 1 high, 1 low. 1 has stopped."), "{text}");
    let (_, burst) = text.split_once("HIGH").unwrap();
    assert!(
        burst.contains("11 times\n")
            && burst.contains("stopped, last seen 3m ago")
            && !burst.contains("an hour"),
        "{text}"
    );
}

#[test]
fn since_counts_as_far_back_as_the_timeline_reaches() {
    let origin = Origin { since: Some(at("10:12:30")), ..origin() };
    let of_0_1_0 = Finding { timeline: Timeline::default(), ..route_loop("one") };
    let young = Finding { first_seen: at("10:13:00"), ..of_0_1_0.clone() };
    for (finding, cell, phrase) in [
        (route_loop("one"), "high 45 15", "225 times (45 in this period)"),
        (of_0_1_0, "high 1+ 15", "225 times (at least 1 in this period)"),
        (young, "high 225 15", "225 times, now"),
    ] {
        let report = report_of([finding]);
        let view = View::new(&report, &origin);
        assert!(words(&view.top(TopLayout::default())).contains(cell), "{cell}");
        assert!(view.render(Format::Text).unwrap().contains(phrase), "{phrase}");
    }
    let quiet = View::new(&Report::default(), &origin).below_top().unwrap();
    assert!(quiet.starts_with("No churn found since 2026-03-04 10:12:30 UTC."), "{quiet}");
}

#[test]
fn a_timeline_runs_up_to_now_and_fits_its_room() {
    let seen = |start, counts: &[u32], last| Finding {
        timeline: timeline(start, counts),
        last_seen: at(last),
        ..Finding::default()
    };
    let (early, late) = (seen("10:02:00", &[80, 1], "10:03:10"), seen("10:03:00", &[39, 0, 10], "10:05:10"));
    let old = seen("07:00:00", &[1, 2], "07:01:00");
    let long_steps =
        Finding { timeline: Timeline { step_seconds: 240, ..late.timeline.clone() }, ..late.clone() };
    for (findings, source, room, sparkline, caption) in [
        (
            vec![&early, &late],
            Source::Guard,
            60,
            "█▄·▁··········",
            "10:02 to 10:15 UTC; each bar is 1 minute, and the tallest 80",
        ),
        (
            vec![&early, &late],
            Source::Guard,
            8,
            "·█▁·····",
            "10:00 to 10:15 UTC; each bar is 2 minutes, and the tallest 120",
        ),
        (vec![&old], Source::Guard, 60, "········▄█", "06:52 to 07:01 UTC"),
        (vec![&old], Source::AuditLog, 14, "█············", "each bar is 16 minutes, and the tallest 3"),
        (
            vec![&early, &long_steps],
            Source::AuditLog,
            4,
            "█·▁·",
            "each bar is 4 minutes, and the tallest 120",
        ),
    ] {
        let chart = Chart::of(&findings, &Origin { source, ..origin() }, room).unwrap();
        assert_eq!(chart.sparkline(), sparkline);
        assert!(chart.caption().contains(caption), "{}", chart.caption());
    }
}

#[test]
fn a_deleter_is_told_from_the_writer_that_heals() {
    let deleter =
        Finding { cause: Some(Cause::Deletion), opponent: Some("healer".into()), ..route_loop("one") };
    let text = words(&show(&report_of([deleter]), Format::Text));
    assert!(text.contains("put back by healer") && !text.contains("deleted by"), "{text}");
}

#[test]
fn a_no_op_without_suspects_is_unconditional_only_if_that_is_known() {
    for (suspects, is_said) in [(Some(Vec::new()), true), (None, false)] {
        let report = report_of([Finding { suspects, ..finding(FindingKind::NoOp, "a:b", "secrets", 5) }]);
        assert_eq!(show(&report, Format::Text).contains("unconditional"), is_said);
    }
}

#[test]
fn every_format_names_what_a_baseline_knows_and_what_is_gone() {
    let gone = vec![finding(FindingKind::NoOp, "ops:mended", "secrets", 5)];
    let origin =
        Origin { baseline: Some(BaselineComparison { known: vec![route_loop("one")], gone }), ..origin() };
    let report = Report::default();
    let view = View::new(&report, &origin);
    assert_snapshot!("baseline", view.render(Format::Text).unwrap());
    for format in FORMATS {
        let shown = view.render(format).unwrap();
        assert!(shown.contains("mended") && shown.contains("control-plane-operator"), "{shown}");
    }
    assert!(view.render(Format::Junit).unwrap().contains(r#"tests="3" failures="0" errors="0" skipped="1""#));
}

#[test]
fn the_command_in_a_bug_report_suits_the_source_and_the_pace() {
    let report = report_of([finding(FindingKind::Hot, "ops:slow", "secrets", 6)]);
    for (source, command) in [
        (Source::Guard, "churnguard check --for 30m --resource='secrets' --kind hot"),
        (Source::AuditLog, "churnguard scan audit.log --check --resource='secrets' --kind hot"),
        (Source::Watch, "churnguard watch 'secrets' --for 30m --check --kind hot"),
        (Source::Trace, "--controller='system:serviceaccount:ops:slow' -- COMMAND"),
    ] {
        let shown = View::new(&report, &Origin { source, ..origin() }).render(Format::Markdown).unwrap();
        assert!(shown.contains(command), "{shown}");
    }
}

#[test]
fn a_loop_that_is_over_has_the_cost_of_its_own_pace() {
    let report = report_of([Finding { ended: true, rate_per_minute: 0.0, ..route_loop("one") }]);
    let text = words(&show(&report, Format::Text));
    assert!(text.contains("1,803 requests and 721 kB stored an hour while it went on"), "{text}");
}

#[test]
fn a_page_of_very_many_problems_says_where_its_evidence_ends() {
    let loops = (0..502).map(|n| Finding { resource: format!("kind{n}s"), ..route_loop("one") });
    let page = show(&report_of(loops), Format::Html);
    assert_eq!(
        ["<svg", "From here on", "<details class"].map(|part| page.matches(part).count()),
        [500, 1, 502]
    );
}
