//! A map that knows its size in bytes, and which of its entries to give up first.

use hashlink::LinkedHashMap;

use super::budget::{Evictable, Loss, Stamp};

pub trait CacheValue: Default {
    /// The bytes that it holds outside itself.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Whether it shows a sign of churn, so that a flood of one-off writes must not evict it.
    fn is_suspect(&self) -> bool {
        false
    }

    /// Whether churn could go unreported if it were evicted.
    fn is_needed_for_findings(&self) -> bool {
        false
    }
}

impl CacheValue for u64 {}

struct CacheEntry<V> {
    value: V,
    stamp: Stamp,
    bytes: u32,
    /// How many more times it is passed over when its turn to be evicted comes.
    extra_rounds: u8,
}

/// Keys are digests. The least recently changed entries are evicted first, and suspects last.
pub struct Cache<V> {
    /// The ordinary entries, then the suspects, each oldest first and with their total bytes.
    tiers: [(LinkedHashMap<u64, CacheEntry<V>>, usize); 2],
}

/// A list node's links and key, a table slot, and the allocator's own words.
const OVERHEAD: usize = 52;
/// After a day, a suspect gives way to new entries.
const STALE_SECONDS: u32 = 24 * 60 * 60;

/// If churn goes round more objects than fit, each is evicted just before its next write, and none is ever
/// found. So a small sample of the keys is kept far longer than the rest.
fn extra_rounds(key: u64) -> u8 {
    match key.trailing_zeros() {
        ..6 => 0,
        6..11 => 15,
        _ => 255,
    }
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self { tiers: Default::default() }
    }
}

impl<V: CacheValue> Cache<V> {
    pub fn get(&self, key: u64) -> Option<&V> {
        self.tiers.iter().find_map(|(tier, _)| tier.get(&key)).map(|entry| &entry.value)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.tiers[0].0.values().map(|entry| &entry.value).chain(self.suspects())
    }

    pub fn suspects(&self) -> impl Iterator<Item = &V> {
        self.tiers[1].0.values().map(|entry| &entry.value)
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        self.tiers.iter_mut().find_map(|(tier, total)| {
            let entry = tier.remove(&key)?;
            *total -= entry.bytes as usize;
            Some(entry.value)
        })
    }

    /// Changes an entry, which is made if it is missing.
    pub fn change<R>(&mut self, key: u64, stamp: Stamp, change: impl FnOnce(&mut V) -> R) -> R {
        let mut value = self.remove(key).unwrap_or_default();
        let result = change(&mut value);
        self.insert(key, stamp, value);
        result
    }

    /// Like [`Self::change`], but only if the entry exists.
    pub fn amend<R>(&mut self, key: u64, stamp: Stamp, change: impl FnOnce(&mut V) -> R) -> Option<R> {
        let mut value = self.remove(key)?;
        let result = change(&mut value);
        self.insert(key, stamp, value);
        Some(result)
    }

    fn insert(&mut self, key: u64, stamp: Stamp, value: V) {
        let (tier, total) = &mut self.tiers[usize::from(value.is_suspect())];
        let bytes =
            u32::try_from(OVERHEAD + size_of::<CacheEntry<V>>() + value.heap_bytes()).unwrap_or(u32::MAX);
        *total += bytes as usize;
        tier.insert(key, CacheEntry { value, stamp, bytes, extra_rounds: extra_rounds(key) });
    }
}

impl<V: CacheValue> Evictable for Cache<V> {
    fn bytes(&self) -> usize {
        self.tiers[0].1 + self.tiers[1].1
    }

    fn evict(&mut self, now_second: u32) -> Option<Loss> {
        // A quarter is kept for ordinary entries, or no new loop could ever become a suspect.
        let is_crowded = self.tiers[0].1 <= self.bytes() / 4;
        let is_stale = |entry: &CacheEntry<V>| now_second.saturating_sub(entry.stamp.second) > STALE_SECONDS;
        let suspect_goes = self.tiers[1].0.front().is_some_and(|(_, entry)| is_crowded || is_stale(entry));
        let (tier, total) = &mut self.tiers[usize::from(suspect_goes)];
        loop {
            let (key, mut entry) = tier.pop_front()?;
            if entry.extra_rounds == 0 {
                *total -= entry.bytes as usize;
                let loss = Loss { findings: 0, histories: 1, second: entry.stamp.second };
                return entry.value.is_needed_for_findings().then_some(loss);
            }
            entry.extra_rounds -= 1;
            tier.insert(key, entry);
        }
    }

    fn forget(&mut self, is_finished: &dyn Fn(Stamp) -> bool) -> usize {
        for (tier, total) in &mut self.tiers {
            tier.retain_with_order(|_, entry| {
                let goes = is_finished(entry.stamp);
                if goes {
                    *total -= entry.bytes as usize;
                }
                !goes
            });
        }
        self.tiers.iter().map(|(tier, _)| tier.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::super::budget::fit;
    use super::*;

    #[derive(Default)]
    struct Sized(usize, bool);

    impl CacheValue for Sized {
        fn heap_bytes(&self) -> usize {
            self.0
        }

        fn is_suspect(&self) -> bool {
            self.1
        }
    }

    #[test]
    fn a_flood_stays_in_budget_and_spares_suspects_and_other_parts() {
        let (mut flooded, mut other) = (Cache::<Sized>::default(), Cache::<Sized>::default());
        flooded.change(1001, Stamp::default(), |entry| *entry = Sized(500, true));
        other.change(1, Stamp::default(), |entry| entry.0 = 2000);
        for key in 1..1000 {
            flooded.change(key, Stamp::default(), |entry| entry.0 = 500);
            fit(&mut [(1, &mut flooded), (1, &mut other)], 20_000, 0, |_| {});
            assert!(flooded.bytes() + other.bytes() <= 20_000);
        }
        assert!(flooded.get(1001).is_some() && flooded.get(999).is_some() && flooded.get(900).is_none());
        assert!(other.get(1).is_some() && flooded.bytes() > 15_000, "it borrows only what is free");
    }
}
