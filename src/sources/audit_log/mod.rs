//! Audit events in: finds churn in API server audit logs, with the engine that the guard uses.
//!
//! The first pass finds the writes in all inputs (`read`, `find`, `parse`) and sorts them by time (`sort`).
//! The second merges them, drops copies, and hands each to the replay (`judge`). Every buffer on the
//! way has a bound, and an object is forgotten after its last write, so memory does not grow with the
//! length of the log.

mod clusters;
mod error;
mod find;
mod judge;
mod logged_write;
mod parse;
mod period;
mod read;
mod sort;
mod threads;

use std::io;
use std::path::PathBuf;

use indicatif::ProgressBar;
use jiff::Timestamp;

pub use error::ScanError;
pub use find::entry::{SkippedLines, SkippedText};
pub use judge::JudgedCounts;
pub use period::Moment;
pub use read::contents::Contents;
pub use read::counts::InputCounts;

use crate::engine::{Engine, EngineOptions, Now};
use crate::policy::Config;
use crate::replay::{Replay, StateStore as _};
use crate::report::{Dropped, Report, Seen};
use clusters::ClusterNames;
use judge::{SortedLog, SpillingStore};
use read::collect::SortedRuns;
use read::inputs;
use sort::last_writes::{LastPuts, LastWrites};
use sort::merge::Merge;
use sort::spill::Spill;

/// What to scan.
#[derive(Default)]
pub struct Scan<'a> {
    /// Files, folders, or `-` for standard input.
    pub paths: &'a [PathBuf],
    pub since: Option<Moment>,
    pub until: Option<Moment>,
    /// Whether findings show values that might be secret.
    pub show_values: bool,
}

/// What a scan found.
pub struct Scanned {
    pub report: Report,
    /// The end of the period that was judged.
    pub end: Timestamp,
    pub contents: Contents,
    /// The clusters that the inputs name.
    pub clusters: Vec<String>,
    pub judged: JudgedCounts,
    /// The names among the writes that were judged.
    pub seen: Seen,
    /// What the engines had no room for.
    pub dropped: Dropped,
    /// Whether the last state of an object had to be forgotten for lack of room.
    pub forgot_states: bool,
}

impl Scan<'_> {
    /// Shows each cluster's writes to an engine of its own, made from `config` and `key`. `progress`
    /// counts the bytes read, and then those judged.
    pub fn run(&self, config: &Config, key: [u8; 16], progress: &ProgressBar) -> Result<Scanned, ScanError> {
        let (inputs, not_files) = inputs::list(self.paths)?;
        let spill = Spill::new().map_err(ScanError::Sort)?;
        progress.set_message("Reading");
        if let Some(size) = inputs.iter().map(|input| input.size).sum() {
            progress.set_length(size);
        }
        let clusters = ClusterNames::default();
        let (runs, counts) = read::all(&inputs, &config.watch, &clusters, &spill, progress)?;
        let held: Vec<_> = inputs.iter().zip(counts).collect();
        let mut contents = Contents::new(self.paths, &held)?;
        contents.unrelated.extend(not_files);

        let (first, last) = contents.total.span.unwrap_or_default();
        let since = self.since.map_or(Timestamp::MIN, |it| it.in_log_ending(last));
        let until = self.until.map_or(Timestamp::MAX, |it| it.in_log_ending(last));
        if since.max(first) > until.min(last) {
            return Err(ScanError::OutsideLog { first, last });
        }

        let sorted = open(&spill, runs).map_err(ScanError::Sort)?;
        progress.reset();
        progress.set_message("Judging");
        progress.set_length(sorted.writes.bytes());
        let clusters = clusters.into_names();
        let new_replay = |_| {
            let engine = Engine::new(config.clone(), key).with_options(EngineOptions {
                memory_factor: EngineOptions::LOCAL_MEMORY_FACTOR,
                whole_timeline: true,
                show_values: self.show_values,
                ..EngineOptions::default()
            });
            Replay::new(engine, SpillingStore::new(&spill, clusters.len())).since(since)
        };
        let mut replays: Vec<_> = clusters.iter().map(new_replay).collect();
        let judged = judge::all(sorted, until, &mut replays, progress).map_err(ScanError::Sort)?;

        let end = until.min(last);
        let forgot_states = replays.iter().any(|replay| replay.states().has_overflowed());
        let (mut seen, mut dropped) = (Seen::default(), Dropped::default());
        for engine in replays.iter().map(Replay::engine) {
            seen.extend(engine.seen());
            let Dropped { findings, histories, last } = engine.dropped();
            dropped.findings += findings;
            dropped.histories += histories;
            dropped.last = dropped.last.max(last);
        }
        let reports = replays.into_iter().map(|replay| replay.into_report(Now::at(end)));
        let report = clusters::joined_report(&clusters, reports);
        let mut clusters: Vec<_> = clusters.iter().flatten().map(ToString::to_string).collect();
        clusters.sort_unstable();
        Ok(Scanned { report, end, contents, clusters, judged, seen, dropped, forgot_states })
    }
}

fn open(spill: &Spill, runs: SortedRuns) -> io::Result<SortedLog<'_>> {
    Ok(SortedLog {
        last_writes: LastWrites::new(spill, runs.write_times)?,
        last_puts: LastPuts::new(spill, runs.put_times)?,
        writes: Merge::new(spill, runs.writes)?,
    })
}
