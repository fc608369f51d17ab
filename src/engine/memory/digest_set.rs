//! A set of digests in a fixed megabyte.

/// A new digest may push out an old one. It all but never claims to hold a digest that was not added.
pub struct DigestSet(Box<[u32]>);

impl Default for DigestSet {
    fn default() -> Self {
        Self(vec![0; 1 << 18].into())
    }
}

impl DigestSet {
    /// Adds the digest, and says whether it is new.
    pub fn insert(&mut self, digest: u64) -> bool {
        let (slot, mark) = Self::split(digest);
        std::mem::replace(&mut self.0[slot], mark) != mark
    }

    /// Takes the digest out, and says whether it was there.
    pub fn remove(&mut self, digest: u64) -> bool {
        let (slot, mark) = Self::split(digest);
        let was_there = self.0[slot] == mark;
        if was_there {
            self.0[slot] = 0;
        }
        was_there
    }

    #[expect(clippy::cast_possible_truncation, reason = "the digest is cut into two parts")]
    fn split(digest: u64) -> (usize, u32) {
        ((digest >> (64 - 18)) as usize, digest as u32 | 1)
    }
}
