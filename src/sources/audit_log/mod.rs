//! Audit events in: finds churn in API server audit logs, with the engine that the guard uses.
//!
//! The first pass finds the writes in all inputs (`read`, `parse`) and sorts them by time (`sort`).
//! The second merges them, drops copies, and hands each to the replay (`judge`). Every buffer on the
//! way has a bound, and an object is forgotten after its last write, so memory does not grow with the
//! length of the log.

mod error;
mod judge;
mod logged_write;
mod parse;
mod period;
mod read;
mod sort;
mod threads;

use std::path::PathBuf;

use indicatif::ProgressBar;
use jiff::Timestamp;

pub use error::ScanError;
pub use judge::JudgedCounts;
pub use period::Moment;
pub use read::contents::Contents;
pub use read::counts::{InputCounts, SkippedLines};

use crate::engine::{Engine, Now};
use crate::replay::Replay;
use crate::report::Report;
use judge::SpillingStore;
use read::inputs;
use sort::last_writes::LastWrites;
use sort::merge::Merge;
use sort::spill::Spill;

/// A scan has more memory to spend than a pod, and spends it only on findings and on objects still in use.
const WIDENING: usize = 8;

/// What to scan.
pub struct Scan<'a> {
    /// Files, folders, or `-` for standard input.
    pub paths: &'a [PathBuf],
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

/// What a scan found.
pub struct Scanned {
    pub report: Report,
    /// The end of the period that was judged.
    pub end: Timestamp,
    pub contents: Contents,
    pub judged: JudgedCounts,
    /// Whether findings, or what was known of objects, had to be dropped for lack of room.
    pub overflowed: bool,
}

impl Scan<'_> {
    /// Shows the logs to `engine`. `progress` counts the bytes read, and then those judged.
    pub fn run(&self, engine: Engine, progress: &ProgressBar) -> Result<Scanned, ScanError> {
        let engine = engine.widened(WIDENING);
        let inputs = inputs::list(self.paths)?;
        let spill = Spill::new().map_err(ScanError::Sort)?;
        progress.set_message("Reading");
        if let Some(size) = inputs.iter().map(|input| input.size).sum() {
            progress.set_length(size);
        }
        let (runs, counts) = read::all(&inputs, &engine.config().watch, &spill, progress)?;
        let held: Vec<_> = inputs.iter().zip(counts).collect();
        let contents = Contents::new(self.paths, &held)?;

        let (first, last) = contents.total.span.unwrap_or_default();
        let since = self.since.map_or(Timestamp::MIN, |it| it.in_log_ending(last));
        let until = self.until.map_or(Timestamp::MAX, |it| it.in_log_ending(last));
        if since.max(first) > until.min(last) {
            return Err(ScanError::OutsideLog { first, last });
        }

        let last_writes = LastWrites::new(&spill, runs.write_times).map_err(ScanError::Sort)?;
        let merge = Merge::new(&spill, runs.writes).map_err(ScanError::Sort)?;
        progress.reset();
        progress.set_message("Judging");
        progress.set_length(merge.bytes());
        let mut replay = Replay::new(engine, SpillingStore::new(&spill)).since(since);
        let judged = judge::all(merge, last_writes, until, &mut replay, progress).map_err(ScanError::Sort)?;

        let end = until.min(last);
        let overflowed = replay.has_overflowed();
        Ok(Scanned { report: replay.into_report(Now::at(end)), end, contents, judged, overflowed })
    }
}
