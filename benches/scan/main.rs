//! `churnguard scan` beside jq counting writes per user, and on ten times the log.
//!
//! `cargo bench --bench scan -- PART...` runs only some of: native, exports, streams.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a broken benchmark should stop")]

mod corpus;

use std::fs;
use std::io::{self, Read as _};
use std::process::{ChildStdin, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use churnguard_harness::exports::Export;
use churnguard_harness::table::{self, Target};
use churnguard_harness::tools;
use corpus::Corpus;

const GIGABYTE: usize = 1_000_000_000;
/// jq holds a whole document in memory, at several times its size.
const EXPORT_BYTES: usize = GIGABYTE / 5;
const PARTS: [&str; 3] = ["native", "exports", "streams"];

struct Cost {
    wall: f64,
    cpu: f64,
    peak_mib: f64,
}

fn main() {
    let mut parts: Vec<_> = std::env::args().filter(|part| PARTS.contains(&&**part)).collect();
    if parts.is_empty() {
        parts = PARTS.map(String::from).into();
    }
    for part in parts {
        match &*part {
            "native" => native(),
            "exports" => exports(),
            _ => streams(),
        }
    }
}

fn native() {
    for (what, corpus) in [
        ("at RequestResponse level", Corpus::with_bodies()),
        ("at Metadata level", Corpus::without_bodies()),
        ("of nothing but writes", Corpus::only_writes()),
    ] {
        beside_jq(&format!("scan of 1 GB {what}"), &corpus, GIGABYTE, ".", 10.0);
    }
}

fn exports() {
    for export in Export::ALL {
        let title = format!("scan of 200 MB as {export:?}");
        beside_jq(&title, &Corpus::exported(export), EXPORT_BYTES, events_in(export), 5.0);
    }
}

/// A jq filter from each document to its events, with at least their verb and user.
fn events_in(export: Export) -> &'static str {
    match export {
        Export::IndentedArray => ".[]",
        Export::EventList => ".items[]",
        Export::FilterLogEvents => ".events[].message | fromjson",
        Export::LogsInsights => ".results[][0].value | fromjson",
        Export::Firehose => ".logEvents[].message | fromjson",
        Export::AksStorage => ".properties.log | fromjson",
        Export::AksEventHub => ".records[].properties.log | fromjson",
        Export::AksTable => "{verb: .Verb, user: .User}",
        Export::AksQuery => ".[] | {verb: .Verb, user: (.User | fromjson)}",
        Export::Elastic => ".kubernetes.audit",
        Export::OpenShiftLogging => ".",
        Export::Otlp => ".resourceLogs[].scopeLogs[].logRecords[].body.stringValue | fromjson",
        Export::GkeArray | Export::GkeSink => {
            r#"if type == "array" then .[] else . end | .protoPayload
            | {verb: (.methodName | split(".")[-1]), user: {username: .authenticationInfo.principalEmail}}"#
        }
    }
}

fn beside_jq(title: &str, corpus: &Corpus, bytes: usize, events: &str, times_as_fast: f64) {
    let file = tempfile::NamedTempFile::new().unwrap();
    corpus.write(bytes, bytes, file.as_file()).unwrap();
    // Or the kernel would be writing it out during the run.
    file.as_file().sync_all().unwrap();
    let path = file.path().to_str().unwrap();
    let count_writes = format!(
        r#"reduce (inputs | {events}
        | select(.verb == "create" or .verb == "update" or .verb == "patch" or .verb == "delete")
        | .user.username) as $user ({{}}; .[$user] += 1)"#
    );
    let ours = scan(path, drop);
    let (jq, counts) = measure(Command::new("jq").args(["-n", &count_writes, path]), drop);
    assert!(counts.contains("system:"), "jq counted no writes");
    table::heading(title, "jq");
    compare(&ours, &jq, Target::TimesBaseline(1.0 / times_as_fast));
}

/// Memory must not follow the length of the log.
fn streams() {
    let array = Corpus::exported(Export::IndentedArray);
    let [small, large] = [GIGABYTE / 10, GIGABYTE]
        .map(|bytes| scan("-", |pipe| array.write(bytes, GIGABYTE / 10, pipe).unwrap()));
    table::heading("scan of one indented array of 1 GB from a pipe", "100 MB");
    compare(&large, &small, Target::None);

    let corpus = Corpus::with_bodies();
    let piped = |bytes, cluster| scan("-", |pipe| corpus.write(bytes, cluster, pipe).unwrap());
    for (what, [small, large]) in [
        ("the same 30 tenants", [GIGABYTE / 10; 2]),
        ("ten times the tenants", [GIGABYTE, 10 * GIGABYTE]),
        ("300 tenants, once and ten times over", [GIGABYTE; 2]),
    ] {
        table::heading(&format!("scan of 10 GB from a pipe, {what}"), "1 GB");
        compare(&piped(10 * GIGABYTE, large), &piped(GIGABYTE, small), Target::None);
    }
}

fn compare(cost: &Cost, baseline: &Cost, time: Target) {
    table::row("time", "s", cost.wall, Some(baseline.wall), time);
    table::row("CPU", "s", cost.cpu, Some(baseline.cpu), Target::None);
    table::row("peak memory", "MiB", cost.peak_mib, Some(baseline.peak_mib), Target::Absolute(200.0));
}

fn scan(path: &str, feed: impl FnOnce(ChildStdin) + Send) -> Cost {
    let mut command = Command::new(tools::churnguard());
    let (cost, report) = measure(command.args(["scan", path, "-o", "json"]), feed);
    assert!(report.contains("\"recreate\""), "the log's loop was not found");
    cost
}

/// Runs the command to its end, and gives its cost and its output.
fn measure(command: &mut Command, feed: impl FnOnce(ChildStdin) + Send) -> (Cost, String) {
    let mut output = tempfile::tempfile().unwrap();
    let (started, cpu_before) = (Instant::now(), churnguard_harness::table::cpu_of_children());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(output.try_clone().unwrap())
        .spawn()
        .expect("jq should be installed");
    let mut peak_mib = 0.0;
    let pipe = child.stdin.take().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| feed(pipe));
        while child.try_wait().unwrap().is_none() {
            peak_mib = high_water_mib(child.id()).unwrap_or(peak_mib);
            thread::sleep(Duration::from_millis(2));
        }
    });
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    let cost = Cost {
        wall: started.elapsed().as_secs_f64(),
        cpu: churnguard_harness::table::cpu_of_children() - cpu_before,
        peak_mib,
    };
    let mut text = String::new();
    io::Seek::rewind(&mut output).unwrap();
    output.read_to_string(&mut text).unwrap();
    (cost, text)
}

fn high_water_mib(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.split("VmHWM:").nth(1)?.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}
