//! Sample findings, and snapshots of every format.

mod evidence;
mod hostile;

use insta::assert_snapshot;
use jiff::Timestamp;

use super::view::QUIET;
use super::*;
use crate::report::{
    Cause, Controller, Cost, FieldValues, Finding, FindingKind, Mismatch, RecentWrite, Report, Severity,
    Suspect, Timeline, Totals, UnderEnforce,
};

const FORMATS: [Format; 6] =
    [Format::Text, Format::Json, Format::Yaml, Format::Markdown, Format::Html, Format::Junit];

fn origin() -> Origin {
    Origin { input: "context prod".into(), now: at("10:15:00"), ..Origin::default() }
}

fn at(clock: &str) -> Timestamp {
    format!("2026-03-04T{clock}Z").parse().unwrap()
}

fn timeline(start: &str, counts: &[u32]) -> Timeline {
    Timeline { start: at(start), step_seconds: 60, counts: counts.into() }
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
    let write = |clock, verb: &str| RecentWrite {
        time: at(clock),
        verb: verb.into(),
        writer: format!("system:serviceaccount:{namespace}:control-plane-operator"),
        object: "ignition-server".into(),
        ..RecentWrite::default()
    };
    Finding {
        recent: vec![write("10:14:58.458", "delete"), write("10:14:58.5", "create")],
        timeline: timeline("10:00:00", &[2, 8, 15, 30, 20, 15, 15, 0, 30, 15, 15, 15, 15, 15, 15]),
        cost: Cost {
            requests_per_hour: 900.0,
            stored_bytes_per_hour: 720e3,
            stored_bytes: 180_000,
            rollouts: 0,
            missing_seconds: 4.7,
        },
        under_enforce: Some(UnderEnforce::Rejected),
        under_enforce_reason: "It comes back within seconds, again and again.".into(),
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
    let findings = Vec::from_iter(findings);
    let totals = |f: &Finding| Totals { no_op: f.count, changed: 25, ..Totals::default() };
    let mut controllers: Vec<_> =
        findings.iter().map(|f| Controller { name: f.controller.clone(), totals: totals(f) }).collect();
    controllers.dedup_by(|a, b| a.name == b.name);
    Report { controllers, findings }
}

fn sample() -> Report {
    let others = [
        Finding {
            objects: vec!["a".into(), "b".into()],
            object_count: 100,
            subresource: Some("status".into()),
            fields: vec!["status.memory".into()],
            suspects: Some(vec![Suspect {
                field: "status.memory".into(),
                mismatch: Mismatch::Respelled,
                sent: Some("2048Mi".into()),
                stored: Some("2Gi".into()),
                webhook: None,
            }]),
            ..finding(FindingKind::NoOp, "ops:workers", "workers.example.com", 9000)
        },
        Finding {
            severity: Severity::Medium,
            field_manager: Some("shop-operator".into()),
            opponent: Some("system:serviceaccount:kube-system:horizontal-pod-autoscaler".into()),
            fields: vec!["spec.replicas".into()],
            values: vec![FieldValues { field: "spec.replicas".into(), value: "1".into(), other: "2".into() }],
            recent: ["autoscaler", "system:serviceaccount:ops:shop"]
                .map(|writer| RecentWrite {
                    time: at("10:14:58.5"),
                    verb: "update".into(),
                    writer: writer.into(),
                    object: "web".into(),
                    fields: vec!["spec.replicas".into()],
                    audit_id: None,
                })
                .into(),
            cost: Cost { rollouts: 60, ..Cost::default() },
            under_enforce: Some(UnderEnforce::Allowed),
            under_enforce_reason: "Each write is a real change.".into(),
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
            cluster: Some("prod-eu".into()),
            recent: vec![RecentWrite {
                time: at("10:14:58.5"),
                verb: "patch".into(),
                writer: "alice".into(),
                object: "web".into(),
                fields: ["a", "b", "c", "d"].map(String::from).into(),
                audit_id: Some("0b9e1c52-abcd-4e6f-8a3b-0123456789ab".into()),
            }],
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
    View::new(report, &origin()).top(TopLayout::default())
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn formats() {
    assert_snapshot!("text", show(&sample(), Format::Text));
    assert_snapshot!("top", top(&sample()));
    assert_snapshot!(
        "top_wide",
        View::new(&sample(), &origin()).top(TopLayout { wide: true, no_headers: false })
    );
    let two = report_of([route_loop("one"), route_loop("two")]);
    assert_snapshot!("markdown", show(&two, Format::Markdown));
    assert_snapshot!("junit", show(&two, Format::Junit));
    let one = report_of([route_loop("one")]);
    assert_snapshot!("yaml", show(&one, Format::Yaml));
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
            let text = view.render(Format::Text).unwrap();
            assert_eq!(
                (text.contains('\x1b'), view.top(TopLayout::default()).contains('\x1b')),
                (colour, colour)
            );
            assert!(text.lines().all(|line| console::measure_text_width(line) <= width.into()), "{text}");
        }
    }
}

#[test]
fn quiet_says_that_reads_are_not_watched_and_blind_never_says_quiet() {
    let (report, origin) = (Report::default(), origin());
    assert!(
        View::new(&report, &origin)
            .below_top()
            .unwrap()
            .contains("reads (get, list and watch) are not watched")
    );
    for format in FORMATS {
        let blind = View::new(&report, &origin).blind(Some("The guard died.")).render(format).unwrap();
        assert!(blind.contains("The guard died.") && !blind.contains("No churn"), "{blind}");
        assert_eq!(blind.contains("<error"), format == Format::Junit);
        assert_eq!(show(&report, format).contains(QUIET), ![Format::Json, Format::Yaml].contains(&format));
    }
}

#[test]
fn only_the_same_finding_of_same_named_accounts_is_one_problem() {
    let loops = || (0..200).map(|n| route_loop(&format!("hosted-{n}")));
    let report = report_of(loops());
    assert!(show(&report, Format::Text).starts_with("1 problem: 1 high."));
    assert_eq!(top(&report).lines().count(), 2);
    assert!(words(&top(&report)).contains("45,000 3,000 1s rejected recreate routes in 200 namespaces"));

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
        text.contains("450 times, now 15 a minute") && text.contains("ongoing, but over in 1 place"),
        "{text}"
    );
    assert!(show(&report_of([ended("one"), ended("two")]), Format::Text).contains("ENDED recreate"));
}

#[test]
fn junit_tests_have_distinct_names() {
    let other = Finding { fields: vec!["spec".into()], ..route_loop("one") };
    assert!(show(&report_of([route_loop("one"), other]), Format::Junit).contains("unchanged (2)\""));
}

#[test]
fn a_row_of_top_is_one_line_on_any_terminal() {
    let name = "openshift-cluster-node-tuning-operator:cluster-node-tuning-operator-controller-manager";
    let (report, origin) = (report_of([finding(FindingKind::NoOp, name, "secrets", 9)]), origin());
    let view = View::new(&report, &origin).on(Terminal { width: 60, colour: false });
    let rows = view.top(TopLayout { wide: false, no_headers: true });
    assert_eq!(words(&rows), format!("{} low 9 0.6 1s - no_op secrets", name.replace(':', "/")));
    assert_eq!(rows.lines().count(), 1);
}
