//! The one breaker mechanism, behind every rejection and every absorbed write.

use std::time::Duration;

use jiff::Timestamp;

use crate::engine::findings::counter::RecentTimes;
use crate::engine::write::Now;
use crate::policy::{Breakers, Rate};

/// When a breaker opens, and for how long.
#[derive(Clone, Copy)]
pub struct Terms {
    pub rate: Rate,
    open_for: Duration,
    at_most: Duration,
    /// The least time from the first write let through until it reopens.
    grace: Duration,
}

impl Terms {
    pub fn rejecting(rate: Rate, grace: Duration, breakers: &Breakers) -> Self {
        Self { rate, open_for: breakers.open_for.0, at_most: breakers.open_for_at_most.0, grace }
    }

    pub fn absorbing(rate: Rate, open_for: Duration) -> Self {
        Self { rate, open_for, at_most: open_for, grace: Duration::ZERO }
    }
}

/// The latest time that a breaker opened.
#[derive(Clone, Copy)]
pub struct Opening {
    pub until: Duration,
    /// For the message, which stays the same throughout: a controller may copy it into its status.
    pub until_wall: Timestamp,
    /// The repeats that opened it, and how long they took.
    pub repeats: u64,
    pub within: Duration,
    /// How many times in a row it has soon reopened.
    streak: u32,
    /// Since it closed: when the first repeat was let through, and how many have been.
    let_through: Option<(Duration, u32)>,
}

impl Opening {
    /// Notes a repeat let through. The grace is a time for fast reconciles and a count for slow ones.
    fn is_in_grace(&mut self, now: Duration, terms: Terms) -> bool {
        let (first, repeats) = self.let_through.get_or_insert((now, 0));
        *repeats = repeats.saturating_add(1);
        let stretch = if (self.streak + 1).is_multiple_of(LONG_GRACE.0) { LONG_GRACE.1 } else { 1 };
        let twice_the_count = 2 * u32::from(terms.rate.count.get());
        !terms.grace.is_zero()
            && (now < *first + terms.grace * stretch || *repeats < twice_the_count * stretch)
    }
}

#[derive(Default)]
pub struct Breaker {
    window: RecentTimes,
    opening: Option<Opening>,
}

/// Every so many openings the grace is this many times longer, so that a reconcile with
/// hundreds of no-ops can finish too.
const LONG_GRACE: (u32, u32) = (4, 20);

impl Breaker {
    pub fn open(&self, now: Duration) -> Option<Opening> {
        self.opening.filter(|opening| now < opening.until)
    }

    /// Counts a repeat that was let through, and returns the opening if this one opens it.
    /// Nothing counts while it is open, so it always ends on time.
    pub fn count(&mut self, now: Now, terms: Terms) -> Option<Opening> {
        if self.open(now.steady).is_some() {
            return None;
        }
        // A denied controller may have backed off for as long again as the breaker was open.
        self.opening.take_if(|last| now.steady > last.until + terms.at_most + terms.rate.within.0);
        let in_grace = self.opening.as_mut().is_some_and(|last| last.is_in_grace(now.steady, terms));
        if !self.window.hit(now.steady, terms.rate) || in_grace {
            return None;
        }
        let streak = self.opening.map_or(0, |last| last.streak.saturating_add(1) % (1 << 30));
        let span = terms.open_for.saturating_mul(2_u32.saturating_pow(streak)).min(terms.at_most);
        let (repeats, since) = self.window.take(now.steady);
        self.opening = Some(Opening {
            until: now.steady + span,
            until_wall: now.wall.checked_add(span).unwrap_or(now.wall),
            repeats,
            within: now.steady.saturating_sub(since),
            streak,
            let_through: None,
        });
        self.opening
    }

    /// Closes it now and empties its count. The grace before it reopens still applies, or a reconcile
    /// that closes it and then trips it would never get to its end.
    pub fn close(&mut self, now: Duration) {
        self.window = RecentTimes::default();
        if let Some(opening) = &mut self.opening {
            opening.until = opening.until.min(now);
        }
    }

    /// Keeps an open breaker open. Only for absorbing, which denies nothing.
    pub fn prolong(&mut self, now: Duration, by: Duration) {
        if let Some(opening) = self.opening.as_mut().filter(|opening| now < opening.until) {
            opening.until = opening.until.max(now + by);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.window.heap_bytes()
    }
}
