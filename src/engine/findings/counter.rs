//! Counting one kind of repeat on one object, until it amounts to a finding.

use std::num::{NonZeroU16, NonZeroU64};
use std::time::Duration;

use crate::engine::memory::recent_times::RecentTimes;
use crate::policy::{Rate, Span};

/// A digest of a finding's key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FindingId(pub NonZeroU64);

/// How many repeats raise a finding.
#[derive(Clone, Copy)]
pub struct Threshold {
    pub burst: Rate,
    /// A slower rate that also counts, if it is kept up.
    pub steady: Option<Rate>,
}

impl From<Rate> for Threshold {
    fn from(burst: Rate) -> Self {
        Self { burst, steady: None }
    }
}

/// A steady rate must have been kept up for this part of its window, which is ten minutes by default.
/// Otherwise it would only be a lower threshold for bursts.
const KEPT_UP_DIVISOR: u32 = 18;

pub enum Counter {
    /// On its way to the threshold.
    Counting(RecentTimes),
    Raised(RaisedCounter),
}

impl Default for Counter {
    fn default() -> Self {
        Self::Counting(RecentTimes::default())
    }
}

/// A counter past its threshold. Each further repeat goes straight to its finding.
#[derive(Default)]
pub struct RaisedCounter {
    last_millisecond: u64,
    pub finding: Option<FindingId>,
    /// The seconds at which a client was last warned, and at which a notice was last sent.
    pub warned: Option<u32>,
    pub noticed: Option<u32>,
    /// The uid that the notice was about, cut short.
    pub noticed_uid: u32,
}

impl Counter {
    /// Counts a repeat, and gives the times of those that are now due to be added to the finding.
    pub fn hit(&mut self, now: Duration, threshold: impl Into<Threshold>) -> Option<RecentTimes> {
        self.hit_if(now, threshold, |reached| reached)
    }

    /// Like [`Self::hit`], where `raise` has the last word on whether the threshold is passed.
    pub fn hit_if(
        &mut self,
        now: Duration,
        threshold: impl Into<Threshold>,
        raise: impl FnOnce(bool) -> bool,
    ) -> Option<RecentTimes> {
        let Threshold { burst, steady } = threshold.into();
        let last_millisecond = now.as_millis().try_into().unwrap_or(u64::MAX);
        if let Self::Raised(raised) = self {
            let pause = Duration::from_millis(last_millisecond.saturating_sub(raised.last_millisecond));
            if pause <= burst.within.0.max(steady.map(Rate::longest_pause).unwrap_or_default()) {
                raised.last_millisecond = last_millisecond;
                return Some(RecentTimes::only(now));
            }
            *self = Self::default();
        }
        let Self::Counting(times) = self else {
            return None;
        };
        let slowest = steady.unwrap_or(burst);
        times.hit(
            now,
            Rate {
                count: burst.count.max(slowest.count),
                within: Span(burst.within.0.max(slowest.within.0)),
            },
        );
        let span = now.saturating_sub(times.iter().next().unwrap_or(now));
        let is_steady =
            steady.is_some_and(|rate| times.reaches(now, rate) && span >= rate.within.0 / KEPT_UP_DIVISOR);
        if !raise(is_steady || times.reaches(now, burst)) {
            return None;
        }
        if !is_steady {
            times.keep_within(now, burst.within.0);
        }
        let times = std::mem::take(times);
        *self = Self::Raised(RaisedCounter { last_millisecond, ..RaisedCounter::default() });
        Some(times)
    }

    /// Whether one more repeat now would reach `rate`.
    pub fn would_reach(&self, now: Duration, rate: Rate) -> bool {
        let Self::Counting(times) = self else {
            return true;
        };
        NonZeroU16::new(rate.count.get() - 1).is_none_or(|count| times.reaches(now, Rate { count, ..rate }))
    }

    pub fn raised(&mut self) -> Option<&mut RaisedCounter> {
        match self {
            Self::Raised(raised) => Some(raised),
            Self::Counting(_) => None,
        }
    }

    pub fn is_raised(&self) -> bool {
        matches!(self, Self::Raised(_))
    }

    /// When it last counted a repeat.
    pub fn last(&self) -> Option<Duration> {
        match self {
            Self::Counting(times) => times.iter().next_back(),
            Self::Raised(raised) => Some(Duration::from_millis(raised.last_millisecond)),
        }
    }

    /// Whether it has counted at least this many repeats.
    pub fn has_reached(&self, count: usize) -> bool {
        !matches!(self, Self::Counting(times) if times.len() < count)
    }

    pub fn finding(&self) -> Option<FindingId> {
        match self {
            Self::Raised(raised) => raised.finding,
            Self::Counting(_) => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Counting(times) => times.heap_bytes(),
            Self::Raised(_) => 0,
        }
    }
}
