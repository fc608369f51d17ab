//! Works out when each object is written for the last time.
//!
//! From then on nothing about it can change the report, so it is forgotten. That is what keeps
//! memory from growing with the length of the log.

use std::{io, mem};

use foldhash::{HashMap, HashSet};

use super::merge::{Merge, SortedRun, Sorter};
use super::spill::Spill;
use crate::sources::audit_log::logged_write::ClusterKey;

/// For each of the two sorts.
const SORT_BYTES: usize = 512 << 10;
/// Writes of one object mostly come close together, so a small table spares most of them the sort.
const MAX_LATEST: usize = 7000;

/// An object's key, and a time at which it was written.
pub type WriteTime = (ClusterKey, i64);

/// What one thread of the first pass has seen.
pub struct WriteTimes<'a> {
    latest: HashMap<ClusterKey, i64>,
    by_object: Sorter<'a, WriteTime>,
}

impl<'a> WriteTimes<'a> {
    pub fn new(spill: &'a Spill) -> Self {
        Self { latest: HashMap::default(), by_object: Sorter::new(spill, SORT_BYTES) }
    }

    pub fn note(&mut self, object: ClusterKey, microsecond: i64) -> io::Result<()> {
        let latest = self.latest.entry(object).or_insert(microsecond);
        *latest = microsecond.max(*latest);
        if self.latest.len() >= MAX_LATEST { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.latest.drain().try_for_each(|write_time| self.by_object.push(write_time, &()))
    }

    pub fn finish(mut self) -> io::Result<Vec<SortedRun<WriteTime>>> {
        self.flush()?;
        self.by_object.finish()
    }
}

/// All objects, in the order of their last writes.
pub struct LastWrites<'a>(Merge<'a, (i64, ClusterKey), ()>);

impl<'a> LastWrites<'a> {
    pub fn new(spill: &'a Spill, write_times: Vec<SortedRun<WriteTime>>) -> io::Result<Self> {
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
    pub fn pop_before(&mut self, microsecond: i64) -> io::Result<Option<ClusterKey>> {
        if self.0.next_key().is_none_or(|(last, _)| last >= microsecond) {
            return Ok(None);
        }
        Ok(self.0.pop()?.map(|((_, object), ())| object))
    }
}

/// Proves no-ops without bodies. A PUT that is stored moves the resourceVersion on, so that the next
/// one to name the same version fails. Of those that succeed, all but the last therefore changed nothing.
pub struct LastPuts<'a> {
    /// Of the PUTs that name one version of one object.
    last: LastWrites<'a>,
    /// The versions whose last PUT came at `microsecond`.
    ending: HashSet<ClusterKey>,
    microsecond: i64,
}

impl<'a> LastPuts<'a> {
    pub fn new(spill: &'a Spill, put_times: Vec<SortedRun<WriteTime>>) -> io::Result<Self> {
        Ok(Self {
            last: LastWrites::new(spill, put_times)?,
            ending: HashSet::default(),
            microsecond: i64::MIN,
        })
    }

    /// Whether a later PUT named the same version. It must be asked in order of time.
    pub fn is_followed(&mut self, version: ClusterKey, microsecond: i64) -> io::Result<bool> {
        if mem::replace(&mut self.microsecond, microsecond) != microsecond {
            self.ending.clear();
        }
        while let Some(ending) = self.last.pop_before(microsecond + 1)? {
            self.ending.insert(ending);
        }
        Ok(!self.ending.contains(&version))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::audit_log::logged_write::ClusterId;

    #[test]
    fn each_object_is_given_once_just_after_its_last_write() {
        const OBJECTS: i64 = 30_011;
        let object = |microsecond: i64| (ClusterId(0), (microsecond * 1999 % OBJECTS).cast_unsigned());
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
