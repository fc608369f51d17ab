//! `--baseline`, from file to exit code. `baseline-0.1.0.json` is what 0.1.0 reports for the recorded logs.

use serde_json::Value;

use crate::support::{Folder, both_logs, edited, joined};

const OF_0_1_0: &str = include_str!("baseline-0.1.0.json");

fn without(log: &str, object: &str) -> String {
    joined(log.lines().filter(|line| !line.contains(&format!(r#""name":"{object}""#))))
}

#[test]
fn a_report_of_0_1_0_knows_its_problems_in_any_namespace() {
    let elsewhere = both_logs()
        .replace(r#""namespace":"shop""#, r#""namespace":"e2e-x7k2p""#)
        .replace("namespaces/shop/", "namespaces/e2e-x7k2p/")
        .replace("serviceaccount:shop:", "serviceaccount:e2e-x7k2p:");
    let folder = Folder::new().with("audit.log", elsewhere).with("old.json", OF_0_1_0);
    assert_eq!(folder.sh("scan audit.log --check").code, 1);
    let ran = folder.sh("scan audit.log --check --baseline old.json");
    assert_eq!(ran.code, 0, "{ran:?}");
    assert!(ran.stdout.starts_with("No new churn found") && !ran.stdout.contains("Gone"), "{ran:?}");
}

#[test]
fn a_new_problem_fails_a_mended_one_is_named_and_the_output_is_the_next_baseline() {
    let folder = Folder::new()
        .with("before.log", without(&both_logs(), "unchanged"))
        .with("after.log", without(&both_logs(), "cart"));
    folder.sh("scan before.log -o json > first.json");
    let ran = folder.sh("scan after.log --check --baseline first.json");
    let (new, gone) = ran.stdout.split_once("Gone since the baseline").unwrap();
    assert_eq!(ran.code, 1);
    assert!(new.starts_with("1 new problem: 1 low.\n\nLOW no_op") && gone.contains("cosmetic"), "{ran:?}");

    let narrowed = folder.sh("scan after.log --check --baseline first.json --kind fight");
    assert!(narrowed.code == 0 && !narrowed.stdout.contains("Gone"), "{narrowed:?}");

    let next = "scan after.log --baseline first.json -o json > second.json";
    let report = folder.sh(&format!("{next}; scan after.log --check --baseline second.json -o json")).json();
    let count = |list: &Value| list.as_array().unwrap().len();
    assert_eq!(
        [&report["findings"], &report["baseline"]["known"], &report["baseline"]["gone"]].map(count),
        [0, 6, 0]
    );
}

#[test]
fn a_log_that_cannot_tell_passes_nothing_and_calls_nothing_gone() {
    let reads = edited(&both_logs(), |event| event["verb"] = "get".into());
    let folder = Folder::new().with("audit.log", reads).with("old.json", OF_0_1_0);
    let ran = folder.sh("scan audit.log --check --baseline old.json");
    assert!(ran.code == 2 && !ran.stdout.contains("Gone"), "{ran:?}");
}

#[test]
fn a_baseline_that_cannot_be_read_is_an_error_and_not_an_empty_one() {
    let folder = Folder::new().with("audit.log", both_logs());
    folder.sh("scan audit.log --check --baseline missing.json").failed("No such file");
    folder.sh("scan audit.log --check --baseline audit.log").failed("not the output of `-o json`");
}
