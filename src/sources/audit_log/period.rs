//! The ends of the period to judge, as `--since` and `--until` give them.

use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At(Timestamp),
    /// Counted from the log's last event, since a bundle is often days old.
    BeforeEnd(SignedDuration),
}

impl Moment {
    pub fn in_log_ending(self, end: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::BeforeEnd(duration) => end.checked_sub(duration).unwrap_or(Timestamp::MIN),
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        // jiff would read a time of day, `09:30:00`, as nine and a half hours.
        let duration = || {
            let span: Span = text.parse().ok().filter(|_| !text.contains(':'))?;
            span.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok()
        };
        (text.parse().ok().or_else(in_utc).map(Self::At))
            .or_else(|| duration().map(Self::BeforeEnd))
            .ok_or("expected a time such as 2025-03-01T09:30:00Z, or a duration such as 30m or 2d")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times_dates_and_durations() {
        let end = "2025-03-03T00:00:00Z".parse().unwrap();
        for (text, expected) in [
            ("2025-03-01T09:30:00+02:00", "2025-03-01T07:30:00Z"),
            ("2025-03-01 09:30", "2025-03-01T09:30:00Z"),
            ("2025-03-01", "2025-03-01T00:00:00Z"),
            ("1h30m", "2025-03-02T22:30:00Z"),
            ("2d", "2025-03-01T00:00:00Z"),
        ] {
            let moment: Moment = text.parse().unwrap();
            assert_eq!(moment.in_log_ending(end).to_string(), expected, "{text}");
        }
        for unclear in ["09:30:00", "01/02/2025", "30", "yesterday", ""] {
            assert!(unclear.parse::<Moment>().is_err(), "{unclear}");
        }
    }
}
