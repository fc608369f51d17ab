//! Walks a request beside the stored object, and notes each place where they disagree.

use foldhash::HashSet;

use crate::compare::json::digest::{Digester, ItemOrder};
use crate::compare::json::index::MAX_DEPTH;
use crate::compare::json::lists;
use crate::compare::json::members::differing_members;
use crate::compare::json::path::{Path, Step};
use crate::compare::json::value::Json;
use crate::compare::kubernetes::fields::SERVER_KEPT;
use crate::compare::kubernetes::quantity::Quantity;
use crate::report::Mismatch;

/// Bounds the work on a huge object. Folding leaves far fewer lines.
const MOST_DIFFERENCES: usize = 4096;

/// How much of the object a request speaks of. What it does not speak of is no suspect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SentExtent {
    Everything,
    /// The fields that it names, and all of each list among them.
    WholeLists,
    /// The fields and the list items that it names.
    NamedParts,
}

pub struct SentDifference<'a> {
    pub path: Path<'a>,
    pub mismatch: Mismatch,
    pub sent: Option<Json<'a>>,
    pub stored: Option<Json<'a>>,
}

pub fn differences<'a>(
    sent: &Json<'a>,
    stored: &Json<'a>,
    subresource: &str,
    extent: SentExtent,
    digester: &Digester,
) -> Vec<SentDifference<'a>> {
    let mut walk = SentWalk { subresource, digester, path: Path::default(), found: Vec::new() };
    walk.members(sent, stored, extent);
    walk.found
}

struct SentWalk<'a, 'w> {
    subresource: &'w str,
    digester: &'w Digester,
    path: Path<'a>,
    found: Vec<SentDifference<'a>>,
}

impl<'a> SentWalk<'a, '_> {
    fn members(&mut self, sent: &Json<'a>, stored: &Json<'a>, extent: SentExtent) {
        for (key, stored, sent) in differing_members(Some(stored), Some(sent)) {
            // Such as `$setElementOrder/containers`, in a strategic merge patch.
            let is_directive = extent == SentExtent::NamedParts && key.starts_with('$');
            if !is_directive && !self.is_ignored_by_server(&key) {
                self.step(Step::Key(key), sent.as_ref(), stored.as_ref(), extent);
            }
        }
    }

    /// Whether the server takes no notice of what a request has for this member of the current path.
    fn is_ignored_by_server(&self, key: &str) -> bool {
        match self.path.0.len() {
            0 => matches!(key, "kind" | "apiVersion") || (key == "status") != (self.subresource == "status"),
            1 if self.path.is(&["metadata"]) => {
                SERVER_KEPT.contains(&key) || matches!(key, "name" | "namespace")
            }
            _ => false,
        }
    }

    fn step(
        &mut self,
        step: Step<'a>,
        sent: Option<&Json<'a>>,
        stored: Option<&Json<'a>>,
        extent: SentExtent,
    ) {
        let is_unsaid = sent.is_none() && extent != SentExtent::Everything;
        if is_unsaid || self.path.0.len() >= MAX_DEPTH || self.found.len() >= MOST_DIFFERENCES {
            return;
        }
        self.path.0.push(step);
        let (sent, stored) = (sent.filter(|it| !it.is_null()), stored.filter(|it| !it.is_null()));
        if let Some(mismatch) = self.compare(sent, stored, extent) {
            let sent = sent.filter(|_| mismatch != Mismatch::LeftOut).cloned();
            self.found.push(SentDifference {
                path: self.path.clone(),
                mismatch,
                sent,
                stored: stored.cloned(),
            });
        }
        self.path.0.pop();
    }

    /// The mismatch at the current path itself. Those further down are noted on the way.
    fn compare(
        &mut self,
        sent: Option<&Json<'a>>,
        stored: Option<&Json<'a>>,
        extent: SentExtent,
    ) -> Option<Mismatch> {
        match (sent, stored) {
            (None, None) => None,
            (Some(sent), Some(stored)) if sent.text() == stored.text() => None,
            (Some(sent), Some(stored)) if sent.is_object() && stored.is_object() => {
                self.members(sent, stored, extent);
                None
            }
            (Some(sent), Some(stored)) if sent.is_list() && stored.is_list() => {
                self.lists(sent, stored, extent)
            }
            (Some(sent), Some(stored)) => self.scalars(sent, stored),
            (None, Some(stored)) => (!self.is_empty_go_struct(stored)).then_some(Mismatch::LeftOut),
            (Some(sent), None) => (!only_removes(sent)).then_some(Mismatch::Dropped),
        }
    }

    /// Go writes every struct that is not a pointer, set or not, so these were never filled in.
    fn is_empty_go_struct(&self, stored: &Json<'_>) -> bool {
        matches!(self.path.last_key(), "resources" | "metadata") && stored.is_object() && is_all_null(stored)
    }

    fn lists(&mut self, sent: &Json<'a>, stored: &Json<'a>, extent: SentExtent) -> Option<Mismatch> {
        let (sent, stored): (Vec<_>, Vec<_>) = (sent.items().collect(), stored.items().collect());
        let is_partial = extent == SentExtent::NamedParts;
        let Some(pairs) = lists::pair(&stored, &sent, 0, self.digester) else {
            let meaning = |item: &Json<'_>| self.digester.meaning(item, ItemOrder::Kept);
            let known: HashSet<_> = stored.iter().map(meaning).collect();
            // A partial item with no name cannot be told from a different one.
            let adds_nothing = sent.iter().all(|item| item.is_object() || known.contains(&meaning(item)));
            return (!(is_partial && adds_nothing)).then_some(Mismatch::Replaced);
        };
        let in_order = pairs.iter().filter_map(|pair| pair.new.and(pair.old)).is_sorted();
        let extent = if is_partial { extent } else { SentExtent::Everything };
        for pair in pairs {
            self.step(pair.step, pair.new.map(|at| &sent[at]), pair.old.map(|at| &stored[at]), extent);
        }
        (!in_order && !is_partial).then_some(Mismatch::Reordered)
    }

    fn scalars(&self, sent: &Json<'a>, stored: &Json<'a>) -> Option<Mismatch> {
        let number = |value: &Json<'_>| Quantity::parse(value.text());
        let quantity = |value: &Json<'_>| Quantity::parse(value.raw_str().unwrap_or(value.text()));
        // Encoders differ in how they escape strings and write numbers.
        if sent.as_str().is_some_and(|text| Some(text) == stored.as_str())
            || number(sent).is_some_and(|value| Some(value) == number(stored))
        {
            return None;
        }
        // Go writes these for fields that are not set, such as a Service's `targetPort`.
        let is_unset = sent.text() == r#""""# || sent.text() == "0" && self.path.last_key().ends_with("Port");
        Some(if is_unset {
            Mismatch::LeftOut
        } else if quantity(sent).is_some_and(|value| Some(value) == quantity(stored)) {
            Mismatch::Respelled
        } else {
            Mismatch::Replaced
        })
    }
}

fn is_all_null(object: &Json<'_>) -> bool {
    object.members().all(|(_, value)| value.is_null())
}

/// Whether this part of a patch removes keys or an item, and adds nothing.
fn only_removes(value: &Json<'_>) -> bool {
    value.word("$patch") == "delete" || value.members().next().is_some() && is_all_null(value)
}
