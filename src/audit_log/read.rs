//! The first pass: reads all inputs on several threads, and leaves their writes in sorted runs.

use std::collections::VecDeque;
use std::num::NonZero;
use std::{io, thread};

use indicatif::ProgressBar;
use parking_lot::{Condvar, Mutex};

use super::chunks::{Chunk, Chunks};
use super::inputs::Input;
use super::last_writes::{Sighting, Sightings};
use super::line::{self, Event, Found};
use super::record::{Effect, Place};
use super::sort::{Run, Sorter};
use super::spill::Spill;
use super::tally::Tally;
use super::{Error, event, joined};
use crate::engine::incarnation_key;
use crate::policy::Watch;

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
struct Queue {
    waiting: VecDeque<Unread>,
    /// How many inputs are out with a thread, and may come back.
    lent: usize,
}

struct Pass<'a> {
    inputs: &'a [Input],
    watch: &'a Watch,
    progress: &'a ProgressBar,
    queue: Mutex<Queue>,
    returned: Condvar,
    tallies: Vec<Mutex<Tally>>,
}

/// Where one thread puts the writes that it finds.
struct Sorters<'a> {
    records: Sorter<'a, Place>,
    sightings: Sightings<'a>,
}

/// What the threads have sorted.
#[derive(Default)]
pub struct Runs {
    pub records: Vec<Run<Place>>,
    pub sightings: Vec<Run<Sighting>>,
}

/// Gives the runs, and a tally for each input.
pub fn all(
    inputs: &[Input],
    watch: &Watch,
    spill: &Spill,
    progress: &ProgressBar,
) -> Result<(Runs, Vec<Tally>), Error> {
    let unread = |index| Unread { index, chunks: None };
    let pass = Pass {
        inputs,
        watch,
        progress,
        queue: Mutex::new(Queue { waiting: (0..inputs.len()).map(unread).collect(), lent: 0 }),
        returned: Condvar::new(),
        tallies: inputs.iter().map(|_| Mutex::default()).collect(),
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let parts = thread::scope(|scope| {
        let work = || {
            let records = Sorter::new(spill, SORT_BYTES / threads);
            pass.work(Sorters { records, sightings: Sightings::new(spill) })
                .inspect_err(|_| pass.queue.lock().waiting.clear())
        };
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(joined).collect::<Result<Vec<_>, _>>()
    })?;
    let tallies = pass.tallies.into_iter().map(Mutex::into_inner).collect();
    let mut runs = Runs::default();
    for part in parts {
        runs.records.extend(part.records);
        runs.sightings.extend(part.sightings);
    }
    Ok((runs, tallies))
}

impl Pass<'_> {
    fn work(&self, mut sorters: Sorters<'_>) -> Result<Runs, Error> {
        let mut chunk = Chunk::default();
        while let Some(mut unread) = self.borrow() {
            let index = unread.index;
            let more = self.fill(&mut unread, &mut chunk);
            self.give_back(matches!(more, Ok(true)).then_some(unread));
            more.map_err(|error| self.inputs[index].unreadable(error))?;
            let tally = self.sift(index, &chunk, &mut sorters).map_err(Error::Sort)?;
            self.tallies[index].lock().add(&tally);
        }
        let records = sorters.records.finish().map_err(Error::Sort)?;
        Ok(Runs { records, sightings: sorters.sightings.finish().map_err(Error::Sort)? })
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
        let mut tally = self.tallies[unread.index].lock();
        tally.damaged = chunks.damaged;
        if chunk.first_line == 1 && !tally.recognise(&chunk.text) {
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

    fn sift(&self, input: usize, chunk: &Chunk, sorters: &mut Sorters<'_>) -> io::Result<Tally> {
        let mut tally = Tally::default();
        if chunk.follows_long_line {
            tally.too_long.note(chunk.first_line - 1);
        }
        for (line, text) in (chunk.first_line..).zip(chunk.lines()) {
            for found in line::parse(text) {
                match found {
                    // The server was still writing this line when the log was copied.
                    Found::NotAnEvent if !text.ends_with(b"\n") && text.contains(&b'{') => {}
                    Found::NotAnEvent => tally.skip(line, text, chunk.last_line == Some(line)),
                    Found::Other(logged) => tally.event(logged),
                    Found::Noise(logged) => {
                        tally.event(logged);
                        tally.writes += 1;
                    }
                    Found::Write(event) => self.keep(&event, (input, line), &mut tally, sorters)?,
                }
            }
        }
        Ok(tally)
    }

    fn keep(
        &self,
        event: &Event<'_>,
        (input, line): (usize, u64),
        tally: &mut Tally,
        sorters: &mut Sorters<'_>,
    ) -> io::Result<()> {
        tally.event(event.logged());
        tally.writes += 1;
        for record in event::records(event, self.watch) {
            let watched = self.watch.covers_namespace(&record.namespace);
            if !watched {
                tally.leave_out(&record.namespace);
            }
            // An APIService may point to a Service in any namespace.
            if watched || record.adds_or_removes_service() {
                let microsecond = record.microsecond;
                sorters.records.push(Place { microsecond, input, line }, &record)?;
                // Who deleted a Service is asked whenever something is found to point to it.
                let matters_later = record.adds_or_removes_service() && record.effect == Effect::Deleted;
                let object = record.object_key();
                sorters.sightings.note(object, if matters_later { i64::MAX } else { microsecond })?;
                if record.object.is_some() {
                    sorters.sightings.note(incarnation_key(object, &record.uid), microsecond)?;
                }
            }
        }
        Ok(())
    }
}
