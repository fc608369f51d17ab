//! What people type out of habit from kubectl, and living with findings: `--since`, `--watch` and `--baseline`.

use std::fs;

use serde_json::{Value, json};

use super::{assert_one_sentence, assert_says, running_check::Check};
use crate::harness::*;

/// A namespace in which `recreator` has looped, once its report shows that.
async fn with_a_loop(name: &str) -> (Namespace<'static>, Actor) {
    let ns = Namespace::shared(name, "").await;
    let recreator = ns.controller("recreator").await;
    faults::recreate_route(&recreator, 3).await;
    shared().await.guard.current_report().await;
    (ns, recreator)
}

async fn typed(ns: &Namespace<'_>, line: &str) -> Ran {
    ns.plane.churnguard(&line.replace("NS", &ns.name).split(' ').collect::<Vec<_>>()).await
}

#[tokio::test]
async fn kubectls_flags_and_formats_work() {
    let (ns, recreator) = with_a_loop("habits").await;
    let report_name = churnguard::cluster::ChurnReport::name_for(&recreator.name);
    for (line, phrase) in [
        ("top -A", "/recreator high"),
        ("-n NS top", "habits/recreator high 3"),
        ("--context test -n NS top -o wide", "WASTED STORED/HOUR NAMESPACES TIMELINE"),
        ("report NS/recreator", "1 problem: 1 high"),
        (&format!("report churnreport.churnguard.dev/{report_name}"), "1 problem: 1 high"),
        ("report -n NS --kind no-op", "The filters left out"),
        ("report -n NS --as reader --as-group system:masters", "1 problem: 1 high"),
        ("report -A -n nowhere --controller NS/recreator", "1 problem: 1 high"),
        (&format!("report -n NS -s {} --request-timeout 30", ns.plane.url()), "1 problem: 1 high"),
        ("version", concat!("churnguard ", env!("CARGO_PKG_VERSION"))),
    ] {
        assert_says(&typed(&ns, line).await, 0, &[phrase]);
    }
    assert_one_sentence(&typed(&ns, "top --as nobody").await, r#"User "nobody" cannot list"#);
    assert_one_sentence(&typed(&ns, "top --token wrong").await, "did not accept these credentials");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let to_silent = format!("top --server https://{} --request-timeout 1s", silent.local_addr().unwrap());
    let given_up = typed(&ns, &to_silent).await;
    assert_one_sentence(&given_up, "cannot reach the API server");
    assert!(!given_up.stderr.contains("no answer in 35 s"), "{}", given_up.stderr);
    assert_says(
        &typed(&ns, "report NS/recreatr").await,
        0,
        &["Could not tell", "The nearest is habits/recreator"],
    );

    let rows = typed(&ns, "top -n NS --no-headers").await.ok();
    assert!(rows.starts_with("habits/recreator ") && rows.lines().count() == 1, "{rows}");
    assert_eq!(typed(&ns, "top -n NS --kind hot --no-headers").await.ok(), "");

    let json: Value = serde_json::from_str(&typed(&ns, "top -n NS -o json").await.ok()).unwrap();
    let yaml: Value = serde_saphyr::from_str(&typed(&ns, "report -n NS -o yaml").await.ok()).unwrap();
    for document in [json, yaml] {
        let finding = &document["findings"][0];
        assert_eq!((&finding["controller"], &finding["count"]), (&json!(recreator.name), &json!(3)));
    }
}

#[tokio::test]
async fn since_shows_whether_a_fix_worked_and_watch_shows_a_relapse() {
    let (ns, recreator) = with_a_loop("habits-since").await;
    let since_fix = format!("top -n NS --since {}", jiff::Timestamp::now());
    assert_says(&typed(&ns, "report -n NS --since 1h").await, 0, &["1 problem since"]);
    shared().await.guard.current_report().await;
    assert_says(
        &typed(&ns, &since_fix).await,
        0,
        &["No churn found since", "--since left out 1 earlier finding"],
    );
    let future = typed(&ns, "top -n NS --since 2999-01-01").await;
    assert_says(&future, 0, &["Could not tell", "do not reach into that period"]);

    let mut command = ns.plane.command(tools::churnguard());
    let watching = Process::spawn(command.args(["top", "-w", "-n", &ns.name]), &scratch("top").join("log"));
    let shows = async |row: &str| {
        watching.log().split_whitespace().collect::<Vec<_>>().join(" ").contains(row).then_some(())
    };
    eventually("the first table", async || shows("recreator high 3 ").await).await;
    faults::recreate_route(&recreator, 1).await;
    eventually("the second table", async || shows("recreator high 5 ").await).await;
    assert_says(&typed(&ns, &since_fix).await, 0, &["habits-since/recreator high"]);
}

#[tokio::test]
async fn check_passes_a_known_problem_in_another_namespace_and_fails_a_new_one() {
    let (earlier, _) = with_a_loop("habits-earlier").await;
    let dir = scratch("baseline");
    fs::write(dir.join("baseline.json"), typed(&earlier, "report -n NS -o json").await.ok()).unwrap();

    let ns = Namespace::shared("habits-later", "").await;
    let recreator = ns.controller("recreator").await;
    let flags =
        ["-n", &ns.name, "--baseline", &dir.join("baseline.json").display().to_string()].map(String::from);
    let flags = flags.each_ref().map(String::as_str);

    let check = Check::start(ns.plane, &flags).await;
    faults::recreate_route(&recreator, 5).await;
    let (ran, junit) = check.finish().await;
    assert_says(&ran, 0, &["No new churn found", "Known from the baseline: - recreate: routes"]);
    assert!(junit.contains(r#"failures="0" errors="0" skipped="1""#), "{junit}");

    let check = Check::start(ns.plane, &flags).await;
    faults::update_deployment(&recreator, 6).await;
    assert_says(&check.finish().await.0, 1, &["1 new problem: 1 low", "no_op: deployments.apps"]);
}
