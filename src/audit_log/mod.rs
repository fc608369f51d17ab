//! Audit events in: finds churn in API server audit logs, with the engine that the guard uses.
//!
//! The first pass (`read`) finds the writes in all inputs and sorts them by time. The second merges
//! them, drops copies (`order`), and shows each to the engine with its old object (`replay`).
//! Every buffer on the way has a bound, and an object is forgotten after its last write
//! (`last_writes`), so memory does not grow with the length of the log.

mod body;
mod chunks;
mod contents;
mod error;
mod event;
mod inputs;
mod known;
mod last_writes;
mod line;
mod objects;
mod order;
mod period;
mod read;
mod record;
mod replay;
mod services;
mod sort;
mod spill;
mod tally;

use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, ScopedJoinHandle};
use std::{io, mem};

use indicatif::ProgressBar;
use jiff::Timestamp;

pub use contents::Contents;
pub use error::Error;
pub use period::Moment;
pub use replay::Shown;
pub use tally::{Skipped, Tally};

use crate::engine::{Engine, Now};
use crate::report::Report;
use last_writes::LastWrites;
use order::Order;
use record::{Place, Record};
use replay::Replay;
use sort::Merge;
use spill::Spill;

/// Records go from the merging thread to the engine's in batches of this size.
const BATCH_BYTES: usize = 256 << 10;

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
    pub shown: Shown,
    /// Whether findings, or what was known of objects, had to be dropped for lack of room.
    pub overflowed: bool,
}

impl Scan<'_> {
    /// Shows the logs to `engine`. `progress` counts the bytes read, and then those judged.
    pub fn run(&self, engine: Engine, progress: &ProgressBar) -> Result<Scanned, Error> {
        let engine = engine.widened(WIDENING);
        let inputs = inputs::list(self.paths)?;
        let spill = Spill::new().map_err(Error::Sort)?;
        progress.set_message("Reading");
        if let Some(size) = inputs.iter().map(|input| input.size).sum() {
            progress.set_length(size);
        }
        let (runs, tallies) = read::all(&inputs, &engine.config().watch, &spill, progress)?;
        let held: Vec<_> = inputs.iter().zip(tallies).collect();
        let contents = Contents::new(self.paths, &held)?;

        let (first, last) = contents.total.span.unwrap_or_default();
        let since = self.since.map_or(Timestamp::MIN, |it| it.in_log_ending(last));
        let until = self.until.map_or(Timestamp::MAX, |it| it.in_log_ending(last));
        if since.max(first) > until.min(last) {
            return Err(Error::OutsideLog { first, last });
        }

        let last_writes = LastWrites::new(&spill, runs.sightings).map_err(Error::Sort)?;
        let merge = Merge::new(&spill, runs.records).map_err(Error::Sort)?;
        progress.reset();
        progress.set_message("Judging");
        progress.set_length(merge.bytes());
        let mut replay = Replay::new(&engine, since..=until, &spill, last_writes);
        thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(4);
            let merging = scope.spawn(move || feed(merge, until, &sender, progress));
            let replayed = batches.into_iter().flatten().try_for_each(|it| replay.push(it));
            replayed.and(joined(merging))
        })
        .map_err(Error::Sort)?;

        let end = until.min(last);
        let overflowed = replay.has_overflowed();
        let shown = replay.finish(Now::at(end));
        Ok(Scanned { report: engine.into_report(Now::at(end)), end, contents, shown, overflowed })
    }
}

/// Sends each request up to `until` once, in the order in which they took effect.
fn feed(
    mut merge: Merge<'_, Place, Record>,
    until: Timestamp,
    sender: &SyncSender<Vec<Record>>,
    progress: &ProgressBar,
) -> io::Result<()> {
    let mut order = Order::default();
    let (mut batch, mut bytes) = (Vec::new(), 0);
    loop {
        let next = merge.pop()?.map(|(_, record)| record);
        let next = next.filter(|record| record.microsecond <= until.as_microsecond());
        let ended = next.is_none();
        if let Some(record) = next {
            order.push(record);
        }
        while let Some(record) = order.pop(ended) {
            bytes += record.bytes();
            batch.push(record);
        }
        if ended || bytes >= BATCH_BYTES {
            sender.send(mem::take(&mut batch)).map_err(spill::failed)?;
            progress.set_position(merge.bytes_read());
            bytes = 0;
        }
        if ended {
            return Ok(());
        }
    }
}

fn joined<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
