//! The timelines of several findings on one axis, for the sparkline and for the page's chart.

use jiff::Timestamp;

use super::origin::{Origin, Source};
use super::prose::{counted, minutes, number};
use crate::report::{Finding, Timeline};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NO_BAR: char = '·';
/// A young finding gets some empty steps before it, so that its start shows as one.
const FEWEST_STEPS: i64 = 10;
const HOUR: i64 = 3600;

pub struct Chart {
    /// In seconds since the epoch, as is all time here.
    start: i64,
    end: i64,
    step: i64,
    pub counts: Vec<u64>,
}

impl Chart {
    /// The last hour, or a whole audit log, in at most `most_steps`. The silence up to now is part of it.
    pub fn of(findings: &[&Finding], origin: &Origin, most_steps: usize) -> Option<Self> {
        let timelines = || findings.iter().map(|f| &f.timeline).filter(|timeline| !timeline.is_empty());
        let mut step = timelines().map(|timeline| i64::from(timeline.step_seconds)).max()?.max(60);
        let first = timelines().map(|timeline| timeline.start).min()?.as_second();
        let last = findings.iter().map(|f| f.last_seen).max()?.as_second().max(first);
        let now = origin.now.as_second().max(last);
        let (first, end) = if origin.source == Source::AuditLog || step > 60 {
            (first, now)
        } else {
            // The last hour of a finding that is long over would be empty.
            let end = if now / 60 - last / 60 < 60 { now } else { last };
            (first.max(end - HOUR + 60), end)
        };
        let most_steps = i64::try_from(most_steps.clamp(2, Timeline::STEPS + 1)).ok()?;
        let span = |step: i64| end.div_euclid(step) - first.div_euclid(step) + 1;
        while span(step) > most_steps {
            step *= 2;
        }
        let steps = span(step).max(FEWEST_STEPS.min(most_steps));
        let start = (end.div_euclid(step) - steps + 1) * step;
        let mut counts = vec![0_u64; usize::try_from(steps).ok()?];
        for (time, count) in timelines().flat_map(Timeline::steps) {
            let place = usize::try_from((time.as_second() - start).div_euclid(step)).ok();
            if let Some(sum) = place.and_then(|place| counts.get_mut(place)) {
                *sum += u64::from(count);
            }
        }
        Some(Self { start, end, step, counts })
    }

    pub fn peak(&self) -> u64 {
        self.counts.iter().copied().max().unwrap_or_default()
    }

    pub fn sparkline(&self) -> String {
        let peak = self.peak();
        let bar = |&count: &u64| match count {
            0 => NO_BAR,
            _ => BARS[usize::try_from((count * 8).div_ceil(peak) - 1).unwrap_or_default()],
        };
        self.counts.iter().map(bar).collect()
    }

    /// The first and the last moment that it shows.
    pub fn ends(&self) -> [Timestamp; 2] {
        [self.start, self.end].map(|second| Timestamp::from_second(second).unwrap_or(Timestamp::MIN))
    }

    /// `each bar is 1 minute, and the tallest 15`
    pub fn scale(&self) -> String {
        let step = match self.step.unsigned_abs() / 60 {
            short @ ..120 => counted(short, "minute"),
            long => format!("{:.1} hours", long as f64 / 60.0),
        };
        format!("each bar is {step}, and the tallest {}", number(self.peak()))
    }

    pub fn caption(&self) -> String {
        let [start, end] = self.ends();
        format!("{}; {}", minutes(start, end), self.scale())
    }
}
