//! Snapshots of every format, and what hostile text does to each.

use std::fmt::Write as _;

use insta::assert_snapshot;

use super::view::QUIET;
use super::*;
use crate::report::{Cause, FieldValues, Finding, FindingKind, Report, Severity};

const FORMATS: [Format; 5] = [Format::Text, Format::Json, Format::Markdown, Format::Html, Format::Junit];

fn origin() -> Origin {
    Origin { source: "context prod".into(), now: "2026-03-04T10:15:00Z".parse().unwrap(), notes: Vec::new() }
}

fn finding(kind: FindingKind, account: &str, resource: &str, count: u32) -> Finding {
    Finding {
        kind,
        controller: format!("system:serviceaccount:{account}"),
        resource: resource.into(),
        namespace: "shop".into(),
        objects: vec!["web".into()],
        object_count: 1,
        count: count.into(),
        rate_per_minute: f64::from(count) / 15.0,
        first_seen: "2026-03-04T10:00:00Z".parse().unwrap(),
        last_seen: "2026-03-04T10:14:58.5Z".parse().unwrap(),
        advice: "Compare the object with the stored one before writing it, and leave it alone when \
                 they agree. `kubectl get deployment web -o yaml` shows what is stored."
            .into(),
        ..Finding::default()
    }
}

fn route_loop(namespace: &str) -> Finding {
    Finding {
        severity: Severity::High,
        namespace: namespace.into(),
        objects: vec!["ignition-server".into()],
        missing_seconds: Some(0.042),
        rejected: 2,
        ..finding(
            FindingKind::Recreate,
            &format!("{namespace}:control-plane-operator"),
            "routes.route.openshift.io",
            225,
        )
    }
}

fn report_of(findings: impl IntoIterator<Item = Finding>) -> Report {
    Report { controllers: Vec::new(), findings: findings.into_iter().collect() }
}

fn sample() -> Report {
    let others = [
        Finding {
            objects: vec!["a".into(), "b".into()],
            object_count: 100,
            subresource: Some("status".into()),
            ..finding(FindingKind::NoOp, "ops:workers", "workers.example.com", 9000)
        },
        Finding {
            severity: Severity::Medium,
            field_manager: Some("shop-operator".into()),
            opponent: Some("system:serviceaccount:kube-system:horizontal-pod-autoscaler".into()),
            fields: vec!["spec.replicas".into()],
            values: vec![FieldValues { field: "spec.replicas".into(), value: "1".into(), other: "2".into() }],
            ..finding(FindingKind::Fight, "ops:shop", "deployments.apps", 60)
        },
        Finding {
            severity: Severity::High,
            ended: true,
            absorbed: 30,
            cause: Some(Cause::Order),
            fields: vec![
                "spec.template.spec.containers[name=web].env".into(),
                "spec.template.spec.volumes".into(),
            ],
            ..finding(FindingKind::Cosmetic, "ops:shop", "deployments.apps", 33)
        },
        Finding {
            unproven: true,
            namespace: String::new(),
            controller: "alice".into(),
            user_agent: Some("sync/1.2".into()),
            ..finding(FindingKind::Hot, "", "clusterroles.rbac.authorization.k8s.io", 12)
        },
    ];
    report_of(others.into_iter().chain((0..5).map(|n| route_loop(&format!("hosted-{n}")))))
}

/// Without the version, so that a release changes no snapshot.
fn show(report: &Report, format: Format) -> String {
    let shown = View::new(report, &origin()).render(format).unwrap();
    shown.replace(concat!("churnguard ", env!("CARGO_PKG_VERSION")), "churnguard VERSION")
}

fn top(report: &Report) -> String {
    View::new(report, &origin()).top().unwrap()
}

#[test]
fn formats() {
    assert_snapshot!("text", show(&sample(), Format::Text));
    assert_snapshot!("top", top(&sample()));
    let two = report_of([route_loop("one"), route_loop("two")]);
    assert_snapshot!("markdown", show(&two, Format::Markdown));
    assert_snapshot!("junit", show(&two, Format::Junit));
    assert_snapshot!("json", show(&two, Format::Json));
    let page = show(&two, Format::Html);
    let body = &page[page.find("<body>").unwrap()..page.find("<script>").unwrap()];
    assert_snapshot!("html", body.replace("><", ">\n<"));
}

