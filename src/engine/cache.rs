//! Bounded containers: what the engine remembers can never outgrow its budget.

use std::time::Duration;

use foldhash::HashMap;
use hashlink::LinkedHashMap;

/// A value that knows its cost and its worth.
pub trait CacheValue: Default {
    /// The bytes it holds outside itself.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Whether it shows a sign of churn, so that a flood of one-off writes must not evict it.
    fn is_suspect(&self) -> bool {
        false
    }

    /// Until when one of its breakers is open.
    fn open_until(&self, _now: Duration) -> Option<Duration> {
        None
    }
}

impl CacheValue for u64 {}

struct Slot<V> {
    value: V,
    bytes: usize,
    touched: Duration,
    tag: Tag,
    /// How many more times it is passed over when its turn to be evicted comes.
    extra_rounds: u8,
}

/// A map bounded in bytes, which forgets the least recently changed, and suspects last.
pub struct Cache<V> {
    /// The ordinary entries, then the suspects, each oldest first and with their total bytes.
    tiers: [(LinkedHashMap<u64, Slot<V>>, usize); 2],
    /// The few entries with a breaker open, so that a scrape need not walk them all under the lock.
    open: HashMap<u64, Duration>,
    overflowed: bool,
}

/// A list node, a table slot and the allocator's own words.
const OVERHEAD: usize = 64;
/// After this long, a suspect gives way to new entries.
const STALE: Duration = Duration::from_hours(24);

/// Churn that goes round more objects than fit would evict each just before its next write, and
/// never be found. So a small sample of keys, which are digests, is kept far longer than the rest.
fn extra_rounds(key: u64) -> u8 {
    match key.trailing_zeros() {
        ..6 => 0,
        6..11 => 15,
        _ => 255,
    }
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self { tiers: Default::default(), open: HashMap::default(), overflowed: false }
    }
}

impl<V: CacheValue> Cache<V> {
    pub fn get(&self, key: u64) -> Option<&V> {
        self.tiers.iter().find_map(|(tier, _)| tier.get(&key)).map(|slot| &slot.value)
    }

    pub fn open_breakers(&self, now: Duration) -> usize {
        self.open.values().filter(|&&until| now < until).count()
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        self.open.remove(&key);
        self.tiers.iter_mut().find_map(|(tier, bytes)| {
            let slot = tier.remove(&key)?;
            *bytes -= slot.bytes;
            Some(slot.value)
        })
    }

    /// Changes an entry, made if missing, and then evicts down to the budget.
    pub fn change<R>(&mut self, key: u64, capacity: Capacity, change: impl FnOnce(&mut V) -> R) -> R {
        let mut value = self.remove(key).unwrap_or_default();
        let result = change(&mut value);
        if let Some(until) = value.open_until(capacity.now) {
            self.open.insert(key, until);
        }
        let (tier, total) = &mut self.tiers[usize::from(value.is_suspect())];
        let bytes = OVERHEAD + size_of::<Slot<V>>() + value.heap_bytes();
        *total += bytes;
        tier.insert(
            key,
            Slot { value, bytes, touched: capacity.now, tag: capacity.tag, extra_rounds: extra_rounds(key) },
        );
        self.evict(capacity);
        result
    }

    /// Like [`Self::change`], but only if the entry exists.
    pub fn amend<R>(&mut self, key: u64, capacity: Capacity, change: impl FnOnce(&mut V) -> R) -> Option<R> {
        self.get(key)?;
        Some(self.change(key, capacity, change))
    }

    fn evict(&mut self, capacity: Capacity) {
        while self.tiers[0].1 + self.tiers[1].1 > capacity.bytes {
            // A quarter is kept for ordinary entries, or no new loop could ever become a suspect.
            let crowded = self.tiers[0].1 <= capacity.bytes / 4;
            let suspect_goes = self.tiers[1]
                .0
                .front()
                .is_some_and(|(_, slot)| crowded || capacity.now > slot.touched + STALE);
            let (tier, total) = &mut self.tiers[usize::from(suspect_goes)];
            let Some((key, mut slot)) = tier.pop_front() else {
                break;
            };
            if slot.extra_rounds > 0 {
                slot.extra_rounds -= 1;
                tier.insert(key, slot);
                continue;
            }
            self.overflowed = true;
            self.open.remove(&key);
            *total -= slot.bytes;
        }
    }
}

