//! Mends what sorting by time leaves: copies of one request, and racing writes in the wrong order.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::engine::digest;
use crate::replay::{Effect, ObservedWrite};
use crate::sources::audit_log::logged_write::LoggedWrite;

/// How long a write is held back: longer than servers' clocks differ, or a write usually takes.
const HOLD_MICROSECONDS: i64 = 5_000_000;
/// However dense the log.
const HOLD_BYTES: usize = 6 << 20;
/// How many writes to one object a late one may overtake.
const MAX_OVERTAKEN: usize = 64;

struct HeldWrite {
    logged: LoggedWrite,
    key: Option<u64>,
    /// The number of the write before this one that has the same key.
    previous: Option<usize>,
}

/// The latest writes, numbered as they came, and chained by a key.
#[derive(Default)]
struct HeldWrites {
    writes: VecDeque<HeldWrite>,
    /// The number of the first write.
    base: usize,
    bytes: usize,
    latest: HashMap<u64, usize>,
}

impl HeldWrites {
    fn push(&mut self, key: Option<u64>, logged: LoggedWrite) {
        let number = self.base + self.writes.len();
        self.bytes += logged.write.bytes();
        self.writes.push_back(HeldWrite {
            logged,
            key,
            previous: key.and_then(|key| self.latest.insert(key, number)),
        });
    }

    /// The oldest write, once it has been held for long enough or the input has `ended`.
    fn pop(&mut self, ended: bool) -> Option<LoggedWrite> {
        let span =
            self.writes.back()?.logged.write.microsecond - self.writes.front()?.logged.write.microsecond;
        if !ended && span < HOLD_MICROSECONDS && self.bytes < HOLD_BYTES {
            return None;
        }
        let entry = self.writes.pop_front()?;
        if let Some(key) = entry.key.filter(|key| self.latest.get(key) == Some(&self.base)) {
            self.latest.remove(&key);
        }
        self.base += 1;
        self.bytes -= entry.logged.write.bytes();
        Some(entry.logged)
    }
}

/// Takes writes in order of time, and gives each request once, in the order that they were stored.
#[derive(Default)]
pub struct StoredOrder {
    by_request: HeldWrites,
    by_object: HeldWrites,
}

impl StoredOrder {
    pub fn push(&mut self, mut logged: LoggedWrite) {
        let held = &mut self.by_request;
        let Some(number) = held.latest.get(&logged.request) else {
            return held.push(Some(logged.request), logged);
        };
        // Of a request to an aggregated server, kube-apiserver's copy lacks the body, and a CREATE's name.
        let detail =
            |copy: &LoggedWrite| (copy.write.object.is_some(), !copy.write.name.is_empty(), copy.level);
        let kept = &mut held.writes[number - held.base].logged;
        if detail(&logged) > detail(kept) {
            logged.write.microsecond = kept.write.microsecond;
            held.bytes = held.bytes + logged.write.bytes() - kept.write.bytes();
            *kept = logged;
        }
    }

    /// The next write that nothing can overtake any more. Once the input has `ended`, that is any.
    pub fn pop(&mut self, ended: bool) -> Option<LoggedWrite> {
        while let Some(logged) = self.by_request.pop(ended) {
            self.place(logged);
        }
        self.by_object.pop(ended)
    }

    /// Moves the write ahead of writes to its object that were stored later. Times stay where they are.
    fn place(&mut self, logged: LoggedWrite) {
        let held = &mut self.by_object;
        held.push((!logged.write.effect.failed()).then(|| digest(logged.object_key())), logged);
        let writes = &mut held.writes;
        let mut here = writes.len() - 1;
        for _ in 0..MAX_OVERTAKEN {
            let Some(before) = writes[here]
                .previous
                .and_then(|number| number.checked_sub(held.base))
                .filter(|&before| stored_before(&writes[here].logged.write, &writes[before].logged.write))
            else {
                break;
            };
            let mut pair = writes.range_mut(before..=here).map(|entry| &mut entry.logged);
            if let (Some(early), Some(late)) = (pair.next(), pair.next_back()) {
                std::mem::swap(&mut early.write.microsecond, &mut late.write.microsecond);
                std::mem::swap(early, late);
            }
            here = before;
        }
    }
}

/// Whether `late`, which arrived after `early`, is known to have taken effect before it.
fn stored_before(late: &ObservedWrite, early: &ObservedWrite) -> bool {
    if let (Some(late), Some(early)) = (rank(late), rank(early)) {
        return late < early;
    }
    if late.uid.is_empty() || early.uid.is_empty() {
        return false;
    }
    match (early.effect, late.effect) {
        // Without a logged body, nothing says that the object did not stay for its finalizers.
        (Effect::Deleted, Effect::Created | Effect::Updated) => {
            late.uid == early.uid && late.object.as_ref().is_some_and(|left| !left.terminating)
        }
        (Effect::Created, Effect::Deleted) => late.uid != early.uid && early.object.is_some(),
        _ => false,
    }
}

/// By resourceVersion. Of the writes that share one, the first made it and the others found it.
fn rank(write: &ObservedWrite) -> Option<(u64, u8)> {
    let object = write.object.as_ref()?;
    let version = object.version?;
    let turn = match (write.effect, write.based_on) {
        (Effect::Deleted, _) if !object.terminating => 3,
        (_, Some(base)) if base == version => 2,
        (Effect::Created, _) | (_, Some(_)) => 0,
        _ => 1,
    };
    Some((version, turn))
}
