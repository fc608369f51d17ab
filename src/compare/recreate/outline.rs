//! An object's content as digests, to tell whether a CREATE brings back a deleted object.

use crate::compare::json::depth::MAX_DEPTH;
use crate::compare::json::digest::Digester;
use crate::compare::json::digest::ItemOrder;
use crate::compare::json::lists;
use crate::compare::json::path::Path;
use crate::compare::json::path::Step;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::assigned::{depends_on_owners, is_assigned};
use crate::compare::kubernetes::kinds::Kind;
use crate::compare::kubernetes::managed_fields::Owners;
use crate::compare::kubernetes::meta::Meta;
use crate::compare::kubernetes::unordered::is_unordered;
use crate::compare::recreate::values::{Overlook, value_digest};

/// One field with its value.
#[derive(Clone, Copy)]
struct Leaf {
    digest: u64,
    /// A bit for each field manager that owns it.
    owners: u64,
    role: LeafRole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LeafRole {
    Field,
    /// An object with members. It is there for their sake, and also matches `{}`.
    Container,
    /// Which item another follows. A new object must keep it, but nobody owns it.
    Position,
}

/// The content of a deleted object. It holds no text.
pub struct Outline {
    /// Sorted by digest.
    leaves: Box<[Leaf]>,
}

/// How a new object compares with the deleted one of its name.
pub struct OutlineComparison {
    /// Of its content, to recognise the same CREATE next time.
    pub digest: u64,
    /// The first few of its fields that had another value, or none, in the deleted object.
    pub differing: Vec<String>,
    /// Whether all else that the deleted object had was added by someone other than its creator.
    pub lacks_only_additions: bool,
}

const MOST_NAMED: usize = 8;

impl Outline {
    pub fn of(object: &Json<'_>, meta: &Meta<'_>, kind: Kind, digester: &Digester) -> Self {
        let mut leaves = Vec::new();
        visit(object, &Owners::of(meta), (kind, Overlook::Cosmetic), digester, |_, leaf| {
            leaves.push(leaf);
        });
        leaves.sort_unstable_by_key(|leaf| leaf.digest);
        Self { leaves: leaves.into() }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.leaves)
    }

    pub fn compare(
        &self,
        new: &Json<'_>,
        meta: &Meta<'_>,
        kind: Kind,
        digester: &Digester,
    ) -> OutlineComparison {
        let mut shared = vec![false; self.leaves.len()];
        let (mut digest, mut creators, mut differing) = (0_u64, 0, Vec::new());
        visit(new, &needed_owners(meta, kind), (kind, Overlook::Cosmetic), digester, |path, leaf| {
            if leaf.role == LeafRole::Container {
                return;
            }
            digest = digest.wrapping_add(leaf.digest);
            match self.leaves.binary_search_by_key(&leaf.digest, |leaf| leaf.digest) {
                Ok(place) => {
                    shared[place] = true;
                    if self.leaves[place].role == LeafRole::Field {
                        creators |= self.leaves[place].owners;
                    }
                }
                Err(_) if differing.len() < MOST_NAMED => differing.push(path.to_string()),
                Err(_) => {}
            }
        });
        differing.dedup();
        let mut lacking =
            self.leaves.iter().zip(shared).filter(|(leaf, shared)| !shared && leaf.role == LeafRole::Field);
        let lacks_only_additions = lacking.all(|(leaf, _)| leaf.owners != 0 && leaf.owners & creators == 0);
        OutlineComparison { digest, differing, lacks_only_additions }
    }
}

/// A digest that is equal for children that differ only in name, annotations and what is overlooked.
/// `None` for an object that is all metadata, such as a service account: its name is its content.
pub fn content_digest(
    object: &Json<'_>,
    meta: &Meta<'_>,
    kind: Kind,
    overlook: Overlook,
    digester: &Digester,
) -> Option<u64> {
    let (mut digest, mut has_body) = (0_u64, false);
    visit(object, &needed_owners(meta, kind), (kind, overlook), digester, |path, leaf| {
        let in_metadata = path.starts_with(&["metadata"]);
        let incidental = leaf.role == LeafRole::Container
            || path.last_key().ends_with("template-hash")
            || in_metadata && !path.starts_with(&["metadata", "labels"]);
        if !incidental {
            digest = digest.wrapping_add(leaf.digest);
            has_body |= !in_metadata && !path.is(&["kind"]);
        }
    });
    has_body.then_some(digest)
}

