//! `churnguard_requests_total`: a capped table of counters, in which churn always finds room.
//!
//! A row is one controller and one resource. Healthy writers may fill half of the table. Once it is
//! full, a writer that churns takes the row that matters least, whose counts move to `other`, so
//! the sum over all series stays exact.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, quality::RandomState};
use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder, NoLabelSet},
    metrics::MetricType,
};

use crate::{
    engine::{Decision, Target},
    policy::qualified,
    report::{Action, Verdict, is_unprintable},
};

const ROWS: usize = 2000;
const HEALTHY_ROWS: usize = ROWS / 2;
/// Fewer churning writes than this are a one-off, such as a storage migration.
const REPEATS: u64 = 5;
/// A repeating row is given up only after this many churning writes by others without one of its
/// own. Otherwise more churners than rows would evict each other in turn, and none would show.
const STALE_AFTER: u64 = 100_000;
/// The longest service account name that is at all likely; the rest of a label is cut off.
const MAX_LABEL: usize = 200;

type Counts = [[u64; Action::ALL.len()]; Verdict::ALL.len()];

#[derive(Debug, Clone, Default)]
pub struct Requests {
    hasher: RandomState,
    table: Arc<Mutex<Table>>,
}

#[derive(Debug, Default)]
struct Table {
    /// By a hash of the labels, so that looking a row up allocates nothing.
    index: HashMap<u64, usize>,
    rows: Vec<Row>,
    other: Counts,
    /// All churning writes so far: this count is the table's clock.
    churn: u64,
}

#[derive(Debug, Clone)]
struct Row {
    key: u64,
    labels: Arc<(String, String)>,
    counts: Counts,
    churn: u64,
    last_churn: u64,
}

impl Requests {
    pub fn count(&self, controller: &str, target: Target, decision: &Decision) {
        let (controller, group, resource) = (label(controller), target.group, label(target.resource));
        let key = self.hasher.hash_one((controller, group, resource));
        let table = &mut *self.table.lock();
        table.churn += u64::from(decision.churns);
        let position = table.index.get(&key).copied().or_else(|| {
            table.insert(key, decision.churns, || {
                (controller.to_owned(), label(&qualified(group, resource)).to_owned())
            })
        });
        let counts = match position.map(|position| &mut table.rows[position]) {
            Some(row) if decision.churns => {
                (row.churn, row.last_churn) = (row.churn + 1, table.churn);
                &mut row.counts
            }
            Some(row) => &mut row.counts,
            None => &mut table.other,
        };
        counts[decision.verdict as usize][decision.outcome.action() as usize] += 1;
    }

    /// Whether a review may have been counted whose controller and resource are `wanted`.
    pub fn any(&self, wanted: impl Fn(&str, &str) -> bool) -> bool {
        let table = self.table.lock();
        table.other != Counts::default() || table.rows.iter().any(|row| wanted(&row.labels.0, &row.labels.1))
    }
}

impl Table {
    fn insert(&mut self, key: u64, churns: bool, labels: impl FnOnce() -> (String, String)) -> Option<usize> {
        let position = match self.rows.len() {
            length @ ..HEALTHY_ROWS => length,
            length @ ..ROWS if churns => length,
            _ if churns => self.evict()?,
            _ => return None,
        };
        let row = Row { key, labels: Arc::new(labels()), counts: Counts::default(), churn: 0, last_churn: 0 };
        match self.rows.get_mut(position) {
            Some(slot) => *slot = row,
            None => self.rows.push(row),
        }
        self.index.insert(key, position);
        Some(position)
    }

    /// Frees the row that has churned least lately, of those that are not repeating.
    fn evict(&mut self) -> Option<usize> {
        let (position, row) = (self.rows.iter().enumerate())
            .filter(|(_, row)| row.churn < REPEATS || self.churn - row.last_churn > STALE_AFTER)
            .min_by_key(|(_, row)| (row.churn >= REPEATS, row.last_churn))?;
        self.index.remove(&row.key);
        let totals = self.other.as_flattened_mut().iter_mut();
        for (total, count) in totals.zip(row.counts.as_flattened()) {
            *total += count;
        }
        Some(position)
    }
}

impl EncodeMetric for Requests {
    fn encode(&self, mut encoder: MetricEncoder) -> std::fmt::Result {
        // Reviews wait only for this copy, not for the text.
        let (rows, other) = {
            let table = self.table.lock();
            (table.rows.clone(), table.other)
        };
        let named = (rows.iter()).map(|row| (&*row.labels.0, &*row.labels.1, &row.counts));
        for (controller, resource, counts) in named.chain([("other", "other", &other)]) {
            for (verdict, counts) in Verdict::ALL.iter().zip(counts) {
                for (action, count) in Action::ALL.iter().zip(counts).filter(|(_, n)| **n > 0) {
                    let labels = [
                        ("controller", controller),
                        ("resource", resource),
                        ("verdict", verdict.as_str()),
                        ("action", action.as_str()),
                    ];
                    let mut series = encoder.encode_family(&labels)?;
                    series.encode_counter::<NoLabelSet, _, u64>(count, None)?;
                }
            }
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}

/// Bounds a label, and keeps out the control characters that the text format cannot escape.
fn label(text: &str) -> &str {
    let end = text.find(is_unprintable);
    match &text[..text.floor_char_boundary(end.unwrap_or(MAX_LABEL).min(MAX_LABEL))] {
        "" => "unknown",
        label => label,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(requests: &Requests, controller: &str, verdict: Verdict) {
        let target = Target { resource: "routes", ..Target::default() };
        requests.count(controller, target, &Decision::plain(verdict));
    }

    fn total(counts: &Counts) -> u64 {
        counts.as_flattened().iter().sum()
    }

    #[test]
    fn neither_healthy_writers_nor_one_offs_crowd_out_a_loop() {
        let requests = Requests::default();
        for n in 0..8000 {
            send(&requests, &format!("healthy-{n}"), Verdict::Changed);
            send(&requests, &format!("early-{n}"), Verdict::NoOp);
        }
        for n in 0..200 * REPEATS {
            send(&requests, &format!("loop-{}", n % 200), Verdict::Recreate);
        }
        for n in 0..8000 {
            send(&requests, &format!("late-{n}"), Verdict::NoOp);
        }
        let table = requests.table.lock();
        let loops = table.rows.iter().filter(|row| row.labels.0.starts_with("loop"));
        assert_eq!(loops.map(|row| total(&row.counts)).collect::<Vec<_>>(), [REPEATS; 200]);
        assert_eq!((table.rows.len(), table.index.len()), (ROWS, ROWS));
        let named: u64 = table.rows.iter().map(|row| total(&row.counts)).sum();
        assert_eq!(named + total(&table.other), 24_000 + 200 * REPEATS);
    }

    #[test]
    fn labels_are_short_and_plain() {
        assert_eq!(label(&"é".repeat(500)).len(), MAX_LABEL);
        assert_eq!(label("eve\u{1b}[2J"), "eve");
        assert_eq!(label(""), "unknown");
    }
}
