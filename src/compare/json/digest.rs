//! Digests that stand in for values and names.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use siphasher::sip::SipHasher13;

use crate::compare::json::index::MAX_DEPTH;
use crate::compare::json::value::Json;

/// Whether the order of list items counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ItemOrder {
    Kept,
    Ignored,
}

type ScalarDigest<'f> = &'f dyn Fn(&Json<'_>) -> u64;

#[derive(Clone)]
pub struct Digester {
    keyed: SipHasher13,
    fast: FixedState,
}

impl Digester {
    pub fn new(key: [u8; 16]) -> Self {
        let keyed = SipHasher13::new_with_key(&key);
        Self { keyed, fast: FixedState::with_seed(keyed.hash(b"fast")) }
    }

    /// For comparing inside this process. It is seeded but not cryptographic: never show it.
    pub fn fast(&self, value: impl Hash) -> u64 {
        self.fast.hash_one(value)
    }

    /// Cannot be guessed or made to collide without the key.
    pub fn keyed(&self, value: impl Hash) -> u64 {
        let mut hasher = self.keyed;
        value.hash(&mut hasher);
        hasher.finish()
    }

    /// A fast digest of what a value means, whatever its spacing and key order.
    pub(crate) fn meaning(&self, value: &Json<'_>, order: ItemOrder) -> u64 {
        self.meaning_by(value, order, &|scalar| self.fast(scalar.text()))
    }

    /// Like [`Self::meaning`], where `scalar` gives the digest of each string, number and boolean.
    pub(crate) fn meaning_by(&self, value: &Json<'_>, order: ItemOrder, scalar: ScalarDigest<'_>) -> u64 {
        self.meaning_within(value, order, scalar, MAX_DEPTH)
    }

    fn meaning_within(
        &self,
        value: &Json<'_>,
        order: ItemOrder,
        scalar: ScalarDigest<'_>,
        levels: usize,
    ) -> u64 {
        let inner = |value: &Json<'_>| self.meaning_within(value, order, scalar, levels - 1);
        if levels > 0 && value.is_object() {
            let members = value.members().filter(|(_, value)| !value.is_blank());
            members.map(|(key, value)| self.fast((key, inner(&value)))).fold(1, u64::wrapping_add)
        } else if levels > 0 && value.is_list() {
            let place = |index| if order == ItemOrder::Kept { index } else { 0 };
            value
                .items()
                .enumerate()
                .map(|(index, item)| self.fast((place(index), inner(&item))))
                .fold(2, u64::wrapping_add)
        } else {
            scalar(value)
        }
    }
}