fn needed_owners<'a>(meta: &Meta<'a>, kind: Kind) -> Owners<'a> {
    if depends_on_owners(kind) { Owners::of(meta) } else { Owners::default() }
}

fn visit<'a>(
    object: &Json<'a>,
    owners: &Owners<'a>,
    (kind, overlook): (Kind, Overlook),
    digester: &Digester,
    emit: impl FnMut(&Path<'a>, Leaf),
) {
    Visitor { kind, overlook, digester, path: Path::default(), emit }.members(object, 0, owners);
}

struct Visitor<'a, 'd, F> {
    kind: Kind,
    overlook: Overlook,
    digester: &'d Digester,
    path: Path<'a>,
    emit: F,
}

impl<'a, F: FnMut(&Path<'a>, Leaf)> Visitor<'a, '_, F> {
    /// Visits the value one step down, and says whether it is content. `place` digests the path.
    fn step(&mut self, step: Step<'a>, value: &Json<'a>, place: u64, owners: &Owners<'a>) -> bool {
        let place = self.digester.fast((place, &step));
        self.path.0.push(step);
        let is_content = !is_assigned(self.kind, &self.path, owners.bits() != 0);
        if is_content {
            self.value(value, place, owners);
        }
        self.path.0.pop();
        is_content
    }

    fn value(&mut self, value: &Json<'a>, place: u64, owners: &Owners<'a>) {
        let descend = self.path.0.len() < MAX_DEPTH;
        if descend && value.is_object() {
            let has_members = self.members(value, place, owners);
            let is_container = matches!(self.path.last_key(), "metadata" | "labels" | "annotations");
            self.leaf(
                place,
                0,
                owners,
                if has_members || is_container { LeafRole::Container } else { LeafRole::Field },
            );
        } else if descend && value.is_list() {
            self.list(value, place, owners);
        } else {
            self.leaf(
                place,
                value_digest(&self.path, value, self.overlook, self.digester),
                owners,
                LeafRole::Field,
            );
        }
    }

    fn members(&mut self, object: &Json<'a>, place: u64, owners: &Owners<'a>) -> bool {
        let mut children = owners.children();
        let mut any = false;
        for (key, value) in object.members().filter(|(_, value)| !value.is_blank()) {
            let owners = children.member(&key);
            self.step(Step::Key(key), &value, place, &owners);
            any = true;
        }
        any
    }

    fn list(&mut self, list: &Json<'a>, place: u64, owners: &Owners<'a>) {
        let items: Vec<_> = list.items().collect();
        let unordered = is_unordered(self.kind, &self.path, &items);
        let mut children = owners.children();
        let steps = match lists::names(&items) {
            Some(names) => names,
            None if unordered || !items.iter().all(Json::is_object) => {
                let parts = items.iter().enumerate().map(|(index, item)| {
                    self.digester.fast((
                        if unordered { 0 } else { index },
                        self.digester.meaning(item, ItemOrder::Kept),
                    ))
                });
                return self.leaf(place, parts.fold(1, u64::wrapping_add), owners, LeafRole::Field);
            }
            None => (0..items.len()).map(Step::Index).collect(),
        };
        let mut previous = 0;
        for (step, item) in steps.into_iter().zip(&items) {
            let (name, owners) = (self.digester.fast(&step), children.item(item));
            // Order is kept as "this follows that", which still holds when others append items.
            if self.step(step, item, place, &owners) && !unordered {
                self.leaf(place, self.digester.fast((previous, name)), &owners, LeafRole::Position);
                previous = name;
            }
        }
    }

    fn leaf(&mut self, place: u64, value: u64, owners: &Owners<'a>, role: LeafRole) {
        (self.emit)(
            &self.path,
            Leaf { digest: self.digester.fast((place, value)), owners: owners.bits(), role },
        );
    }
}
