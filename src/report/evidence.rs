//! What backs a finding up: its last writes, its course in time, and its cost.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One of the writes that make up a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecentWrite {
    /// When it was made.
    pub time: Timestamp,
    /// Its verb. Admission and watches show a patch as `update`.
    pub verb: String,
    /// Who made it.
    pub writer: String,
    /// The name of the object.
    pub object: String,
    /// The paths of the fields that differed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// Its ID in the audit log.
    #[serde(default, rename = "auditID", skip_serializing_if = "Option::is_none")]
    pub audit_id: Option<String>,
}

/// Counts in equal steps of time, from the first step with a write to the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    /// When the first step begins.
    pub start: Timestamp,
    /// The length of a step: a minute, or more for a long audit log.
    pub step_seconds: u32,
    /// The count in each step.
    pub counts: Vec<u32>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { start: Timestamp::UNIX_EPOCH, step_seconds: 60, counts: Vec::new() }
    }
}

impl Timeline {
    /// The most steps that a timeline has.
    pub const STEPS: usize = 60;

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// Each step's start and count.
    pub fn steps(&self) -> impl Iterator<Item = (Timestamp, u32)> {
        let starts = (0..).map(|step| self.start.as_second().saturating_add(step * self.step()));
        starts.map_while(|second| Timestamp::from_second(second).ok()).zip(self.counts.iter().copied())
    }

    /// Counts a write, and drops the steps that are then more than `steps` back.
    pub fn add_keeping_last(&mut self, time: Timestamp, steps: usize) {
        let excess = (self.place(time) + 1).saturating_sub(steps).min(self.counts.len());
        let dropped = excess + self.counts[excess..].iter().take_while(|&&count| count == 0).count();
        let start = self.steps().nth(dropped).map_or(self.start, |(start, _)| start);
        self.start = start;
        self.counts.drain(..dropped);
        self.add(time);
    }

    /// Counts a write, and doubles the step as often as it takes to keep all earlier ones.
    pub fn add_keeping_all(&mut self, time: Timestamp) {
        while self.place(time) >= Self::STEPS && self.step_seconds <= u32::MAX / 2 {
            let steps: Vec<_> = self.steps().collect();
            *self = Self { step_seconds: self.step_seconds.max(1) * 2, ..Self::default() };
            for (start, count) in steps {
                self.add_count(start, count);
            }
        }
        self.add(time);
    }

    fn add(&mut self, time: Timestamp) {
        self.add_count(time, 1);
    }

    fn add_count(&mut self, time: Timestamp, count: u32) {
        if self.counts.is_empty() {
            let second = time.as_second() - time.as_second().rem_euclid(self.step());
            self.start = Timestamp::from_second(second).unwrap_or(time);
        }
        let place = self.place(time).min(Self::STEPS - 1);
        if self.counts.len() <= place {
            self.counts.resize(place + 1, 0);
        }
        self.counts[place] = self.counts[place].saturating_add(count);
    }

    /// The step that a time falls in. One before the start counts for the first step.
    fn place(&self, time: Timestamp) -> usize {
        let elapsed = if self.is_empty() { 0 } else { time.as_second() - self.start.as_second() };
        usize::try_from(elapsed / self.step()).unwrap_or_default()
    }

    fn step(&self) -> i64 {
        self.step_seconds.max(1).into()
    }

    /// Writes a minute over the last five minutes. It needs steps of a minute.
    ///
    /// `active` runs from the first write since a long pause to the latest. A loop that began less than five minutes
    /// ago and is still going is measured from its start. A burst is not, or it would look like a very fast loop.
    pub fn rate_per_minute(&self, active: RangeInclusive<Timestamp>, now: Timestamp) -> f64 {
        const BURST_SECONDS: f64 = 10.0;
        let from = now.as_second() - now.as_second().rem_euclid(60) - 4 * 60;
        let steps = self.steps().filter(|(start, _)| start.as_second() >= from);
        let count: f64 = steps.map(|(_, count)| f64::from(count)).sum();
        let [age, silence] =
            [active.start(), active.end()].map(|time| now.duration_since(*time).as_secs_f64());
        let (lasted, turns) = (age - silence, (count - 1.0).max(1.0));
        let per_second = match Timestamp::from_second(from) {
            Ok(from) if from > *active.start() => count / now.duration_since(from).as_secs_f64(),
            _ if lasted >= BURST_SECONDS && silence <= BURST_SECONDS.max(3.0 * lasted / turns) => turns / age,
            // One write alone has no rate.
            _ if count > 1.0 => count / 300.0,
            _ => 0.0,
        };
        (per_second * 60_000.0).round() / 1000.0
    }
}

/// What a finding has cost, as far as it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Cost {
    /// Requests an hour at the present rate. Where that is zero, the average since it began, over an hour at least.
    pub requests_per_hour: f64,
    /// Bytes stored an hour, reckoned in the same way.
    pub stored_bytes_per_hour: f64,
    /// Bytes stored in all, as JSON.
    pub stored_bytes: u64,
    /// Rollouts started in all.
    pub rollouts: u64,
    /// How long objects were missing in all.
    pub missing_seconds: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn last_hour(seconds: impl IntoIterator<Item = i64>) -> Timeline {
        let mut timeline = Timeline::default();
        for second in seconds {
            timeline.add_keeping_last(at(second), Timeline::STEPS);
        }
        timeline
    }

    #[test]
    fn the_last_hour_moves_on_and_starts_at_a_write() {
        let timeline = last_hour([0, 59, 600, 3599]);
        assert_eq!((timeline.start, timeline.counts.len(), timeline.counts[0]), (at(0), 60, 2));
        let timeline = last_hour([0, 59, 600, 3600]);
        assert_eq!((timeline.start, timeline.counts.len(), timeline.counts[0]), (at(600), 51, 1));
        assert_eq!(
            last_hour([0, 999_960]),
            Timeline { start: at(999_960), step_seconds: 60, counts: vec![1] }
        );
    }

    #[test]
    fn a_whole_log_keeps_every_write_in_longer_steps() {
        let mut timeline = Timeline::default();
        (0..1000).for_each(|turn| timeline.add_keeping_all(at(turn * 600)));
        assert_eq!((timeline.counts.iter().sum::<u32>(), timeline.step_seconds), (1000, 15_360));
        assert!(timeline.counts[1..38].iter().all(|count| (25..=26).contains(count)), "{timeline:?}");
    }

    #[test]
    fn the_rate_is_that_of_the_last_five_minutes() {
        for (why, seconds, now, rate) in [
            ("a burst four minutes ago", vec![0; 11], 240, 2.2),
            ("a burst just now", vec![0; 11], 1, 2.2),
            ("a burst that is long over", vec![0; 11], 400, 0.0),
            ("a young loop", (0..=20).map(|turn| turn * 3).collect(), 60, 20.0),
            ("an old loop", (0..1200).map(|turn| turn * 3).collect(), 3600, 20.0),
            ("one write", vec![0], 0, 0.0),
        ] {
            let active = at(0)..=at(*seconds.last().unwrap());
            assert!((last_hour(seconds).rate_per_minute(active, at(now)) - rate).abs() < 0.01, "{why}");
        }
    }
}
