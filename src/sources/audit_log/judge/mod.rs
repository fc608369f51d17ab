//! The second pass: one thread merges the sorted writes, and another replays them.

mod store;

use std::sync::mpsc::{self, SyncSender};
use std::{io, mem, thread};

use indicatif::ProgressBar;
use jiff::Timestamp;

pub use store::SpillingStore;

use super::logged_write::{AuditLevel, LogPosition, LoggedWrite};
use super::sort::last_writes::{LastPuts, LastWrites};
use super::sort::merge::Merge;
use super::sort::spill;
use super::sort::stored_order::StoredOrder;
use super::threads::joined;
use crate::replay::{Effect, Replay};

/// Writes go from the merging thread to the engine's in batches of this size.
const BATCH_BYTES: usize = 256 << 10;

/// How many of the writes in the period the log showed, and how well.
#[derive(Clone, Copy, Debug, Default)]
pub struct JudgedCounts {
    /// Those that failed or named their object, and so reached the engine.
    pub named: u64,
    pub metadata: u64,
    pub request: u64,
    pub request_response: u64,
    /// Updates and deletes at `RequestResponse` level whose old object is not in the log.
    pub without_old: u64,
    /// Updates that show that the log lacks an earlier write to their object.
    pub after_missed_write: u64,
    /// Creates that do not say what they created.
    pub nameless: u64,
}

impl JudgedCounts {
    fn add(&mut self, LoggedWrite { level, write, .. }: &LoggedWrite) {
        *match level {
            AuditLevel::Metadata => &mut self.metadata,
            AuditLevel::Request => &mut self.request,
            AuditLevel::RequestResponse => &mut self.request_response,
        } += 1;
        self.named += u64::from(!write.name.is_empty() || write.effect.failed());
        // Where the server makes up the name, nothing is being brought back.
        let aggregated = write.group.ends_with(".openshift.io");
        self.nameless += u64::from(aggregated && write.effect == Effect::Created && write.name.is_empty());
    }
}

/// What the first pass left, opened for reading in order of time.
pub struct SortedLog<'a> {
    pub writes: Merge<'a, LogPosition, LoggedWrite>,
    pub last_writes: LastWrites<'a>,
    pub last_puts: LastPuts<'a>,
}

/// Hands each write up to `until` to the replay of its cluster.
pub fn all(
    SortedLog { writes, mut last_writes, last_puts }: SortedLog<'_>,
    until: Timestamp,
    replays: &mut [Replay<SpillingStore<'_>>],
    progress: &ProgressBar,
) -> io::Result<JudgedCounts> {
    let mut counts = JudgedCounts::default();
    let judge = |logged: LoggedWrite| {
        while let Some((cluster, object)) = last_writes.pop_before(logged.write.microsecond)? {
            replays[usize::from(cluster.0)].forget(object);
        }
        let replay = &mut replays[usize::from(logged.cluster.0)];
        let is_judged = logged.write.effect != Effect::StateOnly && replay.judges(&logged.write);
        if is_judged {
            counts.add(&logged);
        }
        let replayed = replay.push(logged.write)?;
        counts.without_old += u64::from(replayed.uncompared && logged.level == AuditLevel::RequestResponse);
        counts.after_missed_write += u64::from(is_judged && replayed.follows_missed_write);
        io::Result::Ok(())
    };
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(4);
        let merging = scope.spawn(move || feed(writes, last_puts, until, &sender, progress));
        let replayed = batches.into_iter().flatten().try_for_each(judge);
        replayed.and(joined(merging))
    })?;
    Ok(counts)
}

/// Sends each request up to `until` once, in the order in which they took effect.
fn feed(
    mut merge: Merge<'_, LogPosition, LoggedWrite>,
    mut last_puts: LastPuts<'_>,
    until: Timestamp,
    sender: &SyncSender<Vec<LoggedWrite>>,
    progress: &ProgressBar,
) -> io::Result<()> {
    let mut order = StoredOrder::default();
    let (mut batch, mut bytes) = (Vec::new(), 0);
    loop {
        let next = merge.pop()?.filter(|(position, _)| position.microsecond <= until.as_microsecond());
        let ended = next.is_none();
        if let Some((position, mut logged)) = next {
            if let Some(version) = logged.unlogged_put_key()
                && last_puts.is_followed(version, position.microsecond)?
            {
                logged.write.effect = Effect::Unchanged;
            }
            order.push(logged);
        }
        while let Some(logged) = order.pop(ended) {
            bytes += logged.write.bytes();
            batch.push(logged);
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
