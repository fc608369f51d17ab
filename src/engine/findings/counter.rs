//! Counting repeats until they amount to a finding.

use std::time::Duration;

use smallvec::SmallVec;

use crate::engine::findings::store::FindingId;
use crate::policy::Rate;

/// The latest times that something happened, in milliseconds: no more than a rate asks about.
#[derive(Default)]
pub struct RecentTimes(SmallVec<[u64; 2]>);

impl RecentTimes {
    /// Adds a time, and says whether the rate is reached.
    pub fn hit(&mut self, now: Duration, rate: Rate) -> bool {
        let count = usize::from(rate.count.get());
        let expired = self
            .0
            .iter()
            .take_while(|&&time| now.saturating_sub(Duration::from_millis(time)) > rate.within.0)
            .count();
        self.0.drain(..expired.max((self.0.len() + 1).saturating_sub(count)));
        self.0.push(now.as_millis().try_into().unwrap_or(u64::MAX));
        self.0.len() >= count
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// How many times it holds, and since when. It is empty afterwards.
    pub fn take(&mut self, now: Duration) -> (u64, Duration) {
        let times = std::mem::take(&mut self.0);
        (times.len() as u64, times.first().map_or(now, |&time| Duration::from_millis(time)))
    }

    pub fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.capacity() * size_of::<u64>() } else { 0 }
    }
}

/// One kind of repeat on one object: first on its way to a threshold, then feeding a finding.
#[derive(Default)]
pub struct Counter {
    window: RecentTimes,
    pub raised: Option<Box<Raised>>,
}

/// A counter that has passed its threshold.
#[derive(Default)]
pub struct Raised {
    last: Duration,
    pub finding: Option<FindingId>,
    /// When a client was last warned.
    pub warned: Option<Duration>,
    /// When a notice was last sent, and for which uid.
    pub noticed: Option<(Duration, u64)>,
}

/// What a counter has to add to its finding.
#[derive(Clone, Copy)]
pub struct Repeats {
    pub count: u64,
    pub since: Duration,
}

impl Counter {
    pub fn hit(&mut self, now: Duration, rate: Rate) -> Option<Repeats> {
        self.hit_if(now, rate, |reached| reached)
    }

    /// Like [`Self::hit`], where `raise` has the last word on whether the threshold is passed.
    pub fn hit_if(&mut self, now: Duration, rate: Rate, raise: impl FnOnce(bool) -> bool) -> Option<Repeats> {
        if let Some(raised) =
            self.raised.as_mut().filter(|raised| now.saturating_sub(raised.last) <= rate.within.0)
        {
            raised.last = now;
            return Some(Repeats { count: 1, since: now });
        }
        self.raised =
            raise(self.window.hit(now, rate)).then(|| Box::new(Raised { last: now, ..Raised::default() }));
        self.raised.as_ref()?;
        let (count, since) = self.window.take(now);
        Some(Repeats { count, since })
    }

    /// Whether it has repeated at least this often.
    pub fn has_reached(&self, count: usize) -> bool {
        self.raised.is_some() || self.window.len() >= count
    }

    pub fn finding(&self) -> Option<FindingId> {
        self.raised.as_ref()?.finding
    }

    pub fn heap_bytes(&self) -> usize {
        self.window.heap_bytes() + self.raised.as_ref().map_or(0, |_| size_of::<Raised>())
    }
}
