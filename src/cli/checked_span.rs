//! Cuts a report down to what happened between two moments.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::WATCH_LAG;
use crate::report::{Finding, FindingKind, Report};

/// A span of time on the guard's clock, and the report as it stood at its start.
pub struct CheckedSpan {
    pub before: Report,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl CheckedSpan {
    /// The findings of `after` that were active in the span, less what they had counted before it.
    pub fn cut(&self, mut after: Report) -> Report {
        let earlier: HashMap<_, _> = self.before.findings.iter().map(|f| (f.key(), f)).collect();
        let findings: Vec<_> = (after.findings.iter())
            .filter_map(|finding| self.part_of(finding, earlier.get(&finding.key()).copied()))
            .collect();

        after.controllers.retain(|c| findings.iter().any(|f| f.controller == c.name));
        for controller in &mut after.controllers {
            if let Some(before) = self.before.controllers.iter().find(|c| c.name == controller.name) {
                controller.totals = controller.totals.zip(before.totals, u64::saturating_sub);
            }
        }
        Report { findings, ..after }
    }

    fn part_of(&self, finding: &Finding, before: Option<&Finding>) -> Option<Finding> {
        let began = match finding.kind {
            FindingKind::Dangling => finding.first_seen.checked_sub(WATCH_LAG).unwrap_or(finding.first_seen),
            _ => finding.first_seen,
        };
        if finding.last_seen < self.start || began > self.end {
            return None;
        }
        let mut part = Finding { first_seen: finding.first_seen.max(self.start), ..finding.clone() };
        // One that expired and was raised anew has started its counts again.
        if let Some(before) = before.filter(|before| finding.first_seen <= before.last_seen) {
            // A registration that already dangled is seen again and again, but nothing has happened.
            if finding.kind == FindingKind::Dangling && !before.ended && finding.count <= before.count {
                return None;
            }
            part.count = finding.count.saturating_sub(before.count);
            part.rejected = finding.rejected.saturating_sub(before.rejected);
            part.cost.stored_bytes = finding.cost.stored_bytes.saturating_sub(before.cost.stored_bytes);
            part.cost.rollouts = finding.cost.rollouts.saturating_sub(before.cost.rollouts);
            part.cost.missing_seconds = (finding.cost.missing_seconds - before.cost.missing_seconds).max(0.0);
            part.absorbed = finding.absorbed.saturating_sub(before.absorbed);
        }
        Some(part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn seen(kind: FindingKind, (first, last, count): (i64, i64, u64)) -> Report {
        let finding =
            Finding { kind, first_seen: at(first), last_seen: at(last), count, ..Finding::default() };
        Report { findings: vec![finding], ..Report::default() }
    }

    #[test]
    fn only_what_happened_from_second_100_to_200_counts() {
        use FindingKind::{Dangling, NoOp};
        for (case, kind, before, after, count) in [
            ("stopped before", NoOp, Some((10, 90, 7)), (10, 90, 7), None),
            ("stopped before, reported late", NoOp, Some((10, 90, 7)), (10, 99, 9), None),
            ("raised before, reported late", NoOp, None, (90, 99, 9), None),
            ("goes on", NoOp, Some((10, 90, 7)), (10, 150, 9), Some(2)),
            ("new", NoOp, None, (100, 150, 9), Some(9)),
            ("expired and raised anew", NoOp, Some((10, 20, 70)), (120, 150, 9), Some(9)),
            ("began afterwards", NoOp, None, (201, 205, 9), None),
            ("already dangling", Dangling, Some((10, 90, 1)), (10, 150, 1), None),
            ("noticed just afterwards", Dangling, None, (201, 207, 1), Some(1)),
            ("dangling afterwards", Dangling, None, (203, 209, 1), None),
            ("newly dangling", Dangling, None, (120, 150, 1), Some(1)),
        ] {
            let before = before.map(|before| seen(kind, before)).unwrap_or_default();
            let cut = CheckedSpan { before, start: at(100), end: at(200) }.cut(seen(kind, after));
            assert_eq!(cut.findings.first().map(|f| f.count), count, "{case}");
        }
    }
}
