//! What hostile text and extreme numbers do to each format.

use std::fmt::Write as _;

use super::*;

const HOSTILE: &str = "\"'></code><img src=x onerror=alert(1)>]]>&amp;\x1b[2J\x1b]0;t\x07\u{9b}31m\0\x7f\r\n\
                       # [a](b) **c** `` ` @all www.example.com\u{202e}\u{2066}\u{ffff}\u{e0041}";

fn hostile() -> (Report, Origin) {
    let text = || HOSTILE.to_owned();
    let finding = Finding {
        controller: text(),
        field_manager: Some(text()),
        user_agent: Some(text()),
        opponent: Some(text()),
        opponent_field_manager: Some(text()),
        resource: text(),
        subresource: Some(text()),
        namespace: text(),
        objects: vec![text()],
        fields: vec![format!("bare{HOSTILE}")],
        values: vec![FieldValues { field: text(), value: text(), other: text() }],
        owner: Some(text()),
        advice: text(),
        cluster: Some(text()),
        under_enforce_reason: text(),
        suspects: Some(vec![Suspect {
            field: text(),
            mismatch: Mismatch::Replaced,
            sent: Some(text()),
            stored: Some(text()),
            webhook: Some(text()),
        }]),
        recent: vec![RecentWrite {
            time: at("10:14:58"),
            verb: text(),
            writer: text(),
            object: text(),
            fields: vec![text()],
            audit_id: Some(text()),
        }],
        ..route_loop("")
    };
    let baseline = Some(BaselineComparison { known: vec![finding.clone()], gone: vec![finding.clone()] });
    (report_of([finding]), Origin { input: text(), notes: vec![text()], baseline, ..origin() })
}

#[test]
fn hostile_text_stays_text() {
    let (report, origin) = hostile();
    let view = View::new(&report, &origin).blind(Some(HOSTILE));
    let shown = |format| view.render(format).unwrap();
    for text in FORMATS
        .map(shown)
        .into_iter()
        .chain([view.top(TopLayout { wide: true, no_headers: false }), view.below_top().unwrap()])
    {
        let raw = "\x1b\x07\u{9b}\0\x7f\r\u{202e}\u{2066}\u{ffff}\u{e0041}";
        assert!(!text.contains(|c| raw.contains(c)) && !text.contains("\n# ["), "{text:?}");
    }
    for markup in [shown(Format::Html), shown(Format::Junit)] {
        assert!(markup.contains("&lt;img") && markup.contains("&amp;amp;"));
        assert!(!markup.contains("<img") && !markup.contains("]]>") && !markup.contains("\"'>"));
    }
    assert_eq!(serde_json::from_str::<Report>(&shown(Format::Json)).unwrap(), report);

    let mut lines = String::new();
    for line in shown(Format::Markdown).lines() {
        if ["- **objects", "**Suggested", "- 10:14", "  - ", "churnguard ", "  --"]
            .iter()
            .any(|start| line.starts_with(start))
        {
            writeln!(lines, "{line}").unwrap();
        }
    }
    assert_snapshot!("hostile_markdown", lines);
}

#[test]
fn extreme_numbers_do_not_overflow() {
    let huge = |namespace| Finding {
        count: u64::MAX,
        object_count: u64::MAX,
        rate_per_minute: f64::MAX,
        first_seen: Timestamp::MIN,
        last_seen: Timestamp::MAX,
        timeline: Timeline { start: Timestamp::MIN, step_seconds: u32::MAX, counts: vec![u32::MAX; 500] },
        cost: Cost { stored_bytes: u64::MAX, requests_per_hour: f64::MAX, ..Cost::default() },
        ..route_loop(namespace)
    };
    let report = report_of([huge("one"), huge("two")]);
    for format in [Format::Text, Format::Markdown, Format::Html, Format::Junit] {
        assert!(show(&report, format).contains("18,446,744,073,709,551,615 times"));
    }
}
