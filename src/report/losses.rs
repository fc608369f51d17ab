//! What a run was shown and still cannot account for. Any of it may hide churn.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The guard's Lease carries these, so they are few and short.
const MOST_PLACES: usize = 8;
const LONGEST_NAME: usize = 317;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Losses {
    #[serde(skip_serializing_if = "Dropped::is_empty")]
    pub dropped: Dropped,
    /// Where writes were allowed without being examined, the latest last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unexamined: Vec<UnexaminedWrites>,
    /// When somebody else last edited or deleted a ChurnReport.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_altered: Option<Timestamp>,
    /// The resources that `dangling` needs and that cannot be listed now. Once they are, nothing stays lost.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unlisted: BTreeSet<String>,
}

/// What was lost to a full memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dropped {
    pub findings: u64,
    /// Objects whose repeats were still being counted.
    pub histories: u64,
    /// The latest write that any of them was about. All that is known of later writes has been kept.
    pub last: Option<Timestamp>,
}

impl Dropped {
    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }
}

/// An empty resource or namespace is unknown, and so may be any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnexaminedWrites {
    pub resource: String,
    pub namespace: String,
    pub last: Timestamp,
}

impl Losses {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add_unexamined(&mut self, resource: &str, namespace: &str, now: Timestamp) {
        let known = |name: &str| if name.len() <= LONGEST_NAME { name.to_owned() } else { String::new() };
        let new = UnexaminedWrites { resource: known(resource), namespace: known(namespace), last: now };
        self.unexamined.retain(|old| (&old.resource, &old.namespace) != (&new.resource, &new.namespace));
        self.unexamined.push(new);
        if self.unexamined.len() > MOST_PLACES {
            // The two oldest become one entry that stands for any place.
            let last = self.unexamined[0].last.max(self.unexamined[1].last);
            self.unexamined.splice(..2, [UnexaminedWrites { last, ..UnexaminedWrites::default() }]);
        }
    }

    /// Only what was lost at `start` or later.
    pub fn since(mut self, start: Timestamp) -> Self {
        if self.dropped.last < Some(start) {
            self.dropped = Dropped::default();
        }
        self.unexamined.retain(|writes| writes.last >= start);
        self.report_altered.take_if(|at| *at < start);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_has_no_room_is_still_accounted_for() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut losses = Losses::default();
        for second in 0..100 {
            losses.add_unexamined("secrets", &format!("team-{second}"), at(second));
            losses.add_unexamined("pods", "busy", at(second));
        }
        assert_eq!(losses.unexamined.len(), MOST_PLACES);
        assert_eq!(losses.unexamined[0], UnexaminedWrites { last: at(93), ..UnexaminedWrites::default() });
        assert_eq!(losses.unexamined[1].namespace, "team-94");
        assert_eq!(losses.clone().since(at(99)).unexamined.len(), 2);
        assert!(losses.since(at(100)).is_empty());
    }
}
