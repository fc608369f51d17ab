//! Works out when each object is written for the last time.
//!
//! From then on nothing about it can change the report, so it is forgotten. That is what keeps
//! memory from growing with the length of the log.

use std::io;

use foldhash::HashMap;

use super::merge::{Merge, Run, Sorter};
use super::spill::Spill;

/// For each of the two sorts.
const SORT_BYTES: usize = 512 << 10;
/// Writes of one object mostly come close together, so a small table spares most of them the sort.
const MAX_LATEST: usize = 7000;

/// An object's key, and a time at which it was written.
pub type WriteTime = (u64, i64);

/// What one thread of the first pass has seen.
pub struct WriteTimes<'a> {
    latest: HashMap<u64, i64>,
    by_object: Sorter<'a, WriteTime>,
}

impl<'a> WriteTimes<'a> {
    pub fn new(spill: &'a Spill) -> Self {
        Self { latest: HashMap::default(), by_object: Sorter::new(spill, SORT_BYTES) }
    }

    pub fn note(&mut self, object: u64, microsecond: i64) -> io::Result<()> {
        let latest = self.latest.entry(object).or_insert(microsecond);
        *latest = microsecond.max(*latest);
        if self.latest.len() >= MAX_LATEST { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.latest.drain().try_for_each(|write_time| self.by_object.push(write_time, &()))
    }

    pub fn finish(mut self) -> io::Result<Vec<Run<WriteTime>>> {
        self.flush()?;
        self.by_object.finish()
    }
}

/// All objects, in the order of their last writes.
pub struct LastWrites<'a>(Merge<'a, (i64, u64), ()>);

impl<'a> LastWrites<'a> {
    pub fn new(spill: &'a Spill, write_times: Vec<Run<WriteTime>>) -> io::Result<Self> {
        let mut write_times = Merge::<_, ()>::new(spill, write_times)?;
        let mut by_time = Sorter::new(spill, SORT_BYTES);
        while let Some(((object, microsecond), ())) = write_times.pop()? {
            if write_times.next_key().is_none_or(|(next, _)| next != object) {
                by_time.push((microsecond, object), &())?;
            }
        }
        Merge::new(spill, by_time.finish()?).map(Self)
    }

    /// The next object that is not written at `microsecond` or later.
    pub fn pop_before(&mut self, microsecond: i64) -> io::Result<Option<u64>> {
        if self.0.next_key().is_none_or(|(last, _)| last >= microsecond) {
            return Ok(None);
        }
        Ok(self.0.pop()?.map(|((_, object), ())| object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_object_is_given_once_just_after_its_last_write() {
        const OBJECTS: i64 = 30_011;
        let object = |microsecond: i64| (microsecond * 1999 % OBJECTS).cast_unsigned();
        let spill = Spill::new().unwrap();
        let mut threads = [WriteTimes::new(&spill), WriteTimes::new(&spill)];
        for microsecond in (0..3 * OBJECTS).rev() {
            threads[usize::from(microsecond % 7 < 3)].note(object(microsecond), microsecond).unwrap();
        }
        let runs = threads.into_iter().flat_map(|seen| seen.finish().unwrap()).collect();

        let mut last_writes = LastWrites::new(&spill, runs).unwrap();
        for microsecond in 2 * OBJECTS..3 * OBJECTS {
            assert_eq!(last_writes.pop_before(microsecond).unwrap(), None);
            assert_eq!(last_writes.pop_before(microsecond + 1).unwrap(), Some(object(microsecond)));
        }
        assert_eq!(last_writes.pop_before(i64::MAX).unwrap(), None);
    }
}
