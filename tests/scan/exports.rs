//! The recorded logs as platforms export them.

use churnguard_harness::exports::Export;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn every_export_gives_the_findings_of_the_log_itself() {
    let log = both_logs();
    let clean = scan(&log);
    for export in Export::ALL {
        let ran = scan(export.of(&log, "one"));
        assert_eq!(ran.findings(), FINDINGS, "{export:?}");
        assert_eq!(ran.json()["controllers"], clean.json()["controllers"], "{export:?}");
        assert_eq!(ran.notes(), clean.notes(), "{export:?}");
        assert!(!ran.stdout.contains(r#""cluster""#), "{export:?}");
    }
}

#[test]
fn a_document_larger_than_any_buffer_is_streamed() {
    // Reads make it large, and the writes come last.
    let read = main_log().lines().find(|line| line.contains(r#""verb":"get""#)).unwrap().to_owned();
    let padded = read.replace(r#""userAgent":""#, &format!(r#""userAgent":"{}"#, "x".repeat(100_000)));
    let log = joined(vec![padded; 30]) + &both_logs();
    for export in [Export::IndentedArray, Export::EventList, Export::LogsInsights] {
        let ran = scan(export.of(&log, "one"));
        assert_eq!(ran.findings(), FINDINGS, "{export:?}");
        ran.has_note(&format!("Read {} events", log.lines().count()));
        assert!(!ran.notes().contains("Skipped") && !ran.notes().contains("clusters"), "{export:?}");
    }
}

#[test]
fn firehose_may_compress_twice_and_shippers_may_quote_twice() {
    let log = both_logs();
    assert_eq!(scan(gzip(gzip(Export::Firehose.of(&log, "one")))).findings(), FINDINGS);
    let quote = |line: &str| json!({"log": format!("stdout F {line}")}).to_string();
    let twice = joined(log.lines().map(|line| quote(&quote(line))));
    assert_eq!(scan(twice).findings(), FINDINGS);
    let escaped = joined(log.lines().map(|line| json!(line).to_string().replace("\\\"", "\\u0022")));
    assert_eq!(scan(escaped).findings(), FINDINGS);
}

#[test]
fn an_event_in_an_objects_contents_is_not_an_event() {
    let mut writes = writes_to("steady");
    let inner = writes_to("unchanged");
    writes[0]["aaa"] = json!({"first in the event": inner});
    writes[0]["requestObject"]["data"] = json!({"quoted": log_of(&inner), "plain": inner});
    let ran = scan(log_of(&writes));
    assert_eq!(ran.findings(), [""; 0]);
    ran.has_note(&format!("Read {} event", writes.len()));
}

#[test]
fn clusters_in_one_export_stay_apart() {
    let log = both_logs();
    // Another cluster with the same names, versions and times.
    let twin = log.replace(r#""auditID":""#, r#""auditID":"twin-"#);
    for (export, prefix) in [
        (Export::LogsInsights, "111122223333/"),
        (Export::Firehose, "111122223333/"),
        (Export::AksStorage, "0000/group/"),
        (Export::AksEventHub, "0000/group/"),
        (Export::AksQuery, "0000/group/"),
        (Export::Elastic, ""),
        (Export::OpenShiftLogging, ""),
        (Export::Otlp, ""),
        (Export::GkeArray, "project/zone/"),
    ] {
        let (one, two) = (export.document(&log, "one"), export.document(&twin, "two"));
        let ran = scan([&one.head, &one.body, one.separator, &two.body, one.tail].concat());
        assert_eq!(ran.findings(), FINDINGS.map(|finding| [finding; 2]).concat(), "{export:?}");
        ran.has_note(&format!("Judged 2 clusters apart: {prefix}one, {prefix}two."));
        let report = ran.json();
        let in_two = |finding: &&Value| finding["cluster"] == format!("{prefix}two");
        assert_eq!(report["findings"].as_array().unwrap().iter().filter(in_two).count(), FINDINGS.len());
    }
}

#[test]
fn events_that_the_platform_cut_short_count_as_logged_without_contents() {
    let log = main_log();
    let looping =
        log.lines().filter(|line| line.contains(r#""name":"looping""#) && line.contains("responseObject"));
    let (mut stored, mut tailed) = (String::new(), String::new());
    for (line, event) in looping.map(|line| (line, events(line).next().unwrap())) {
        let (cut, time) = (&line[..line.find("responseObject").unwrap() + 40], &event["stageTimestamp"]);
        stored += &joined([json!({"properties": {"log": cut}, "time": time}).to_string()]);
        tailed += &joined([format!("{} stream {cut}", time.as_str().unwrap())]);
    }
    let skipped = edited(&log_of(&writes_to("looping")), |event| {
        event["responseObject"] = "skipped-too-big-size-object".into();
    });
    let labelled = edited(&log_of(&writes_to("looping")), |event| {
        event["annotations"] = json!({"audit.k8s.io/truncated": "true"});
    });
    let tables = [Export::AksTable, Export::AksQuery].map(|export| export.of(&skipped, "one"));
    for export in [stored, tailed, skipped, Export::GkeSink.of(&labelled, "one")].into_iter().chain(tables) {
        let ran = scan(export);
        assert_eq!(ran.findings(), ["recreate x3 operator looping unproven"]);
        ran.has_note("The platform cut short or left out the objects of");
        assert!(!ran.notes().contains("damaged") && !ran.notes().contains("at RequestResponse"));
    }
}

#[test]
fn a_document_that_breaks_off_is_read_up_to_there_and_is_never_quiet() {
    let quiet = log_of(&writes_to("steady")).repeat(3);
    for export in [Export::IndentedArray, Export::EventList, Export::FilterLogEvents, Export::GkeArray] {
        let whole = export.of(&quiet, "one");
        assert_eq!(scan_with(&whole, "--check").code, 0, "{export:?}");
        let ran = scan_with(&whole[..whole.len() - 200], "--check");
        assert!(ran.code == 2 && ran.stdout.contains("damaged"), "{export:?}: {ran:?}");
    }
}

#[test]
fn gke_dry_runs_and_other_services_are_left_out() {
    let dry = edited(&log_of(&writes_to("unchanged")), |event| event["requestURI"] = "/?dryRun=All".into());
    let other = json!({"protoPayload": {"serviceName": "compute.googleapis.com", "methodName": "v1.disks.delete"}, "timestamp": "2025-03-01T09:00:00Z"});
    let log = Export::GkeSink.of(&(dry + &log_of(&writes_to("steady"))), "one") + &other.to_string();
    let ran = scan_with(log, "--check");
    assert!(ran.code == 0 && ran.stdout.contains("No churn found"), "{ran:?}");
    scan(other.to_string()).failed("other Google services");
}

#[test]
fn gke_does_not_say_that_an_apply_created_its_object() {
    let applied = edited(&log_of(&writes_to("looping")), |event| {
        if event["verb"] == "create" {
            event["verb"] = "patch".into();
        }
    });
    assert_eq!(scan(Export::GkeSink.of(&applied, "one")).findings(), ["recreate x3 operator looping"]);
}
