//! The verdict on one UPDATE. Both admission stages call this, and it has no effects.

use crate::compare::json::digest::Digester;
use crate::compare::json::digest::ItemOrder;
use crate::compare::json::members::differing_members;
use crate::compare::json::path::Step;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::fields::{LAST_APPLIED, SERVER_KEPT};
use crate::compare::kubernetes::kinds::Kind;
use crate::compare::kubernetes::managed_fields::{Ownership, has_status_subresource, ownership};
use crate::compare::kubernetes::meta::Meta;
use crate::compare::update::walk::Comparer;
use crate::compare::update::walk::{Change, MOST_REAL, Nature};
use crate::report::{Cause, Verdict};

/// The validating stage sees what will be stored. The mutating stage sees the raw request, with
/// parts that the server will discard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Mutating,
    Validating,
}

/// Everything that an UPDATE changes.
#[derive(Debug)]
pub struct Difference<'a> {
    kind: Kind,
    changes: Vec<Change<'a>>,
    overflowed: bool,
    ownership: Ownership,
}

impl<'a> Difference<'a> {
    pub fn between(
        (old, old_meta): (&Json<'a>, &Meta<'a>),
        (new, new_meta): (&Json<'a>, &Meta<'a>),
        (kind, subresource, stage): (Kind, &str, Stage),
        digester: &Digester,
    ) -> Self {
        if old.text() == new.text() {
            return Self { kind, changes: Vec::new(), overflowed: false, ownership: Ownership::Same };
        }
        let discarded = |section: &str| match (stage, subresource, section) {
            (_, "scale", "status") | (Stage::Mutating, "status", "spec") => true,
            (Stage::Mutating, "", "status") => kind != Kind::Custom || has_status_subresource(old_meta),
            _ => false,
        };
        let mut walk = Comparer::new(kind, digester);
        for (section, old, new) in differing_members(Some(old), Some(new)) {
            if section == "metadata" {
                walk.path.0.push(Step::Key(section));
                for (key, old, new) in differing_members(old.as_ref(), new.as_ref()) {
                    if !SERVER_KEPT.contains(&key.as_ref()) {
                        walk.step(Step::Key(key), old.as_ref(), new.as_ref());
                    }
                }
                walk.path.0.pop();
            } else if !discarded(&section) {
                walk.step(Step::Key(section), old.as_ref(), new.as_ref());
            }
        }
        let mut changes = walk.changes;
        if changes.iter().all(|change| change.nature == Nature::Follows) {
            // With nothing to follow, they are the news.
            for change in &mut changes {
                change.nature = Nature::Real;
            }
        }
        let is_real = changes.iter().any(|change| change.nature.is_real());
        let ownership = if is_real {
            Ownership::Changed
        } else {
            let is_blank = |change: &&Change<'_>| {
                change.nature == Nature::Spelling
                    && change.new.as_ref().is_none_or(|new| change.path.is_as_if_absent(new))
            };
            ownership(
                old_meta,
                new_meta,
                changes.iter().filter(is_blank).map(|change| &change.path),
                digester,
            )
        };
        Self { kind, changes, overflowed: walk.overflowed, ownership }
    }

    pub fn verdict(&self) -> Verdict {
        match self.ownership {
            Ownership::Changed => Verdict::Changed,
            Ownership::Same if self.changes.is_empty() => Verdict::NoOp,
            Ownership::Same | Ownership::TimesMoved => Verdict::Cosmetic,
        }
    }

    /// All changes that were recorded, real or not.
    pub fn changes(&self) -> impl Iterator<Item = &Change<'a>> {
        self.changes.iter()
    }

    /// Whether there may be more changes than were recorded.
    pub fn is_cut_short(&self) -> bool {
        self.overflowed || self.real().count() >= MOST_REAL
    }

    /// The first few real changes.
    pub fn real(&self) -> impl Iterator<Item = &Change<'a>> {
        self.changes.iter().filter(|change| change.nature.is_real())
    }

    /// The cosmetic changes, each with its cause.
    pub fn cosmetic(&self) -> impl Iterator<Item = (Cause, &Change<'a>)> {
        self.changes.iter().filter_map(|change| match change.nature {
            Nature::Order | Nature::Reformatted => Some((Cause::Order, change)),
            Nature::Spelling => Some((Cause::Spelling, change)),
            Nature::Timestamp => Some((Cause::Timestamp, change)),
            Nature::Real | Nature::Permuted | Nature::Follows => None,
        })
    }

    /// The most harmful cause of a cosmetic UPDATE.
    pub fn cause(&self) -> Cause {
        let present = |wanted: &Cause| self.cosmetic().any(|(cause, _)| cause == *wanted);
        [Cause::Order, Cause::Spelling, Cause::Timestamp]
            .into_iter()
            .find(present)
            .unwrap_or(Cause::ManagedFields)
    }

    /// Whether putting back the stored values would lose nothing that anyone could need.
    pub fn is_absorbable(&self, digester: &Digester) -> bool {
        let document = |value: Option<&Json<'_>>| {
            Some(digester.meaning(&Json::parse(&value?.as_str()?)?, ItemOrder::Ignored))
        };
        self.verdict() == Verdict::Cosmetic
            && !self.overflowed
            && !self.changes.is_empty()
            && self.changes.iter().all(|change| match change.nature {
                // The next apply works out what to remove from this record, so news in it must be kept.
                Nature::Follows if change.path.last_key() == LAST_APPLIED => {
                    document(change.old.as_ref()) == document(change.new.as_ref())
                }
                Nature::Follows => true,
                // The verdict is cosmetic, so the condition's status and reason stand.
                Nature::Timestamp => change.path.is_in_condition(),
                // What reads a custom resource may give meaning to the order of any other list in it.
                Nature::Order => self.kind != Kind::Custom || change.path.last_key() == "conditions",
                _ => false,
            })
    }

    /// A JSON Patch that turns an absorbable UPDATE back into the stored object.
    ///
    /// It sets whole sections, since `add` on a member of the root or of `metadata` always applies.
    pub fn undo(&self, old: &Json<'a>) -> String {
        let mut sections: Vec<Vec<&str>> = vec![vec!["metadata", "managedFields"]];
        for change in &self.changes {
            let depth = if change.path.starts_with(&["metadata"]) { 2 } else { 1 };
            sections.push(change.path.keys().take(depth).collect());
        }
        sections.sort_unstable();
        sections.dedup();
        let operations = sections.iter().map(|keys| {
            let pointer = serde_json::Value::from(
                json_patch::jsonptr::PointerBuf::from_tokens(keys.iter().copied()).as_str(),
            );
            let value = old.at(keys).map_or("null", |value| value.text());
            format!(r#"{{"op":"add","path":{pointer},"value":{value}}}"#)
        });
        format!("[{}]", operations.collect::<Vec<_>>().join(","))
    }
}
