//! How much churn raises a finding or opens a breaker, and for how long.

use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::SignedDuration;
use serde::Deserialize;

/// A length of time, written like `30s`, `10m` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl Span {
    const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    const fn mins(minutes: u64) -> Self {
        Self::secs(minutes * 60)
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A year keeps every sum of spans far from overflow.
        duration_within(&text, Duration::from_nanos(1)..=Duration::from_hours(24 * 365)).map(Self).ok_or_else(
            || format!("{text:?} is not a time such as 500ms, 30s, 10m or 24h, above zero and up to a year"),
        )
    }
}

/// Reads a length of time, in a file or a flag.
pub fn duration_within(text: &str, allowed: RangeInclusive<Duration>) -> Option<Duration> {
    let duration = Duration::try_from(text.parse::<SignedDuration>().ok()?).ok()?;
    allowed.contains(&duration).then_some(duration)
}

/// So many times within so long.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub count: NonZeroU16,
    pub within: Span,
}

impl Rate {
    /// So many times, however slow.
    pub fn ever(count: NonZeroU16) -> Self {
        Self { count, within: Span(Duration::MAX) }
    }

    /// The longest pause that does not end a run at this rate: three times its average.
    pub fn longest_pause(self) -> Duration {
        (self.within.0 / u32::from(self.count.get())).saturating_mul(3)
    }

    pub fn new(count: u16, within: Span) -> Self {
        Self { count: at_least_one(count), within }
    }
}

fn at_least_one(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    #[serde(deserialize_with = "super::checks::blank_as_default")]
    pub findings: Findings,
    #[serde(deserialize_with = "super::checks::blank_as_default")]
    pub breakers: Breakers,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Findings {
    /// How long after a DELETE a CREATE can still bring the object back.
    pub remember_deleted: Span,
    pub recreate: Rate,
    /// Recreations of a Pod or a Job.
    pub rerun: Rate,
    pub no_op: NonZeroU16,
    pub cosmetic: NonZeroU16,
    /// Turns that each side of a fight takes.
    pub fight: NonZeroU16,
    pub hot: Rate,
    /// Fresh values, replacements or failures that are too slow for their own rate, but are kept up.
    pub steady: Rate,
    /// Rewrites that only go back and forth, or only permute.
    pub flapping: Rate,
    /// Recreations with differences.
    pub replacement: Rate,
    /// Identical children of one owner, beyond what it asks for.
    pub runaway: Rate,
    /// Failed writes, which only `scan` and `trace` see.
    pub failing: Rate,
    /// The least silence after which a finding has ended.
    pub end_after: Span,
    pub expire_after: Span,
}

impl Default for Findings {
    fn default() -> Self {
        Self {
            remember_deleted: Span::mins(10),
            recreate: Rate::new(2, Span::mins(30 * 24 * 60)),
            rerun: Rate::new(5, Span::mins(60)),
            no_op: at_least_one(5),
            cosmetic: at_least_one(5),
            fight: at_least_one(2),
            hot: Rate::new(100, Span::mins(10)),
            steady: Rate::new(32, Span::mins(3 * 60)),
            flapping: Rate::new(6, Span::mins(60)),
            replacement: Rate::new(20, Span::mins(10)),
            runaway: Rate::new(20, Span::mins(10)),
            failing: Rate::new(20, Span::mins(10)),
            end_after: Span::mins(10),
            expire_after: Span::mins(24 * 60),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Breakers {
    pub recreate: Rate,
    pub no_op: Rate,
    pub timestamps: Rate,
    pub order: Rate,
    /// The longest that a round of rejections lasts.
    pub open_for: Span,
    /// How long the pass after a round lasts.
    pub reopen_after: Span,
    /// How often a write passes while timestamps are absorbed.
    pub heartbeat_every: Span,
    pub absorb_order_for: Span,
    /// How long a deleted object that has not come back holds off its deleter's rejections.
    pub wait_for_missing: Span,
    /// These two have no effect. They are read so that every configuration of 0.1.0 loads.
    pub open_for_at_most: Option<Span>,
    pub rest_for: Option<Span>,
}

impl Breakers {
    /// A round of rejections ends by itself within this time, whatever the configuration.
    pub const LONGEST_REJECTION: Duration = Duration::from_mins(3);
}

impl Default for Breakers {
    fn default() -> Self {
        Self {
            recreate: Rate::new(3, Span::mins(10)),
            no_op: Rate::new(30, Span::secs(30)),
            timestamps: Rate::new(10, Span::secs(60)),
            order: Rate::new(3, Span::mins(60)),
            open_for: Span::secs(30),
            reopen_after: Span::secs(1),
            heartbeat_every: Span::secs(10),
            absorb_order_for: Span::mins(60),
            wait_for_missing: Span::secs(10),
            open_for_at_most: None,
            rest_for: None,
        }
    }
}
