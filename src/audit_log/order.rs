//! Mends what sorting by time leaves: copies of one request, and racing writes in the wrong order.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::record::{Effect, Record};

/// How long a record is held back: longer than servers' clocks differ, or a write usually takes.
const HOLD_MICROSECONDS: i64 = 5_000_000;
/// However dense the log.
const HOLD_BYTES: usize = 6 << 20;
/// How many writes to one object a late one may overtake.
const MAX_OVERTAKEN: usize = 64;

struct Slot {
    record: Record,
    key: Option<u64>,
    /// The number of the slot before this one that has the same key.
    previous: Option<usize>,
}

/// The latest records, numbered as they came, and chained by a key.
#[derive(Default)]
struct Window {
    slots: VecDeque<Slot>,
    /// The number of the first slot.
    base: usize,
    bytes: usize,
    latest: HashMap<u64, usize>,
}

impl Window {
    fn push(&mut self, key: Option<u64>, record: Record) {
        let number = self.base + self.slots.len();
        self.bytes += record.bytes();
        self.slots.push_back(Slot {
            record,
            key,
            previous: key.and_then(|key| self.latest.insert(key, number)),
        });
    }

    /// The oldest record, once it has been held for long enough or the input has `ended`.
    fn pop(&mut self, ended: bool) -> Option<Record> {
        let held = self.slots.back()?.record.microsecond - self.slots.front()?.record.microsecond;
        if !ended && held < HOLD_MICROSECONDS && self.bytes < HOLD_BYTES {
            return None;
        }
        let slot = self.slots.pop_front()?;
        if let Some(key) = slot.key.filter(|key| self.latest.get(key) == Some(&self.base)) {
            self.latest.remove(&key);
        }
        self.base += 1;
        self.bytes -= slot.record.bytes();
        Some(slot.record)
    }
}

/// Takes records in order of time, and gives each request once, in the order that they were stored.
#[derive(Default)]
pub struct Order {
    by_request: Window,
    by_object: Window,
}

impl Order {
    pub fn push(&mut self, mut record: Record) {
        let window = &mut self.by_request;
        let Some(number) = window.latest.get(&record.request) else {
            return window.push(Some(record.request), record);
        };
        // Of a request to an aggregated server, kube-apiserver's copy lacks the body, and a CREATE's name.
        let detail = |copy: &Record| (copy.object.is_some(), !copy.name.is_empty(), copy.level);
        let kept = &mut window.slots[number - window.base].record;
        if detail(&record) > detail(kept) {
            record.microsecond = kept.microsecond;
            window.bytes = window.bytes + record.bytes() - kept.bytes();
            *kept = record;
        }
    }

    /// The next record that nothing can overtake any more. Once the input has `ended`, that is any.
    pub fn pop(&mut self, ended: bool) -> Option<Record> {
        while let Some(record) = self.by_request.pop(ended) {
            self.place(record);
        }
        self.by_object.pop(ended)
    }

    /// Moves the record ahead of writes to its object that were stored later. Times stay where they are.
    fn place(&mut self, record: Record) {
        let window = &mut self.by_object;
        window.push((!record.effect.failed()).then(|| record.object_key()), record);
        let slots = &mut window.slots;
        let mut here = slots.len() - 1;
        for _ in 0..MAX_OVERTAKEN {
            let Some(before) = slots[here]
                .previous
                .and_then(|number| number.checked_sub(window.base))
                .filter(|&before| stored_before(&slots[here].record, &slots[before].record))
            else {
                break;
            };
            let mut pair = slots.range_mut(before..=here).map(|slot| &mut slot.record);
            if let (Some(early), Some(late)) = (pair.next(), pair.next_back()) {
                std::mem::swap(&mut early.microsecond, &mut late.microsecond);
                std::mem::swap(early, late);
            }
            here = before;
        }
    }
}

/// Whether `late`, which arrived after `early`, is known to have taken effect before it.
fn stored_before(late: &Record, early: &Record) -> bool {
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
fn rank(record: &Record) -> Option<(u64, u8)> {
    let object = record.object.as_ref()?;
    let version = object.version?;
    let turn = match (record.effect, record.based_on) {
        (Effect::Deleted, _) if !object.terminating => 3,
        (_, Some(base)) if base == version => 2,
        (Effect::Created, _) | (_, Some(_)) => 0,
        _ => 1,
    };
    Some((version, turn))
}
