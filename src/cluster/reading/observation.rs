//! A window of time for which the guard vouches: it was called throughout, and the reports hold what it found.
//!
//! The window's ends are taken from heartbeats, so the reader's own clock may be wrong by any amount.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::guard::{RegisteredGuard, SILENCE};
use crate::cluster::{api::Error, heartbeat::Heartbeat};
use crate::report::{Losses, printable};

/// A guard that has just started, or taken over, needs a few heartbeats to prove its rules.
const HEARTBEATS_TO_START: usize = 3;
/// The time that reports get to catch up, and what each one in line adds to that.
const CATCH_UP: Duration = Duration::from_secs(30);
const PER_REPORT: Duration = Duration::from_millis(500);

pub struct Observation {
    guard: RegisteredGuard,
    /// The heartbeat that opened the window.
    first: Heartbeat,
    /// The latest one seen, and since when.
    latest: (Timestamp, Instant),
}

impl Observation {
    /// Opens the window. Fails unless the guard is being called.
    pub async fn begin(guard: RegisteredGuard) -> Result<Self, Error> {
        let mut first = guard.next_heartbeat().await?;
        for _ in 1..HEARTBEATS_TO_START {
            if first.called_since.is_none() {
                first = guard.heartbeat_after(&first).await?;
            }
        }
        if first.called_since.is_none() {
            return Err(blind("the guard is not being called", &first));
        }
        Ok(Self { guard, latest: (first.time, Instant::now()), first })
    }

    /// The start of the window, on the clock that findings are timed by.
    pub fn since(&self) -> Timestamp {
        self.first.time
    }

    /// One read, which fails early if the guard has had a gap or has died.
    pub async fn verify(&mut self) -> Result<(), Error> {
        let mut heartbeat = self.guard.heartbeat().await?;
        let (time, seen) = self.latest;
        if heartbeat.time == time && seen.elapsed() > SILENCE / 2 {
            heartbeat = self.guard.heartbeat_after(&heartbeat).await?;
        }
        self.accept(heartbeat).map(drop)
    }

    /// Returns once the reports hold all that happened before this call, if the guard saw all of it.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        // The next heartbeat may have been composed before now. Only the one after it knows a time that is later.
        let next = self.accept(self.guard.next_heartbeat().await?)?;
        let mut heartbeat = self.accept(self.guard.heartbeat_after(&next).await?)?;
        let end = Some(heartbeat.previous.unwrap_or(heartbeat.time));
        let deadline = Instant::now() + CATCH_UP + PER_REPORT * heartbeat.backlog;
        while heartbeat.called_until < end || heartbeat.reported_until < end {
            if Instant::now() > deadline {
                return Err(blind("the guard's reports have not caught up", &heartbeat));
            }
            heartbeat = self.accept(self.guard.heartbeat_after(&heartbeat).await?)?;
        }
        Ok(())
    }

    /// What the guard has lost, as of its next heartbeat.
    pub async fn losses(&mut self) -> Result<Losses, Error> {
        Ok(self.accept(self.guard.next_heartbeat().await?)?.losses)
    }

    fn accept(&mut self, heartbeat: Heartbeat) -> Result<Heartbeat, Error> {
        if heartbeat.holder != self.first.holder {
            return Err(Error::Blind(
                "the guard stopped or was replaced, so writes may have gone unseen".into(),
            ));
        }
        if heartbeat.called_since != self.first.called_since {
            return Err(blind("the guard was not being called throughout", &heartbeat));
        }
        if heartbeat.time != self.latest.0 {
            self.latest = (heartbeat.time, Instant::now());
        }
        Ok(heartbeat)
    }
}

fn blind(what: &str, heartbeat: &Heartbeat) -> Error {
    Error::Blind(match &heartbeat.problem {
        Some(problem) => format!("{what}: {}", printable(problem)),
        None => what.into(),
    })
}
