//! An object's content as digests, to tell whether a CREATE brings back a deleted object.

use super::leaves::{Leaf, LeafRole, Leaves};
use super::values::Overlook;
use crate::compare::json::digest::Digester;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::assigned::depends_on_owners;
use crate::compare::kubernetes::kinds::Kind;
use crate::compare::kubernetes::managed_fields::Owners;
use crate::compare::kubernetes::meta::Meta;

/// The content of a deleted object. It holds no text.
pub struct Outline {
    /// Sorted by digest.
    leaves: Box<[Leaf]>,
}

/// How a new object compares with the deleted one.
pub struct OutlineComparison {
    /// Of its content, to recognise the same CREATE next time. `None` if not all of it had to be read.
    pub digest: Option<u64>,
    /// The first few of its fields that had another value, or none, in the deleted object.
    pub differing: Vec<String>,
    /// Whether all else that the deleted object had was added by someone other than its creator.
    pub lacks_only_additions: bool,
}

const MOST_NAMED: usize = 8;

impl Outline {
    pub fn of(object: &Json<'_>, meta: &Meta<'_>, kind: Kind, digester: &Digester) -> Self {
        Self::of_parts(
            object,
            &Owners::of(meta),
            None,
            Leaves { kind, overlook: Overlook::Cosmetic, digester },
        )
    }

    fn of_parts<'a>(
        object: &Json<'a>,
        owners: &Owners<'a>,
        other: Option<&Json<'a>>,
        of: Leaves<'_>,
    ) -> Self {
        let mut leaves = Vec::new();
        of.visit(object, owners, other, |_, leaf| leaves.push(leaf));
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
        self.compare_parts(new, meta, None, Leaves { kind, overlook: Overlook::Cosmetic, digester })
    }

    /// Compares two objects whose text is at hand. The parts that differ in their bytes settle nearly every case,
    /// and take a tenth of the time. All is read only to learn who owned what the new object lacks.
    pub fn compare_texts<'a>(
        (old, old_meta): (&Json<'a>, &Meta<'a>),
        (new, new_meta): (&Json<'a>, &Meta<'a>),
        kind: Kind,
        digester: &Digester,
    ) -> OutlineComparison {
        let of = Leaves { kind, overlook: Overlook::Cosmetic, digester };
        let parts = Self::of_parts(old, &needed_owners(old_meta, kind), Some(new), of).compare_parts(
            new,
            new_meta,
            Some(old),
            of,
        );
        if parts.differing.is_empty() && !parts.lacks_only_additions {
            Self::of(old, old_meta, kind, digester).compare(new, new_meta, kind, digester)
        } else {
            parts
        }
    }

    fn compare_parts<'a>(
        &self,
        new: &Json<'a>,
        meta: &Meta<'a>,
        other: Option<&Json<'a>>,
        of: Leaves<'_>,
    ) -> OutlineComparison {
        let mut shared = vec![false; self.leaves.len()];
        let (mut digest, mut creators, mut differing) = (0_u64, 0, Vec::new());
        of.visit(new, &needed_owners(meta, of.kind), other, |path, leaf| {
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
        // Who the creators are is known only from the whole object.
        let lacks_only_additions =
            lacking.all(|(leaf, _)| other.is_none() && leaf.owners != 0 && leaf.owners & creators == 0);
        OutlineComparison { digest: other.is_none().then_some(digest), differing, lacks_only_additions }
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
    Leaves { kind, overlook, digester }.visit(object, &needed_owners(meta, kind), None, |path, leaf| {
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