#[test]
fn text_fits_its_width_and_has_colour_only_when_asked() {
    let (report, origin) = (sample(), origin());
    for width in [80, 100] {
        for colour in [false, true] {
            let view = View::new(&report, &origin).on(Terminal { width, colour });
            for text in [view.render(Format::Text).unwrap(), view.top().unwrap()] {
                assert_eq!(text.contains('\x1b'), colour);
                assert!(text.lines().all(|line| console::measure_text_width(line) <= width.into()), "{text}");
            }
        }
    }
}

#[test]
fn quiet_says_that_reads_are_not_watched_and_blind_never_says_quiet() {
    let (report, origin) = (Report::default(), origin());
    assert!(top(&report).contains("reads (get, list and watch) are not watched"));
    for format in FORMATS {
        let blind = View::new(&report, &origin).blind(Some("The guard died.")).render(format).unwrap();
        assert!(blind.contains("The guard died.") && !blind.contains("No churn"), "{blind}");
        assert_eq!(blind.contains("<error"), format == Format::Junit);
        assert_eq!(show(&report, format).contains(QUIET), format != Format::Json);
    }
}

#[test]
fn only_the_same_finding_of_same_named_accounts_is_one_problem() {
    let loops = || (0..200).map(|n| route_loop(&format!("hosted-{n}")));
    let report = report_of(loops());
    assert!(show(&report, Format::Text).starts_with("1 problem: 1 high."));
    assert_eq!(top(&report).lines().count(), 2);
    assert!(top(&report).contains("45,000    3,000  recreate routes in 200 namespaces"));

    let differences: [fn(&mut Finding); 6] = [
        |f| f.controller = "system:serviceaccount:other:another-operator".into(),
        |f| f.controller = "control-plane-operator".into(),
        |f| f.resource = "secrets".into(),
        |f| f.fields = vec!["spec.host".into()],
        |f| f.opponent = Some("alice".into()),
        |f| f.unproven = true,
    ];
    for differ in differences {
        let mut other = route_loop("other");
        differ(&mut other);
        assert!(show(&report_of(loops().chain([other])), Format::Text).starts_with("2 problems"));
    }
}

#[test]
fn a_problem_is_ongoing_until_it_has_ended_everywhere() {
    let ended = |namespace| Finding { ended: true, ..route_loop(namespace) };
    let text = show(&report_of([ended("one"), route_loop("two")]), Format::Text);
    assert!(
        text.contains("450 times, 15 a minute") && text.contains("ongoing, but ended in 1 place"),
        "{text}"
    );
    assert!(show(&report_of([ended("one"), ended("two")]), Format::Text).contains("ENDED recreate"));
}

#[test]
fn junit_tests_have_distinct_names() {
    let other = Finding { fields: vec!["spec".into()], ..route_loop("one") };
    assert!(show(&report_of([route_loop("one"), other]), Format::Junit).contains("unchanged (2)\""));
}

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
        ..route_loop("")
    };
    (report_of([finding]), Origin { source: text(), notes: vec![text()], ..origin() })
}

#[test]
fn hostile_text_stays_text() {
    let (report, origin) = hostile();
    let view = View::new(&report, &origin).blind(Some(HOSTILE));
    let shown = |format| view.render(format).unwrap();
    for text in FORMATS.map(shown).into_iter().chain([view.top().unwrap()]) {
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
        if ["- **objects", "**Suggested"].iter().any(|start| line.starts_with(start)) {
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
        ..route_loop(namespace)
    };
    let report = report_of([huge("one"), huge("two")]);
    for format in [Format::Text, Format::Markdown, Format::Html, Format::Junit] {
        assert!(show(&report, format).contains("18,446,744,073,709,551,615 times"));
    }
}
