//! Walks two JSON values, descending only where their bytes differ, and names each change.

use crate::compare::json::digest::Digester;
use crate::compare::json::index::MAX_DEPTH;
use crate::compare::json::lists;
use crate::compare::json::members::differing_members;
use crate::compare::json::path::Path;
use crate::compare::json::path::Step;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::fields::{is_time, names_a_trigger};
use crate::compare::kubernetes::kinds::Kind;
use crate::compare::kubernetes::quantity::Quantity;
use crate::compare::kubernetes::unordered::is_unordered;

/// How much a change matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Real,
    /// The same items or lines in another order, where order may have meaning. This is real too.
    Permuted,
    /// An annotation that records other changes.
    Follows,
    Timestamp,
    /// The same items of a list known to be unordered.
    Order,
    /// The same JSON document inside a string.
    Reformatted,
    Spelling,
}

impl Nature {
    pub fn is_real(self) -> bool {
        matches!(self, Self::Real | Self::Permuted)
    }
}

#[derive(Clone, Debug)]
pub struct Change<'a> {
    pub path: Path<'a>,
    pub nature: Nature,
    pub old: Option<Json<'a>>,
    pub new: Option<Json<'a>>,
}

impl Change<'_> {
    /// Whether this is an annotation that one writer sets to ask for something, and another may remove
    /// when done. `refresh` is one, and `force-sync` with a time, but `force-ssl-redirect` is a setting.
    pub fn is_trigger(&self) -> bool {
        self.path.annotation().filter(|key| names_a_trigger(key)).is_some_and(|key| {
            key.rsplit('-').next().is_some_and(names_a_trigger)
                || self.old.iter().chain(&self.new).any(is_time)
        })
    }
}

/// The walk ends here: more real changes would tell nothing new.
pub(super) const MOST_REAL: usize = 16;
/// Past this the walk goes on, in case a real change follows, but records no more cosmetic ones.
const MOST_COSMETIC: usize = 64;

/// Maps that appear with their first entry and vanish with their last, and mean nothing themselves.
const PLAIN_MAPS: &[&str] = &["annotations", "labels", "data"];

pub(crate) struct Comparer<'a, 'd> {
    kind: Kind,
    digester: &'d Digester,
    /// Inside a document held in a string: whether that string is at a place that records times.
    embedded: Option<bool>,
    real: usize,
    pub path: Path<'a>,
    pub changes: Vec<Change<'a>>,
    /// Whether some cosmetic changes went unrecorded.
    pub overflowed: bool,
}

impl<'a, 'd> Comparer<'a, 'd> {
    pub fn new(kind: Kind, digester: &'d Digester) -> Self {
        Self {
            kind,
            digester,
            embedded: None,
            real: 0,
            path: Path(Vec::with_capacity(12)),
            changes: Vec::new(),
            overflowed: false,
        }
    }

    /// Compares the values one step below the current path.
    pub fn step(&mut self, step: Step<'a>, old: Option<&Json<'a>>, new: Option<&Json<'a>>) {
        if self.real < MOST_REAL && old.map(Json::text) != new.map(Json::text) {
            self.path.0.push(step);
            if let Some(nature) = self.compare(old, new) {
                self.record(nature, old, new);
            }
            self.path.0.pop();
        }
    }

    fn record(&mut self, nature: Nature, old: Option<&Json<'a>>, new: Option<&Json<'a>>) {
        if nature.is_real() {
            self.real += 1;
        } else if self.changes.len() >= MOST_COSMETIC {
            self.overflowed = true;
            return;
        }
        self.changes.push(Change { path: self.path.clone(), nature, old: old.cloned(), new: new.cloned() });
    }

    /// The change at the current path itself. Changes further down are recorded on the way.
    fn compare(&mut self, old: Option<&Json<'a>>, new: Option<&Json<'a>>) -> Option<Nature> {
        if self.path.is_follower() && self.embedded.is_none() {
            return Some(Nature::Follows);
        }
        if self.path.0.len() > MAX_DEPTH {
            return Some(Nature::Real);
        }
        match (old, new) {
            (Some(old), Some(new)) if old.is_object() && new.is_object() => {
                self.members(Some(old), Some(new));
                None
            }
            (Some(old), Some(new)) if old.is_list() && new.is_list() => self.lists(old, new),
            _ if [old, new].iter().flatten().all(|value| self.path.is_as_if_absent(value)) => {
                Some(Nature::Spelling)
            }
            (Some(old), Some(new)) => self.scalars(old, new),
            (Some(map), None) | (None, Some(map)) if self.is_plain_map(map) => {
                self.members(old, new);
                None
            }
            _ => Some(Nature::Real),
        }
    }

    fn is_plain_map(&self, map: &Json<'_>) -> bool {
        PLAIN_MAPS.contains(&self.path.last_key())
            && map.members().next().is_some_and(|(_, value)| value.is_string())
    }