/// A [`Cache`] of objects, whatever it remembers of them.
pub trait History {
    /// Drops the entries that were last changed by a write of a finished object. Gives how many are left.
    fn forget(&mut self, is_finished: &dyn Fn(Tag) -> bool) -> usize;

    /// Whether an entry has ever been evicted.
    fn has_overflowed(&self) -> bool;
}

impl<V> History for Cache<V> {
    fn forget(&mut self, is_finished: &dyn Fn(Tag) -> bool) -> usize {
        for (tier, total) in &mut self.tiers {
            tier.retain_with_order(|key, slot| {
                let goes = is_finished(slot.tag);
                if goes {
                    self.open.remove(key);
                    *total -= slot.bytes;
                }
                !goes
            });
        }
        self.tiers.iter().map(|(tier, _)| tier.len()).sum()
    }

    fn has_overflowed(&self) -> bool {
        self.overflowed
    }
}

/// The budget of one [`Cache`], and the circumstances of a change to it.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    pub bytes: usize,
    pub now: Duration,
    pub tag: Tag,
}

/// The object whose write changed an entry, by which the entry can be found and forgotten.
#[derive(Clone, Copy, Default)]
pub struct Tag {
    /// Its [`super::Target::key`], or its [`super::incarnation_key`].
    pub object: u64,
    pub namespace: u64,
    /// Which incarnation of that namespace.
    pub epoch: u64,
}

/// The shares of the configured memory, in 32nds.
pub mod share {
    pub const RECREATE: usize = 10;
    pub const FINDINGS: usize = 8;
    pub const FIELDS: usize = 5;
    pub const UPDATES: usize = 4;
    pub const TOTALS: usize = 2;
    /// For each of the small memories, which are seldom in use together.
    pub const MINOR: usize = 1;
}

/// The `MOST` most recently used entries, in a short list.
pub struct RecentList<V, const MOST: usize>(Vec<(u64, V)>);

impl<V, const MOST: usize> Default for RecentList<V, MOST> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V: Default, const MOST: usize> RecentList<V, MOST> {
    pub fn get(&self, key: u64) -> Option<&V> {
        self.0.iter().find(|(listed, _)| *listed == key).map(|(_, value)| value)
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        let place = self.0.iter().position(|(listed, _)| *listed == key)?;
        Some(self.0.remove(place).1)
    }

    pub fn entry(&mut self, key: u64) -> &mut V {
        let value = self.remove(key).unwrap_or_default();
        if self.0.len() == MOST {
            self.0.remove(0);
        }
        self.0.reserve_exact(1);
        &mut self.0.push_mut((key, value)).1
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut V)> {
        self.0.iter_mut().map(|(key, value)| (*key, value))
    }

    pub fn heap_bytes(&self, of_value: impl Fn(&V) -> usize) -> usize {
        self.0.capacity() * size_of::<(u64, V)>() + self.values().map(of_value).sum::<usize>()
    }
}

/// A set of digests in a fixed megabyte. It may forget, and all but never invents.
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

    pub fn contains(&self, digest: u64) -> bool {
        let (slot, mark) = Self::split(digest);
        self.0[slot] == mark
    }

    #[expect(clippy::cast_possible_truncation, reason = "the digest is cut into two parts")]
    fn split(digest: u64) -> (usize, u32) {
        ((digest >> (64 - 18)) as usize, digest as u32 | 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct StoredFinding(usize, bool);

    impl CacheValue for StoredFinding {
        fn heap_bytes(&self) -> usize {
            self.0
        }

        fn is_suspect(&self) -> bool {
            self.1
        }
    }

    #[test]
    fn stays_in_budget_and_a_flood_spares_suspects() {
        let capacity = Capacity { bytes: 10_000, ..Capacity::default() };
        let mut memory = Cache::<StoredFinding>::default();
        memory.change(1001, capacity, |entry| *entry = StoredFinding(500, true));
        for key in 1..1000 {
            memory.change(key, capacity, |entry| entry.0 = if key == 500 { 1 << 20 } else { 500 });
            assert!(memory.tiers[0].1 + memory.tiers[1].1 <= capacity.bytes);
        }
        assert!(memory.get(1001).is_some() && memory.get(999).is_some() && memory.get(900).is_none());
    }
}
