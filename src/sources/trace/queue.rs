//! Carries copies of traffic from the proxy to the thread that judges it. The proxy never waits for that.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use jiff::Timestamp;

use super::payload::Payload;
use super::request::ApiRequest;

/// How much may wait to be judged. Reads only help to judge writes, so they are dropped first.
const ROOM_FOR_WRITES: usize = 64 << 20;
const ROOM_FOR_READS: usize = 16 << 20;

/// A request with its response, or with one event of its watch.
pub struct Exchange {
    pub request: Arc<ApiRequest>,
    /// From the Unix epoch: when a write's request arrived, or a read's response.
    pub microsecond: i64,
    /// The body of a write.
    pub sent: Option<Payload>,
    pub status: u16,
    pub response: Payload,
}

impl Exchange {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.response.len() + self.sent.as_ref().map_or(0, Payload::len)
    }
}

#[derive(Clone)]
pub struct ExchangeSender {
    sender: mpsc::Sender<Option<Exchange>>,
    queued: Arc<AtomicUsize>,
    started: (Timestamp, Instant),
}

pub fn channel() -> (ExchangeSender, impl Iterator<Item = Exchange>) {
    let (sender, receiver) = mpsc::channel();
    let queued = Arc::<AtomicUsize>::default();
    let sender =
        ExchangeSender { sender, queued: queued.clone(), started: (Timestamp::now(), Instant::now()) };
    let exchanges = receiver.into_iter().map_while(|exchange| exchange);
    (sender, exchanges.inspect(move |exchange| _ = queued.fetch_sub(exchange.bytes(), Relaxed)))
}

impl ExchangeSender {
    /// The time, on a clock that never jumps.
    pub fn now(&self) -> Timestamp {
        self.started.0.saturating_add(self.started.1.elapsed()).unwrap_or(Timestamp::MAX)
    }

    /// False if there is no room for it.
    pub fn send(&self, exchange: Exchange) -> bool {
        let room = if exchange.request.is_write() { ROOM_FOR_WRITES } else { ROOM_FOR_READS };
        let reserve = |queued| Some(queued + exchange.bytes()).filter(|&total| total <= room);
        self.queued.fetch_update(Relaxed, Relaxed, reserve).is_ok()
            && self.sender.send(Some(exchange)).is_ok()
    }

    /// Ends the stream after what has been sent so far, although watches may still hold senders.
    pub fn close(&self) {
        _ = self.sender.send(None);
    }
}
