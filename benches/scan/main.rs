//! `churnguard scan` beside jq counting writes per user, and on ten times the log.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a broken benchmark should stop")]

mod corpus;

use std::fs::{self, File};
use std::io::{self, Read as _};
use std::process::{ChildStdin, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use churnguard_harness::table::{self, Target};
use corpus::Corpus;

const GIGABYTE: usize = 1_000_000_000;
const COUNT_WRITES: &str = r#"reduce (inputs
    | select(.verb == "create" or .verb == "update" or .verb == "patch" or .verb == "delete")
    | .user.username) as $user ({}; .[$user] += 1)"#;

struct Cost {
    wall: f64,
    cpu: f64,
    peak_mib: f64,
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.log");
    let path = path.to_str().unwrap();
    let corpus = Corpus::with_bodies();
    for (level, corpus) in [("RequestResponse", &corpus), ("Metadata", &Corpus::without_bodies())] {
        let file = File::create(path).unwrap();
        corpus.write(GIGABYTE, GIGABYTE, &file).unwrap();
        // Or the kernel would be writing it out during the run.
        file.sync_all().unwrap();
        let ours = scan(path, drop);
        let (jq, _) = measure(Command::new("jq").args(["-n", COUNT_WRITES, path]), drop);
        table::heading(&format!("scan of 1 GB at {level} level"), "jq");
        compare(&ours, &jq, Target::TimesBaseline(0.1));
    }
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
    let mut command = Command::new(env!("CARGO_BIN_EXE_churnguard"));
    let (cost, report) = measure(command.args(["scan", path, "-o", "json"]), feed);
    assert!(report.contains("\"recreate\""), "the log's loop was not found");
    cost
}

/// Runs the command to its end, and gives its cost and its output.
fn measure(command: &mut Command, feed: impl FnOnce(ChildStdin) + Send) -> (Cost, String) {
    let mut output = tempfile::tempfile().unwrap();
    let (started, cpu_before) = (Instant::now(), cpu_of_children());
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
    let cost = Cost { wall: started.elapsed().as_secs_f64(), cpu: cpu_of_children() - cpu_before, peak_mib };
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

/// User and system seconds of all children that have ended.
fn cpu_of_children() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    let ticks: f64 = fields.skip(13).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}
