//! One finding in the store: how it grows with each write, and how it ages.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};

use super::{advice, severity};
use crate::engine::context::Environment;
use crate::engine::memory::recent_times::RecentTimes;
use crate::engine::write::Now;
use crate::policy::Findings;
use crate::report::{Finding, FindingKind, RecentWrite, Timeline};

/// The object names and the writes that a finding lists.
pub const MOST_NAMED: usize = 5;
const MOST_RECENT: usize = 5;
/// The span of a finding's rate.
const RATE_WINDOW: Duration = Duration::from_mins(5);

pub struct StoredFinding {
    /// Shared, so that taking a report copies nothing while the engine is locked.
    pub finding: Arc<Finding>,
    pub controller_id: u64,
    /// What it is counted as in the store's total.
    pub bytes: usize,
    /// When it was last active, on the steady clock.
    pub last: Duration,
    objects: HashSet<u64>,
    /// The timeline of a whole log has steps that are too long to give a rate.
    last_minutes: Timeline,
    /// When it last began or resumed, and the count since. These give its own pace.
    resumed: Option<(Duration, u64)>,
}

impl StoredFinding {
    pub fn new(finding: Finding, controller_id: u64, now: Now) -> Self {
        let age = now.wall.duration_since(finding.last_seen).try_into().unwrap_or_default();
        let mut last_minutes = finding.timeline.clone();
        last_minutes.counts.truncate(Timeline::STEPS);
        Self {
            finding: Arc::new(finding),
            controller_id,
            bytes: 0,
            last: now.steady.saturating_sub(age),
            objects: HashSet::default(),
            last_minutes,
            resumed: None,
        }
    }

    /// Marks it as active now, and gives it to be changed.
    pub fn touch(&mut self, now: Now) -> &mut Finding {
        let finding = Arc::make_mut(&mut self.finding);
        (self.last, finding.last_seen, finding.ended) = (now.steady, now.wall.max(finding.first_seen), false);
        finding
    }

    /// Adds repeats on one object.
    pub fn add(&mut self, environment: &Environment<'_>, times: &RecentTimes, (object, name): (u64, &str)) {
        let now = environment.now;
        let first = times.iter().next().unwrap_or(now.steady);
        let (start, count) = self.resumed.filter(|_| !self.finding.ended).unwrap_or((first, 0));
        self.resumed = Some((start.min(first), count + times.len() as u64));

        let finding = Arc::make_mut(&mut self.finding);
        let mut previous = finding.active_since.map(|_| finding.last_seen);
        for time in times.iter().map(|time| now.wall_at(time)) {
            let is_after_pause =
                |previous: Timestamp| time.duration_since(previous) >= SignedDuration::from_mins(5);
            if previous.is_none_or(is_after_pause) {
                finding.active_since = Some(time);
            }
            previous = previous.max(Some(time));
            finding.first_seen = finding.first_seen.min(time);
            self.last_minutes.add_keeping_last(time, 6);
            if environment.options.whole_timeline {
                finding.timeline.add_keeping_all(time);
            } else {
                finding.timeline.add_keeping_last(time, Timeline::STEPS);
            }
        }
        finding.count = finding.count.saturating_add(times.len() as u64);
        if self.objects.insert(object) {
            let is_listed = name.is_empty() || finding.objects.iter().any(|listed| listed == name);
            if finding.objects.len() < MOST_NAMED && !is_listed {
                finding.objects.push(name.to_owned());
            }
            // After a restart the objects are told apart anew, so the count from before it is a floor.
            finding.object_count =
                finding.object_count.max(self.objects.len().max(finding.objects.len()) as u64);
        }
        self.touch(now);
    }