    fn members(&mut self, old: Option<&Json<'a>>, new: Option<&Json<'a>>) {
        for (key, old, new) in differing_members(old, new) {
            self.step(Step::Key(key), old.as_ref(), new.as_ref());
        }
    }

    fn lists(&mut self, old: &Json<'a>, new: &Json<'a>) -> Option<Nature> {
        let (all_old, all_new): (Vec<_>, Vec<_>) = (old.items().collect(), new.items().collect());
        let same = |(old, new): &(&Json<'_>, &Json<'_>)| old.text() == new.text();
        let head = all_old.iter().zip(&all_new).take_while(same).count();
        let (old, new) = (&all_old[head..], &all_new[head..]);
        let tail = old.iter().rev().zip(new.iter().rev()).take_while(same).count();
        let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);

        let Some(pairs) = lists::pair(old, new, head, self.digester) else {
            return Some(Nature::Real);
        };
        let in_order = pairs.iter().filter_map(|pair| pair.new.and(pair.old)).is_sorted();
        for pair in pairs {
            self.step(pair.step, pair.old.map(|place| &old[place]), pair.new.map(|place| &new[place]));
        }
        let unordered = |items| self.embedded.is_none() && is_unordered(self.kind, &self.path, items);
        (!in_order).then(|| {
            if unordered(&all_old) && unordered(&all_new) { Nature::Order } else { Nature::Permuted }
        })
    }

    fn scalars(&self, old: &Json<'a>, new: &Json<'a>) -> Option<Nature> {
        let equal = |read: &dyn Fn(&Json<'_>) -> Option<Quantity>| {
            read(old).is_some_and(|old| Some(old) == read(new))
        };
        if equal(&|value| self.path.quantity(value)) || equal(&|number| Quantity::parse(number.text())) {
            return Some(Nature::Spelling);
        }
        let records_time = self.embedded.unwrap_or_else(|| self.path.records_time());
        if records_time && self.path.holds_time(old) && self.path.holds_time(new) {
            return Some(Nature::Timestamp);
        }
        let (Some(old_text), Some(new_text)) = (old.raw_str(), new.raw_str()) else {
            return Some(Nature::Real);
        };
        if differ_at_an_escape(old_text, new_text)
            && old.as_str().is_some_and(|old| Some(old) == new.as_str())
        {
            return None;
        }
        self.documents(old, new, records_time).or(Some(if same_lines(old_text, new_text) {
            Nature::Permuted
        } else {
            Nature::Real
        }))
    }

    /// Compares two strings as the JSON documents they hold. What is inside never becomes a path.
    fn documents(&self, old: &Json<'a>, new: &Json<'a>, records_time: bool) -> Option<Nature> {
        let opens = |value: &Json<'_>| value.raw_str().is_some_and(|text| text.starts_with(['{', '[']));
        if self.embedded.is_some() || !opens(old) || !opens(new) {
            return None;
        }
        let (old, new) = (old.as_str()?, new.as_str()?);
        let (old, new) = (Json::parse(&old)?, Json::parse(&new)?);
        let mut inner = Comparer { embedded: Some(records_time), ..Comparer::new(self.kind, self.digester) };
        inner.step(Step::Index(0), Some(&old), Some(&new));
        let all = |nature| !inner.overflowed && inner.changes.iter().all(|change| change.nature == nature);
        if inner.changes.is_empty() {
            Some(Nature::Reformatted)
        } else {
            [Nature::Timestamp, Nature::Permuted].into_iter().find(|&nature| all(nature))
        }
    }
}

/// Whether two strings might be one text escaped in two ways, without unescaping either.
fn differ_at_an_escape(old: &str, new: &str) -> bool {
    const BLOCK: usize = 64;
    let (old, new) = (old.as_bytes(), new.as_bytes());
    let blocks =
        old.chunks_exact(BLOCK).zip(new.chunks_exact(BLOCK)).take_while(|(old, new)| old == new).count()
            * BLOCK;
    let first = blocks + old[blocks..].iter().zip(&new[blocks..]).take_while(|(old, new)| old == new).count();
    // The longest escape, `\uXXXX`, starts five bytes before its last.
    [old, new].iter().any(|text| text[first.saturating_sub(5)..].iter().take(6).any(|&byte| byte == b'\\'))
}

/// Whether two escaped texts hold the same lines.
fn same_lines(old: &str, new: &str) -> bool {
    fn sorted(text: &str) -> Vec<&str> {
        let mut lines: Vec<_> = text.split("\\n").collect();
        lines.sort_unstable();
        lines
    }
    let sum = |text: &str| text.bytes().fold(0, u8::wrapping_add);
    old.len() == new.len() && sum(old) == sum(new) && sorted(old) == sorted(new)
}
