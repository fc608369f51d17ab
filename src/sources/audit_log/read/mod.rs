//! The first pass: reads all inputs on several threads, and leaves their writes in sorted runs.

mod chunks;
pub mod collect;
pub mod contents;
pub mod counts;
mod diagnosis;
pub mod inputs;

use std::collections::VecDeque;
use std::num::NonZero;
use std::{io, thread};

use indicatif::ProgressBar;
use parking_lot::{Condvar, Mutex};

use super::clusters::ClusterNames;
use super::error::ScanError;
use super::sort::spill::Spill;
use super::threads::joined;
use crate::policy::Watch;
use chunks::{Chunk, Chunks};
use collect::{Collector, SortedRuns};
use counts::InputCounts;
use inputs::Input;

/// Each may hold an event of 16 MiB, so more would break the bound on memory.
const MAX_THREADS: usize = 4;
/// For all threads together.
const SORT_BYTES: usize = 24 << 20;

/// An input that is not finished. It is opened when its turn comes.
struct Unread {
    index: usize,
    chunks: Option<Chunks>,
}

/// Hands inputs to threads a chunk at a time, so that they share one large file as well as many.
struct InputQueue {
    waiting: VecDeque<Unread>,
    /// How many inputs are out with a thread, and may come back.
    lent: usize,
}

struct ReadPass<'a> {
    inputs: &'a [Input],
    progress: &'a ProgressBar,
    queue: Mutex<InputQueue>,
    returned: Condvar,
    counts: Vec<Mutex<InputCounts>>,
}

/// Gives the runs, and the counts of each input.
pub fn all(
    inputs: &[Input],
    watch: &Watch,
    clusters: &ClusterNames,
    spill: &Spill,
    progress: &ProgressBar,
) -> Result<(SortedRuns, Vec<InputCounts>), ScanError> {
    let unread = |index| Unread { index, chunks: None };
    let pass = ReadPass {
        inputs,
        progress,
        queue: Mutex::new(InputQueue { waiting: (0..inputs.len()).map(unread).collect(), lent: 0 }),
        returned: Condvar::new(),
        counts: inputs.iter().map(|_| Mutex::default()).collect(),
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let parts = thread::scope(|scope| {
        let work = || {
            pass.work(Collector::new(watch, clusters, spill, SORT_BYTES / threads))
                .inspect_err(|_| pass.queue.lock().waiting.clear())
        };
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(joined).collect::<Result<Vec<_>, _>>()
    })?;
    let counts = pass.counts.into_iter().map(Mutex::into_inner).collect();
    let mut runs = SortedRuns::default();
    for part in parts {
        runs.writes.extend(part.writes);
        runs.write_times.extend(part.write_times);
        runs.put_times.extend(part.put_times);
    }
    Ok((runs, counts))
}

impl ReadPass<'_> {
    fn work(&self, mut collector: Collector<'_>) -> Result<SortedRuns, ScanError> {
        let mut chunk = Chunk::default();
        while let Some(mut unread) = self.borrow() {
            let index = unread.index;
            let more = self.fill(&mut unread, &mut chunk);
            self.give_back(matches!(more, Ok(true)).then_some(unread));
            more.map_err(|error| self.inputs[index].unreadable(error))?;
            let counts = collector.collect(index, &chunk)?;
            self.counts[index].lock().add(&counts);
        }
        collector.finish().map_err(ScanError::Sort)
    }

    fn borrow(&self) -> Option<Unread> {
        let mut queue = self.queue.lock();
        self.returned.wait_while(&mut queue, |queue| queue.waiting.is_empty() && queue.lent > 0);
        let unread = queue.waiting.pop_front()?;
        queue.lent += 1;
        Some(unread)
    }

    /// To the front, so that no more files are open than there are threads.
    fn give_back(&self, unread: Option<Unread>) {
        let mut queue = self.queue.lock();
        queue.lent -= 1;
        if let Some(unread) = unread {
            queue.waiting.push_front(unread);
        }
        self.returned.notify_all();
    }

    /// Reads the next chunk, and says whether there is more to read.
    fn fill(&self, unread: &mut Unread, chunk: &mut Chunk) -> io::Result<bool> {
        let input = &self.inputs[unread.index];
        let chunks = match &mut unread.chunks {
            Some(chunks) => chunks,
            closed => closed.insert(Chunks::new(self.progress.wrap_read(input.open()?))?),
        };
        chunks.fill(chunk)?;
        if chunks.ended {
            let mut counts = self.counts[unread.index].lock();
            (counts.broken_gzip, counts.diagnosis) = (chunks.broken_gzip, chunks.diagnosis);
            counts.skipped.add(chunks.skipped());
        }
        Ok(!chunks.ended)
    }
}
