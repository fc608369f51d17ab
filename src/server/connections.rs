//! Caps open connections by closing old ones, never by refusing new ones.
//!
//! A connection is *unverified* until it makes a request to a path that is served, and *verified* from
//! then on. Each class has its own cap, so callers without the token only displace each other.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use hyper::Request;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio_util::sync::CancellationToken;

/// How many connections of each class may be open.
#[derive(Clone, Copy)]
pub struct Caps {
    pub unverified: usize,
    pub verified: usize,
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
    unverified: BTreeMap<u64, Arc<Usage>>,
    verified: BTreeMap<u64, Arc<Usage>>,
}

#[derive(Default)]
struct Usage {
    /// Zero while the connection is unverified.
    last_request: AtomicU64,
    displaced: CancellationToken,
}

/// An open connection. It counts against a cap until it is dropped.
pub struct Connection {
    id: u64,
    usage: Arc<Usage>,
    connections: Arc<Connections>,
}

impl Connections {
    /// Counts the connections of both classes in `open`.
    pub fn new(caps: Caps, open: Gauge) -> Arc<Self> {
        Arc::new(Self { caps, open, ticks: AtomicU64::new(1), classes: Mutex::default() })
    }

    /// Adds an unverified connection, displacing the oldest one if need be.
    pub fn admit(self: &Arc<Self>) -> Connection {
        let id = self.ticks.fetch_add(1, Relaxed);
        let usage = Arc::<Usage>::default();
        let unverified = &mut self.classes.lock().unverified;
        if unverified.len() >= self.caps.unverified
            && let Some((_, oldest)) = unverified.pop_first()
        {
            oldest.displaced.cancel();
        }
        unverified.insert(id, usage.clone());
        self.open.inc();
        Connection { id, usage, connections: self.clone() }
    }
}

/// Tells the port that `request` is for a path that is served. Routers call this before they read the body.
pub fn note_served<B>(request: &Request<B>) {
    if let Some(connection) = request.extensions().get::<Arc<Connection>>() {
        connection.note_request();
    }
}

impl Connection {
    /// Notes a request to a served path. The first verifies the connection, which may displace the idlest one.
    fn note_request(&self) {
        let tick = self.connections.ticks.fetch_add(1, Relaxed);
        if self.usage.last_request.swap(tick, Relaxed) != 0 {
            return;
        }
        let mut classes = self.connections.classes.lock();
        classes.unverified.remove(&self.id);
        if classes.verified.len() >= self.connections.caps.verified {
            let verified = classes.verified.iter();
            let idlest = verified.min_by_key(|(_, other)| other.last_request.load(Relaxed));
            let idlest = idlest.map(|(&id, _)| id);
            if let Some(idlest) = idlest.and_then(|id| classes.verified.remove(&id)) {
                idlest.displaced.cancel();
            }
        }
        classes.verified.insert(self.id, self.usage.clone());
    }

    /// Changes with every request; `None` while the connection is unverified.
    pub fn last_request(&self) -> Option<u64> {
        Some(self.usage.last_request.load(Relaxed)).filter(|&tick| tick != 0)
    }

    pub async fn displaced(&self) {
        self.usage.displaced.cancelled().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut classes = self.connections.classes.lock();
        classes.unverified.remove(&self.id);
        classes.verified.remove(&self.id);
        self.connections.open.dec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_EACH: Caps = Caps { unverified: 2, verified: 2 };

    fn displaced(open: &[Connection]) -> Vec<bool> {
        let is_displaced = |connection: &Connection| connection.usage.displaced.is_cancelled();
        open.iter().map(is_displaced).collect()
    }

    #[test]
    fn unverified_connections_displace_only_each_other() {
        let connections = Connections::new(TWO_EACH, Gauge::default());
        let mut open = vec![connections.admit()];
        open[0].note_request();
        open.extend((0..4).map(|_| connections.admit()));
        assert_eq!(displaced(&open), [false, true, true, false, false]);
        drop(open);
        assert_eq!(connections.open.get(), 0);
    }

    #[test]
    fn a_newly_verified_connection_displaces_the_idlest() {
        let connections = Connections::new(TWO_EACH, Gauge::default());
        let mut open = vec![connections.admit(), connections.admit()];
        for index in [0, 1, 0] {
            open[index].note_request();
        }
        open.push(connections.admit());
        open[2].note_request();
        assert_eq!(displaced(&open), [false, true, false]);
    }
}
