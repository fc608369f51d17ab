//! Reads request bodies within a size limit, a deadline and one memory budget for all of them.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::fault::Fault;

const MIB: usize = 1 << 20;
/// The largest review that is examined.
pub const MAX_REVIEW: usize = 16 * MIB;
/// Memory for all the bodies in flight.
const BUDGET: usize = 24 * MIB;
/// Large bodies stop short of the whole budget, so that they cannot starve ordinary ones.
const BUDGET_FOR_LARGE: usize = 18 * MIB;
const LARGE: usize = MIB / 4;
/// Always read, whatever the budget says: the API server puts the uid in the first 100 bytes.
const HEAD: usize = 1024;
/// The API server gives up after one second; this leaves room for a person with curl.
const DEADLINE: Duration = Duration::from_secs(5);

/// Counts the bytes held by bodies in flight.
#[derive(Debug, Default)]
pub struct Budget {
    used: AtomicUsize,
}

/// As much of a body as was read. Dropping it gives the memory back to the budget.
pub struct Received<'a> {
    bytes: Vec<u8>,
    charged: usize,
    budget: &'a Budget,
}

impl Budget {
    /// Reads a body. With a fault it is only the beginning, which may still hold the uid.
    pub async fn read(&self, mut incoming: Body) -> (Received<'_>, Option<Fault>) {
        let mut body = Received { bytes: Vec::new(), charged: 0, budget: self };
        let fault = timeout(DEADLINE, body.fill(&mut incoming)).await.unwrap_or(Err(Fault::Timeout)).err();
        if matches!(fault, Some(Fault::TooLarge | Fault::Overloaded)) {
            discard(incoming);
        }
        (body, fault)
    }
}

/// Reads the rest of a body in the background. Closing on unread bytes would reset the connection,
/// and the caller would lose the answer.
pub fn discard(mut incoming: Body) {
    if !incoming.is_end_stream() {
        tokio::spawn(timeout(DEADLINE * 4, async move { while let Some(Ok(_)) = incoming.frame().await {} }));
    }
}

impl Received<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    async fn fill(&mut self, incoming: &mut Body) -> Result<(), Fault> {
        let declared = incoming.size_hint().exact();
        let declared = declared.map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let mut fault = None;
        while let Some(frame) = incoming.frame().await {
            let frame = frame.map_err(|_| Fault::Truncated)?;
            let Some(data) = frame.data_ref() else {
                continue;
            };
            fault = fault.or_else(|| self.make_room(data.len(), declared).err());
            if fault.is_none() {
                self.bytes.extend_from_slice(data);
                continue;
            }
            let wanted = HEAD.saturating_sub(self.bytes.len());
            self.bytes.extend(data.iter().take(wanted));
            if self.bytes.len() >= HEAD {
                break;
            }
        }
        fault.map_or(Ok(()), Err)
    }

    fn make_room(&mut self, more: usize, declared: Option<usize>) -> Result<(), Fault> {
        let needed = self.bytes.len() + more;
        if declared.unwrap_or(needed) > MAX_REVIEW {
            return Err(Fault::TooLarge);
        }
        if needed <= self.charged {
            return Ok(());
        }
        let capacity = match declared {
            // All or nothing, so that a crowd of large bodies does not half fit and then be shed.
            Some(declared) if declared > LARGE => declared,
            // Room follows what has arrived, so that stalled clients cannot starve ordinary reviews.
            Some(declared) => (needed * 8).min(declared),
            None => (needed * 2).min(MAX_REVIEW),
        };
        let capacity = capacity.max(needed);
        let limit = if declared.unwrap_or(needed) > LARGE { BUDGET_FOR_LARGE } else { BUDGET };
        let extra = capacity - self.charged;
        self.budget
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |used| {
                Some(used + extra).filter(|&total| total <= limit)
            })
            .map_err(|_| Fault::Overloaded)?;
        self.charged = capacity;
        self.bytes.reserve_exact(capacity - self.bytes.len());
        Ok(())
    }
}

impl Drop for Received<'_> {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.charged, Ordering::Relaxed);
    }
}
