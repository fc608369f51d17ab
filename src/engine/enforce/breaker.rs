//! When one controller's loops are rejected, and when they are let through.
//!
//! A client's back-off grows with each failure in a row, and nothing wakes it when we stop rejecting. So rejections
//! come in rounds that are limited in number as well as in time, and each looping object is then owed a pass,
//! however late it is next tried. The rounds of all the controller's loops begin and end together, because one
//! reconcile may write several of them, and can only finish if all go through.

use std::time::Duration;

use crate::engine::memory::cache::CacheValue;
use crate::policy::Breakers;

/// client-go waits 20 s after this many failures, and twice as long after each further one.
const MOST_REJECTIONS: u8 = 13;
/// After this long, the next pass is a long one, for a reconcile that repeats one useless write many times.
const LONG_PASS_AFTER: Duration = Duration::from_mins(5);
const LONG_PASS: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Breaker {
    round: Option<Round>,
    rounds_ended: u32,
    last_rejection: Option<Duration>,
    pass_until: Duration,
    long_pass_due: Option<Duration>,
}

impl CacheValue for Breaker {
    fn is_suspect(&self) -> bool {
        true
    }
}

struct Round {
    ends: Duration,
    /// The object that was rejected first, until it is rejected again. A round can begin in the middle of a
    /// reconcile. Its retries then stop at an earlier object, and the client has counted one failure more than we have.
    interrupted: Option<u64>,
}

/// What the breaker knows of one looping object.
#[derive(Default)]
pub struct Rejections {
    /// How many rounds had ended when it was last tried.
    after_round: Option<u32>,
    in_this_round: u8,
    /// The end of a pass that is for this object alone.
    pass_until: Duration,
}

impl Breaker {
    pub fn is_open(&self, now: Duration) -> bool {
        self.round.as_ref().is_some_and(|round| now < round.ends)
    }

    pub fn has_lately_rejected(&self, now: Duration) -> bool {
        self.last_rejection.is_some_and(|time| now < time + LONG_PASS_AFTER)
    }

    pub fn end_round(&mut self) {
        if self.round.take().is_some() {
            self.rounds_ended = self.rounds_ended.wrapping_add(1);
        }
    }

    /// Notes an attempt to write a looping object, and says whether it falls in a pass.
    pub fn is_passing(
        &mut self,
        object: u64,
        rejections: &mut Rejections,
        now: Duration,
        settings: &Breakers,
    ) -> bool {
        // A reconcile that has been rejected may go on to an object that has only just become a loop.
        let was_rejected_lately = self.has_lately_rejected(now);
        let mut is_owed =
            rejections.after_round.map_or(was_rejected_lately, |round| round != self.rounds_ended);
        let failures = self.round.as_ref().map(|round| {
            rejections.in_this_round + u8::from(round.interrupted.is_some_and(|first| first != object))
        });
        if is_owed && self.is_open(now) && rejections.after_round.is_some() && rejections.in_this_round == 0 {
            // A slow loop sat the last round out, so no client is backing off for it. Were it to end this round, a few
            // such loops would keep every round from lasting.
            (rejections.pass_until, is_owed) = (now + settings.reopen_after.0, false);
        } else if self.round.is_some() {
            is_owed |= !self.is_open(now) || failures >= Some(MOST_REJECTIONS);
        }
        if is_owed {
            self.end_round();
            let is_long = self.long_pass_due.take_if(|due| now >= *due).is_some() && was_rejected_lately;
            let pass = if is_long { LONG_PASS.max(settings.reopen_after.0) } else { settings.reopen_after.0 };
            self.pass_until = self.pass_until.max(now + pass);
            rejections.in_this_round = 0;
        }
        rejections.after_round = Some(self.rounds_ended);
        now < self.pass_until.max(rejections.pass_until)
    }

    pub fn count_rejection(
        &mut self,
        object: u64,
        rejections: &mut Rejections,
        now: Duration,
        settings: &Breakers,
    ) {
        match &mut self.round {
            Some(round) => drop(round.interrupted.take_if(|first| *first == object)),
            None => self.round = Some(Round { ends: now + settings.open_for.0, interrupted: Some(object) }),
        }
        rejections.in_this_round += 1;
        self.last_rejection = Some(now);
        self.long_pass_due.get_or_insert(now + LONG_PASS_AFTER);
    }
}
