//! Sorts any number of records in fixed memory: an external merge sort.
//!
//! Merging files by their heads would not do. `oc adm node-logs` and `cat` put one server's hours
//! after another's in one stream, and log exports often come newest first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io;
use std::marker::PhantomData;
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::spill::{Extent, Spill, failed};

/// The merge holds one block of each run that overlaps the present.
const BLOCK_BYTES: usize = 128 << 10;
/// Where more runs than this overlap, they are first merged into fewer.
const MAX_OPEN_RUNS: usize = 32;

/// What records are sorted by.
pub trait Key: Copy + Ord + Serialize + DeserializeOwned {}

impl<K: Copy + Ord + Serialize + DeserializeOwned> Key for K {}

/// Collects records, and cuts them into sorted runs.
pub struct Sorter<'a, K> {
    spill: &'a Spill,
    budget: usize,
    encoded: Vec<u8>,
    index: Vec<(K, Range<usize>)>,
    runs: Vec<SortedRun<K>>,
}

impl<'a, K: Key> Sorter<'a, K> {
    pub fn new(spill: &'a Spill, budget: usize) -> Self {
        Self { spill, budget, encoded: Vec::new(), index: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, key: K, record: &impl Serialize) -> io::Result<()> {
        let start = self.encoded.len();
        postcard::to_io(&(key, record), &mut self.encoded).map_err(failed)?;
        self.index.push((key, start..self.encoded.len()));
        if self.encoded.len() + size_of_val(self.index.as_slice()) >= self.budget {
            self.cut_run(true)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Vec<SortedRun<K>>> {
        self.cut_run(!self.runs.is_empty())?;
        Ok(self.runs)
    }

    fn cut_run(&mut self, to_disk: bool) -> io::Result<()> {
        self.index.sort_by_key(|(key, _)| *key);
        let Some(&(first, _)) = self.index.first() else {
            return Ok(());
        };
        let (mut run, spill) = (SortedRun::new(first), to_disk.then_some(self.spill));
        for (key, range) in self.index.drain(..) {
            run.append(key, &self.encoded[range], spill)?;
        }
        self.encoded.clear();
        self.runs.push(run.close(spill)?);
        Ok(())
    }
}

/// Records in order: those in `block` from `read` on, then those on disk.
pub struct SortedRun<K> {
    first: K,
    last: K,
    bytes: u64,
    block: Vec<u8>,
    read: usize,
    spilled: VecDeque<Extent>,
}

impl<K: Key> SortedRun<K> {
    fn new(first: K) -> Self {
        Self { first, last: first, bytes: 0, block: Vec::new(), read: 0, spilled: VecDeque::new() }
    }

    /// Adds an encoded record, and writes out the block if that fills it and there is a `spill`.
    fn append(&mut self, key: K, encoded: &[u8], spill: Option<&Spill>) -> io::Result<()> {
        self.last = key;
        self.bytes += encoded.len() as u64;
        self.block.extend_from_slice(encoded);
        self.flush(spill.filter(|_| self.block.len() >= BLOCK_BYTES))
    }

    fn flush(&mut self, spill: Option<&Spill>) -> io::Result<()> {
        if let Some(spill) = spill.filter(|_| !self.block.is_empty()) {
            self.spilled.push_back(spill.write(&self.block)?);
            self.block.clear();
        }
        Ok(())
    }

    fn close(mut self, spill: Option<&Spill>) -> io::Result<Self> {
        self.flush(spill)?;
        self.block.shrink_to_fit();
        Ok(self)
    }

    /// Decodes what comes next, and gives the position after it.
    fn peek<T: DeserializeOwned>(&mut self, spill: &Spill) -> io::Result<Option<(T, usize)>> {
        if self.read == self.block.len() {
            self.read = 0;
            self.block = Vec::new();
            match self.spilled.pop_front() {
                Some(extent) => self.block = spill.read(extent)?,
                None => return Ok(None),
            }
        }
        let (value, rest) = postcard::take_from_bytes(&self.block[self.read..]).map_err(failed)?;
        Ok(Some((value, self.block.len() - rest.len())))
    }
}

/// Sorts the runs by their start, and gives the most that a merge would have open at once.
fn most_open<K: Key>(runs: &mut [SortedRun<K>]) -> usize {
    runs.sort_by_key(|run| run.first);
    let (mut ends, mut most) = (BinaryHeap::new(), 0);
    for run in runs {
        while ends.peek().is_some_and(|&Reverse(end)| end < run.first) {
            ends.pop();
        }
        ends.push(Reverse(run.last));
        most = ends.len().max(most);
    }
    most
}

/// The records of all runs, in order. A run takes no memory before its first record is due.
pub struct Merge<'a, K, T> {
    spill: &'a Spill,
    runs: Vec<SortedRun<K>>,
    due: BinaryHeap<Reverse<(K, usize)>>,
    bytes_read: u64,
    record: PhantomData<T>,
}

impl<'a, K: Key, T: Serialize + DeserializeOwned> Merge<'a, K, T> {
    /// First merges runs until few overlap. A log that is roughly in order needs no such pass.
    pub fn new(spill: &'a Spill, mut runs: Vec<SortedRun<K>>) -> io::Result<Self> {
        while most_open(&mut runs) > MAX_OPEN_RUNS {
            let mut rest = std::mem::take(&mut runs).into_iter().peekable();
            while let Some(first) = rest.peek().map(|run| run.first) {
                let mut merge = Self::of(spill, rest.by_ref().take(MAX_OPEN_RUNS).collect());
                let mut run = SortedRun::new(first);
                while let Some(entry) = merge.pop()? {
                    let encoded = postcard::to_stdvec(&entry).map_err(failed)?;
                    run.append(entry.0, &encoded, Some(spill))?;
                }
                runs.push(run.close(Some(spill))?);
            }
        }
        Ok(Self::of(spill, runs))
    }

    fn of(spill: &'a Spill, runs: Vec<SortedRun<K>>) -> Self {
        let heads = runs.iter().enumerate();
        let due = heads.map(|(at, run)| Reverse((run.first, at))).collect();
        Self { spill, runs, due, bytes_read: 0, record: PhantomData }
    }

    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.bytes).sum()
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    pub fn next_key(&self) -> Option<K> {
        self.due.peek().map(|&Reverse((key, _))| key)
    }

    pub fn pop(&mut self) -> io::Result<Option<(K, T)>> {
        let Some(Reverse((_, at))) = self.due.pop() else {
            return Ok(None);
        };
        let run = &mut self.runs[at];
        let (entry, end) = run.peek::<(K, T)>(self.spill)?.ok_or(io::ErrorKind::UnexpectedEof)?;
        self.bytes_read += (end - run.read) as u64;
        run.read = end;
        if let Some((next, _)) = run.peek::<K>(self.spill)? {
            self.due.push(Reverse((next, at)));
        }
        Ok(Some(entry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that keys which go up by `stride` and wrap round come out sorted. Gives the runs in the last merge.
    fn sorts(stride: i64, budget: usize) -> usize {
        const COUNT: i64 = 5003;
        let spill = Spill::new().unwrap();
        let mut sorter = Sorter::new(&spill, budget);
        for key in (0..COUNT).map(|step| step * stride % COUNT) {
            sorter.push(key, &format!("{key:100}")).unwrap();
        }
        let mut merge = Merge::new(&spill, sorter.finish().unwrap()).unwrap();
        for key in 0..COUNT {
            assert_eq!(merge.pop().unwrap(), Some((key, format!("{key:100}"))));
        }
        assert_eq!(merge.pop().unwrap(), None);
        merge.runs.len()
    }

    #[test]
    fn any_order_comes_out_sorted_whatever_the_budget() {
        for budget in [1, 4 << 10, 300 << 10, usize::MAX] {
            sorts(1999, budget);
        }
    }

    #[test]
    fn overlapping_runs_are_merged_into_few_and_others_are_left_alone() {
        assert!(sorts(1999, 400) <= MAX_OPEN_RUNS);
        assert!(sorts(1, 400) >= 1000);
    }
}