    /// Works out what follows from the rest. Severity and advice are costly and seldom change, so they are
    /// brought up to date only each time the count has doubled.
    pub fn conclude(&mut self, now: Now, count_before: u64) {
        let rate = self.rate_per_minute(now.wall);
        let finding = Arc::make_mut(&mut self.finding);
        finding.set_rate(rate);
        if count_before.checked_ilog2() != finding.count.checked_ilog2() {
            (finding.severity, finding.advice) = (severity::of(finding), advice::on(finding));
        }
    }

    pub fn rate_per_minute(&self, now: Timestamp) -> f64 {
        self.finding
            .active_since
            .map_or(0.0, |since| self.last_minutes.rate_per_minute(since..=self.finding.last_seen, now))
    }

    /// Brings it up to `now`. Says whether that changed it, and gives when it will next change by itself, which
    /// is in the past if it has expired.
    pub fn age(&mut self, now: Duration, thresholds: &Findings) -> (bool, Duration) {
        if self.finding.kind == FindingKind::Dangling && !self.finding.ended {
            return (false, Duration::MAX);
        }
        // A slow loop has not ended until it has missed three of its own turns.
        let (start, count) = self.resumed.unwrap_or_else(|| {
            let life = self.finding.last_seen.duration_since(self.finding.first_seen).unsigned_abs();
            (self.last.saturating_sub(life), self.finding.count)
        });
        let turns = u32::try_from(count.saturating_sub(1).max(1)).unwrap_or(u32::MAX);
        let three_turns = (self.last.saturating_sub(start) / turns).saturating_mul(3);
        let expires = self.last + thresholds.expire_after.0;
        let ends = (self.last + thresholds.end_after.0.max(three_turns)).min(expires);
        let stops = (self.last + RATE_WINDOW).min(ends);

        let has_rate = self.finding.rate_per_minute > 0.0;
        let changes = has_rate && now > stops || !self.finding.ended && now > ends;
        if changes {
            let finding = Arc::make_mut(&mut self.finding);
            finding.set_rate(0.0);
            finding.ended |= now > ends;
        }
        (changes, [stops, ends].into_iter().find(|&time| now <= time).unwrap_or(expires))
    }

    /// About how much memory it takes.
    pub fn measure(&self) -> usize {
        let finding = &*self.finding;
        let of_write = |write: &RecentWrite| {
            size_of::<RecentWrite>()
                + text_bytes(
                    [&write.verb, &write.writer, &write.object]
                        .into_iter()
                        .chain(&write.fields)
                        .chain(&write.audit_id),
                )
        };
        let optional = [
            &finding.field_manager,
            &finding.user_agent,
            &finding.opponent,
            &finding.opponent_field_manager,
            &finding.owner,
        ];
        let texts = [
            &finding.controller,
            &finding.resource,
            &finding.namespace,
            &finding.advice,
            &finding.under_enforce_reason,
        ]
        .into_iter()
        .chain(optional.into_iter().flatten())
        .chain(finding.fields.iter().chain(&finding.objects))
        .chain(finding.values.iter().flat_map(|values| [&values.field, &values.value, &values.other]))
        .chain(
            finding
                .suspects
                .iter()
                .flatten()
                .flat_map(|it| [&it.field].into_iter().chain(&it.sent).chain(&it.stored)),
        );
        // The constant covers the store's tables, and the controller's name and totals.
        size_of::<Finding>()
            + size_of::<Self>()
            + 300
            + text_bytes(texts)
            + finding.recent.iter().map(of_write).sum::<usize>()
            + (finding.timeline.counts.capacity() + self.last_minutes.counts.capacity()) * size_of::<u32>()
            + self.objects.capacity() * 10
    }
}

fn text_bytes<'a>(texts: impl Iterator<Item = &'a String>) -> usize {
    texts.map(|text| text.len() + 24).sum()
}

/// Adds a write to a finding's last few.
pub fn push_recent(finding: &mut Finding, write: RecentWrite) {
    finding.recent.drain(..(finding.recent.len() + 1).saturating_sub(MOST_RECENT));
    finding.recent.reserve_exact(1);
    finding.recent.push(write);
}
