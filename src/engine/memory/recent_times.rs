//! The latest times at which something happened, to hold against a rate.

use std::time::Duration;

use smallvec::SmallVec;

use crate::policy::Rate;

/// In milliseconds on the steady clock, oldest first.
#[derive(Default)]
pub struct RecentTimes(SmallVec<[u64; 4]>);

impl RecentTimes {
    pub fn only(time: Duration) -> Self {
        Self(SmallVec::from_slice(&[time.as_millis().try_into().unwrap_or(u64::MAX)]))
    }

    /// Adds a time, keeps no more times than `rate` asks about, and says whether that rate is reached.
    pub fn hit(&mut self, now: Duration, rate: Rate) -> bool {
        self.keep_within(now, rate.within.0);
        self.0.drain(..(self.0.len() + 1).saturating_sub(rate.count.get().into()));
        self.0.extend(Self::only(now).0);
        self.0.len() >= rate.count.get().into()
    }

    pub fn reaches(&self, now: Duration, rate: Rate) -> bool {
        let oldest_needed = self.iter().nth_back(usize::from(rate.count.get()) - 1);
        oldest_needed.is_some_and(|time| now.saturating_sub(time) <= rate.within.0)
    }

    pub fn keep_within(&mut self, now: Duration, span: Duration) {
        let expired = self.iter().take_while(|&time| now.saturating_sub(time) > span).count();
        self.0.drain(..expired);
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Duration> + ExactSizeIterator {
        self.0.iter().copied().map(Duration::from_millis)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.capacity() * size_of::<u64>() } else { 0 }
    }
}
