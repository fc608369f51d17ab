//! A very small map.

/// The `MOST` most recently used entries.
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

    pub fn entry(&mut self, key: u64) -> &mut V {
        let place = self.0.iter().position(|(listed, _)| *listed == key);
        let value = place.map(|place| self.0.remove(place).1).unwrap_or_default();
        if self.0.len() == MOST {
            self.0.remove(0);
        }
        self.0.reserve_exact(1);
        &mut self.0.push_mut((key, value)).1
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &V)> {
        self.0.iter().map(|(key, value)| (*key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut V)> {
        self.0.iter_mut().map(|(key, value)| (*key, value))
    }

    pub fn heap_bytes(&self, of_value: impl Fn(&V) -> usize) -> usize {
        self.0.capacity() * size_of::<(u64, V)>() + self.values().map(of_value).sum::<usize>()
    }
}
