//! One budget of bytes for everything that the engine remembers.
//!
//! Any part may use what the others leave free. Once the budget is spent, the part that is furthest over its own
//! share gives way, so a flood of one kind of write cannot push out what is known about another.

/// The object whose write changed an entry, and when. The entry can be found and forgotten by this.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// The key of the object's name, or of this incarnation of it.
    pub object: u64,
    pub namespace: u64,
    /// Which incarnation of that namespace.
    pub epoch: u32,
    /// On the steady clock.
    pub second: u32,
}

/// What an eviction lost that an answer may have depended on.
#[derive(Clone, Copy, Default)]
pub struct Loss {
    pub findings: u64,
    pub histories: u64,
    /// When the most recently active of them was last active, on the steady clock.
    pub second: u32,
}

/// A part of the engine's memory.
pub trait Evictable {
    fn bytes(&self) -> usize;

    /// Frees some bytes, if it holds any.
    fn evict(&mut self, now_second: u32) -> Option<Loss>;

    /// Drops the entries about objects that will not be written again, and gives how many are left.
    fn forget(&mut self, _is_finished: &dyn Fn(Stamp) -> bool) -> usize {
        0
    }
}

/// A part with its share. Shares are weights: only their proportions matter.
pub type Part<'a> = (usize, &'a mut dyn Evictable);

/// Evicts until the parts fit in `budget` bytes.
pub fn fit(parts: &mut [Part<'_>], budget: usize, now_second: u32, mut on_loss: impl FnMut(Loss)) {
    while parts.iter().map(|(_, part)| part.bytes()).sum::<usize>() > budget {
        let fullest = parts.iter_mut().max_by_key(|(share, part)| part.bytes().div_ceil(*share));
        if let Some(loss) = fullest.and_then(|(_, part)| part.evict(now_second)) {
            on_loss(loss);
        }
    }
}
