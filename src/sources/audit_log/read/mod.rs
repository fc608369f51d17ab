//! The first pass: reads all inputs on several threads, and leaves their writes in sorted runs.

mod chunks;
pub mod contents;
pub mod counts;
pub mod inputs;

use std::collections::VecDeque;
use std::num::NonZero;
use std::{io, thread};

use indicatif::ProgressBar;
use parking_lot::{Condvar, Mutex};

use super::error::ScanError;
use super::logged_write::LogPosition;
use super::parse::line::{self, AuditEvent, Found};
use super::parse::writes;
use super::sort::last_writes::{WriteTime, WriteTimes};
use super::sort::merge::{Run, Sorter};
use super::sort::spill::Spill;
use super::threads::joined;
use crate::engine::incarnation_key;
use crate::policy::Watch;
use crate::replay::Effect;
use chunks::{Chunk, Chunks};
use counts::InputCounts;
use inputs::Input;

/// Each may hold a line of 16 MiB, so more would break the bound on memory.
const MAX_THREADS: usize = 4;
/// For all threads together.
const SORT_BYTES: usize = 24 << 20;
/// A file that only happens to lie in a folder is given up after this many lines without an event.
const PATIENCE_LINES: u64 = 100;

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
    watch: &'a Watch,
    progress: &'a ProgressBar,
    queue: Mutex<InputQueue>,
    returned: Condvar,
    counts: Vec<Mutex<InputCounts>>,
}

/// Where one thread puts the writes that it finds.
struct Sorters<'a> {
    writes: Sorter<'a, LogPosition>,
    write_times: WriteTimes<'a>,
}

/// What the threads have sorted.
#[derive(Default)]
pub struct Runs {
    pub writes: Vec<Run<LogPosition>>,
    pub write_times: Vec<Run<WriteTime>>,
}

/// Gives the runs, and the counts of each input.
pub fn all(
    inputs: &[Input],
    watch: &Watch,
    spill: &Spill,
    progress: &ProgressBar,
) -> Result<(Runs, Vec<InputCounts>), ScanError> {
    let unread = |index| Unread { index, chunks: None };
    let pass = ReadPass {
        inputs,
        watch,
        progress,
        queue: Mutex::new(InputQueue { waiting: (0..inputs.len()).map(unread).collect(), lent: 0 }),
        returned: Condvar::new(),
        counts: inputs.iter().map(|_| Mutex::default()).collect(),
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let parts = thread::scope(|scope| {
        let work = || {
            let writes = Sorter::new(spill, SORT_BYTES / threads);
            pass.work(Sorters { writes, write_times: WriteTimes::new(spill) })
                .inspect_err(|_| pass.queue.lock().waiting.clear())
        };
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(joined).collect::<Result<Vec<_>, _>>()
    })?;
    let counts = pass.counts.into_iter().map(Mutex::into_inner).collect();
    let mut runs = Runs::default();
    for part in parts {
        runs.writes.extend(part.writes);
        runs.write_times.extend(part.write_times);
    }
    Ok((runs, counts))
}

impl ReadPass<'_> {
    fn work(&self, mut sorters: Sorters<'_>) -> Result<Runs, ScanError> {
        let mut chunk = Chunk::default();
        while let Some(mut unread) = self.borrow() {
            let index = unread.index;
            let more = self.fill(&mut unread, &mut chunk);
            self.give_back(matches!(more, Ok(true)).then_some(unread));
            more.map_err(|error| self.inputs[index].unreadable(error))?;
            let counts = self.sift(index, &chunk, &mut sorters).map_err(ScanError::Sort)?;
            self.counts[index].lock().add(&counts);
        }
        let writes = sorters.writes.finish().map_err(ScanError::Sort)?;
        Ok(Runs { writes, write_times: sorters.write_times.finish().map_err(ScanError::Sort)? })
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
        let mut counts = self.counts[unread.index].lock();
        counts.damaged = chunks.damaged;
        if chunk.first_line == 1 && !counts.recognise(&chunk.text) {
            chunk.text.clear();
            return Ok(false);
        }
        let is_event = |text| line::parse(text).any(|it| !matches!(it, Found::NotAnEvent));
        let hopeless = chunk.first_line == 1
            && !input.is_expected_log()
            && chunks.lines() >= PATIENCE_LINES
            && !chunk.lines().any(is_event);
        Ok(!chunks.ended() && !hopeless)
    }

    fn sift(&self, input: usize, chunk: &Chunk, sorters: &mut Sorters<'_>) -> io::Result<InputCounts> {
        let mut counts = InputCounts::default();
        if chunk.follows_long_line {
            counts.too_long.note(chunk.first_line - 1);
        }
        for (line, text) in (chunk.first_line..).zip(chunk.lines()) {
            for found in line::parse(text) {
                match found {
                    // The server was still writing this line when the log was copied.
                    Found::NotAnEvent if !text.ends_with(b"\n") && text.contains(&b'{') => {}
                    Found::NotAnEvent => counts.skip(line, text, chunk.last_line == Some(line)),
                    Found::Other(logged) => counts.event(logged),
                    Found::Noise(logged) => {
                        counts.event(logged);
                        counts.writes += 1;
                    }
                    Found::Write(event) => self.keep(&event, (input, line), &mut counts, sorters)?,
                }
            }
        }
        Ok(counts)
    }

    fn keep(
        &self,
        event: &AuditEvent<'_>,
        (input, line): (usize, u64),
        counts: &mut InputCounts,
        sorters: &mut Sorters<'_>,
    ) -> io::Result<()> {
        counts.event(event.logged());
        counts.writes += 1;
        for logged in writes::of(event, self.watch) {
            let write = &logged.write;
            let watched = self.watch.covers_namespace(&write.namespace);
            if !watched {
                counts.leave_out(&write.namespace);
            }
            // An APIService may point to a Service in any namespace.
            if watched || write.adds_or_removes_service() {
                let microsecond = write.microsecond;
                sorters.writes.push(LogPosition { microsecond, input, line }, &logged)?;
                // Who deleted a Service is asked whenever something is found to point to it.
                let matters_later = write.adds_or_removes_service() && write.effect == Effect::Deleted;
                let object = write.object_key();
                sorters.write_times.note(object, if matters_later { i64::MAX } else { microsecond })?;
                if write.object.is_some() {
                    sorters.write_times.note(incarnation_key(object, &write.uid), microsecond)?;
                }
            }
        }
        Ok(())
    }
}
