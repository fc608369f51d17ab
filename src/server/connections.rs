//! Caps open connections by closing old ones, never by refusing new ones.
//!
//! A connection is a *stranger* until it makes a request to a path that is served, and then a
//! *regular*. Each class has its own cap, so callers without the token only displace each other.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio_util::sync::CancellationToken;

/// How many connections of each class may be open.
#[derive(Clone, Copy)]
pub struct Caps {
    pub strangers: usize,
    pub regulars: usize,
}

/// The open connections of one port.
pub struct Connections {
    caps: Caps,
    open: Gauge,
    /// Orders arrivals and requests without reading a clock.
    ticks: AtomicU64,
    classes: Mutex<Classes>,
}

#[derive(Default)]
struct Classes {
    strangers: BTreeMap<u64, Arc<Activity>>,
    regulars: BTreeMap<u64, Arc<Activity>>,
}

#[derive(Default)]
struct Activity {
    /// Zero for a stranger.
    last_request: AtomicU64,
    displaced: CancellationToken,
}

/// One connection's place, given up on drop.
pub struct Seat {
    id: u64,
    activity: Arc<Activity>,
    connections: Arc<Connections>,
}

impl Connections {
    /// Counts the connections of both classes in `open`.
    pub fn new(caps: Caps, open: Gauge) -> Arc<Self> {
        Arc::new(Self { caps, open, ticks: AtomicU64::new(1), classes: Mutex::default() })
    }

    /// Seats a stranger, displacing the oldest one if need be.
    pub fn admit(self: &Arc<Self>) -> Seat {
        let id = self.ticks.fetch_add(1, Relaxed);
        let activity = Arc::<Activity>::default();
        let strangers = &mut self.classes.lock().strangers;
        if strangers.len() >= self.caps.strangers
            && let Some((_, oldest)) = strangers.pop_first()
        {
            oldest.displaced.cancel();
        }
        strangers.insert(id, activity.clone());
        self.open.inc();
        Seat { id, activity, connections: self.clone() }
    }
}

impl Seat {
    /// Notes a request to a served path. The first makes this a regular, in place of the idlest.
    pub fn note_request(&self) {
        let tick = self.connections.ticks.fetch_add(1, Relaxed);
        if self.activity.last_request.swap(tick, Relaxed) != 0 {
            return;
        }
        let mut classes = self.connections.classes.lock();
        classes.strangers.remove(&self.id);
        if classes.regulars.len() >= self.connections.caps.regulars {
            let regulars = classes.regulars.iter();
            let idlest = regulars.min_by_key(|(_, other)| other.last_request.load(Relaxed));
            let idlest = idlest.map(|(&id, _)| id);
            if let Some(idlest) = idlest.and_then(|id| classes.regulars.remove(&id)) {
                idlest.displaced.cancel();
            }
        }
        classes.regulars.insert(self.id, self.activity.clone());
    }

    /// Changes with every request; `None` for a stranger.
    pub fn last_request(&self) -> Option<u64> {
        Some(self.activity.last_request.load(Relaxed)).filter(|&tick| tick != 0)
    }

    pub async fn displaced(&self) {
        self.activity.displaced.cancelled().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut classes = self.connections.classes.lock();
        classes.strangers.remove(&self.id);
        classes.regulars.remove(&self.id);
        self.connections.open.dec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_EACH: Caps = Caps { strangers: 2, regulars: 2 };

    fn displaced(seats: &[Seat]) -> Vec<bool> {
        let is_displaced = |seat: &Seat| seat.activity.displaced.is_cancelled();
        seats.iter().map(is_displaced).collect()
    }

    #[test]
    fn strangers_displace_only_older_strangers() {
        let connections = Connections::new(TWO_EACH, Gauge::default());
        let mut seats = vec![connections.admit()];
        seats[0].note_request();
        seats.extend((0..4).map(|_| connections.admit()));
        assert_eq!(displaced(&seats), [false, true, true, false, false]);
        drop(seats);
        assert_eq!(connections.open.get(), 0);
    }

    #[test]
    fn a_new_regular_displaces_the_idlest() {
        let connections = Connections::new(TWO_EACH, Gauge::default());
        let mut seats = vec![connections.admit(), connections.admit()];
        for index in [0, 1, 0] {
            seats[index].note_request();
        }
        seats.push(connections.admit());
        seats[2].note_request();
        assert_eq!(displaced(&seats), [false, true, false]);
    }
}
