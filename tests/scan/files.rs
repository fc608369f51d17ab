//! Logs as people save, ship and damage them.

use crate::support::*;

#[test]
fn a_log_as_people_save_it_reads_like_a_clean_one() {
    let log = both_logs();
    let clean = scan(&log);
    assert_eq!(clean.findings(), FINDINGS);

    let before = |prefix: &str| joined(log.lines().map(|line| [prefix, line].concat()));
    let utf16 = format!("\u{feff}{log}");
    let (head, tail) = log.split_at(log.len() / 2);
    let variants: [(&str, Vec<u8>); 18] = [
        ("CRLF", log.replace('\n', "\r\n").into()),
        ("CR alone", log.replace('\n', "\r").into()),
        ("tabs between events", log.replace('\n', "\t").into()),
        ("wrapped", joined(log.lines().map(|line| format!(r#"{{"event":{line}}},"#))).into()),
        (
            "wrapped by a log shipper",
            joined(log.lines().map(|line| format!(r#"{{"ts":1,"log":{line}}}"#))).into(),
        ),
        ("BOM", format!("\u{feff}{log}").into()),
        ("BOMs of joined files", before("\u{feff}").into()),
        ("UTF-16", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("blank lines", log.replace('\n', "\n\n \t\n").into()),
        ("no last line feed", log.trim_end().into()),
        ("a cut-off last line", [&log, &log[..300]].concat().into()),
        ("a node's name", before("master-0.example.test ").into()),
        ("a time", before("2025-03-01T09:30:00.000Z\tstream {1} ").into()),
        ("keys in another order", edited(&log, |_| ()).into()),
        ("numbers with a point", log.replace(r#""code":200"#, r#""code":200.0"#).into()),
        ("numbers as text", log.replace(r#""code":200"#, r#""code":"200""#).into()),
        ("gzip", gzip(&log)),
        ("gzip in several members", [gzip(head), gzip(tail)].concat()),
    ];
    for (name, variant) in variants {
        let ran = scan(variant);
        assert_eq!(ran.findings(), FINDINGS, "{name}");
        assert_eq!(ran.notes(), clean.notes(), "{name}");
    }
}

#[test]
fn standard_input_and_pipes_may_be_compressed() {
    let folder = Folder::new().with("main.gz", gzip(main_log())).with("aggregated.log", aggregated_log());
    for command in
        ["scan - aggregated.log -o json < main.gz", "cat main.gz | scan aggregated.log /dev/stdin -o json"]
    {
        assert_eq!(folder.sh(command).findings(), FINDINGS, "{command}");
    }
}

#[test]
fn a_must_gather_is_searched_for_its_logs() {
    let ran = Folder::new()
        .with("gather/image/audit_logs/kube-apiserver/m0-audit.log.gz", gzip(main_log()))
        .with("gather/image/audit_logs/kube-apiserver/m1-audit.log.gz", gzip(""))
        .with("gather/image/audit_logs/kube-apiserver/m0-termination.log.gz", gzip("I0301 stopping\n"))
        .with("gather/image/audit_logs/kube-apiserver.audit_logs_listing", "m0 audit.log\n")
        .with("gather/image/audit_logs/openshift-apiserver/000000", aggregated_log())
        .with("gather/image/namespaces/shop/pods.yaml", "kind: Pod\n".repeat(50_000))
        .sh("scan gather -o json");
    assert_eq!(ran.findings(), FINDINGS);
    let passed_over = ran.notes().replace(&scan(both_logs()).notes(), "");
    assert!(passed_over.starts_with("Passed over 3 files with no sign of an audit event"), "{passed_over}");
    assert!(passed_over.contains("pods.yaml"), "{passed_over}");
}

#[test]
fn a_file_in_a_folder_is_read_to_its_end_whatever_it_begins_with() {
    let late = "I0301 starting\n".repeat(30_000) + &both_logs();
    assert_eq!(Folder::new().with("b/stdout.txt", late).sh("scan b -o json").findings(), FINDINGS);
}

/// A search that went on to the line's end for each opening would take hours here.
#[test]
fn a_line_of_cut_off_openings_hides_no_event_after_it() {
    let log = both_logs();
    for length in [46, 90, 137] {
        let ran = scan(log[..length].repeat((1 << 20) / length) + &log);
        assert_eq!(ran.findings(), FINDINGS, "{length}");
    }
}

#[test]
fn lines_that_are_not_events_are_counted_and_placed() {
    let log = both_logs();
    let mut lines: Vec<_> = log.lines().collect();
    let deep = format!(r#"{{"requestObject":{}"#, "[".repeat(300_000));
    lines.insert(4, "-- Logs begin at Mon 2025-03-01 --");
    lines.insert(50, r#"{"level":"info","msg":"another program's line"}"#);
    lines.insert(90, &log[..400]);
    lines.insert(99, &deep);
    lines.insert(120, &log[200..log.find('\n').unwrap()]);
    let ran = scan(joined(lines));
    assert_eq!(ran.findings(), FINDINGS);
    ran.has_note("Skipped 2 lines with no audit event; the first is line 5 of audit.log.");
    ran.has_note("Skipped 2 lines with a damaged event; the first is line 91 of audit.log.");
}

#[test]
fn an_event_is_found_after_one_that_was_cut_off_on_the_same_line() {
    let log = both_logs();
    let glued = joined(log.lines().map(|line| [&log[..400], line].concat()));
    assert_eq!(scan(glued).findings(), FINDINGS);
}

#[test]
fn an_event_past_the_limit_is_skipped_and_later_lines_keep_their_numbers() {
    let long = format!(r#"{{"auditID":"1","responseObject":"{}"}}"#, "x".repeat(16 << 20));
    let ran = scan(format!("\n{long}\nnoise\n{}", both_logs()));
    assert_eq!(ran.findings(), FINDINGS);
    ran.has_note("Skipped 1 line with an event longer than 16 MiB; the first is line 2 of audit.log.");
    ran.has_note("Skipped 1 line with no audit event; the first is line 3 of audit.log.");
}

#[test]
fn gzip_that_breaks_off_is_read_up_to_there() {
    let packed = gzip(both_logs() + &main_log());
    let ran = scan(&packed[..packed.len() - 500]);
    assert_eq!(ran.findings(), FINDINGS);
    ran.has_note("gzip data is cut off or damaged; the first is audit.log.");
}

#[test]
fn a_file_in_another_format_is_an_error_that_says_so() {
    let tar = [&[0; 257][..], b"ustar\0", &[0; 249], main_log().as_bytes()].concat();
    let cases: [(Vec<u8>, &str); 17] = [
        ("".into(), "it is empty"),
        ("\r\n\n".into(), "it is empty"),
        ("kind: Pod\n".into(), "expected audit.k8s.io/v1 events"),
        (r#"{"kind":"Event","apiVersion":"v1","reason":"Pulled"}"#.into(), "expected audit.k8s.io/v1 events"),
        (r#"2025-03-01T09:30:00Z AUDIT: id="1" method="update""#.into(), "legacy format"),
        (csv().into(), "it is CSV"),
        ("---\ninsertId: a\nprotoPayload:\n  serviceName: k8s.io\n".into(), "--format=json"),
        (r#"{"columns":["AuditId","StageReceivedTime","Verb"],"rows":[]}"#.into(), "without column names"),
        (r#"{"awslogs":{"data":"H4sI"}}"#.into(), "in base64"),
        ("[]\n".into(), "an empty list"),
        (r#"{"events": [], "searchedLogStreams": []}"#.into(), "the export matched none"),
        (r#"{"ts":1,"log":{"auditID":"1","kind":"Event"}}"#.into(), "lack members"),
        (main_log()[..400].into(), "cut off"),
        ("PAR1".into(), "Parquet"),
        (gzip(tar), "unpack it"),
        (b"\x28\xb5\x2f\xfd\x04".into(), "decompress it first"),
        (b"\x1f\x8b not gzip after all".into(), "gzip data is damaged"),
    ];
    for (contents, why) in cases {
        let folder = Folder::new().with("good.log", main_log()).with("bad", contents);
        for command in ["scan bad", "scan good.log bad"] {
            let ran = folder.sh(command);
            ran.failed("bad holds no audit events");
            ran.failed(why);
        }
    }
}

#[test]
fn a_missing_file_and_a_folder_without_logs_are_errors() {
    let folder = Folder::new().with("bundle/notes.txt", "nothing here\n");
    folder.sh("scan absent.log").failed("cannot read absent.log: No such file");
    folder.sh("scan bundle").failed("bundle holds no audit events: no file in it");
    folder.sh("scan -").failed("standard input holds no audit events: it is empty");
}

#[test]
fn a_log_in_a_folder_that_cannot_be_read_is_named() {
    let folder = Folder::new().with("bundle/audit-\u{1b}[2J.log", "old AUDIT: id=\"1\"\n");
    let alone = folder.sh("scan bundle");
    alone.failed("legacy format");
    assert!(!alone.stderr.contains('\u{1b}'));

    let beside = folder.with("bundle/audit.log", both_logs()).sh("scan bundle -o json");
    assert_eq!(beside.findings(), FINDINGS);
    beside.has_note("Skipped 1 file with no audit events");
}

#[test]
fn every_archive_and_related_format_in_a_folder_is_named() {
    let tar = [&[0; 257][..], b"ustar\0", &[0; 249]].concat();
    let notes = Folder::new()
        .with("b/audit.log", both_logs())
        .with("b/master2.tar.gz", gzip(&tar))
        .with("b/master3.tar", &tar)
        .with("b/kube-apiserver-2.csv", csv())
        .with("b/m6.bin", b"\x01\0\x02")
        .with("b/m4.bz2", "BZh11AY&SY")
        .with("b/m5.gz", b"\x1f\x8b torn")
        .with("b/events.json", r#"{"kind":"EventList","apiVersion":"v1"}"#)
        .sh("scan b -o json")
        .notes();
    for name in ["master2.tar.gz", "master3.tar", "kube-apiserver-2.csv", "m6.bin", "m4.bz2", "m5.gz"] {
        assert!(notes.contains(name), "no {name} in {notes}");
    }
    assert!(notes.contains("Passed over 1 file with no sign of an audit event: b/events.json"), "{notes}");
}

#[test]
fn links_to_folders_are_followed() {
    let folder = Folder::new().with("b/audit.log", main_log()).with("elsewhere/audit.log", aggregated_log());
    let ran = folder.sh("ln -s ../elsewhere b/m2; ln -s . b/loop; ln -s gone b/dead; scan b -o json");
    assert_eq!(ran.findings(), FINDINGS);
    ran.has_note("b/dead");
    folder.sh("ln -s gone b/audit-1.log; scan b").failed("audit-1.log");
}

/// As the console of Logs Insights saves its results.
fn csv() -> String {
    joined(main_log().lines().map(|line| format!(r#"2025-03-01,"{}""#, line.replace('"', r#""""#))))
}
