//! The recent past of one field: who wrote which values, and whether that is a fight or a hot loop.

use std::num::NonZeroU16;
use std::sync::Arc;

use crate::compare::{Change, Json, Kind, Nature};
use crate::engine::context::WriteContext;
use crate::engine::findings::counter::{Counter, Repeats};
use crate::engine::writers;
use crate::policy::Rate;
use crate::report::Cause;

/// One side of a possible fight.
#[derive(PartialEq)]
pub struct Author {
    pub controller: Box<str>,
    pub manager: Option<Box<str>>,
    /// Whether adjusting others' objects is its job, which makes the other side the one to mend.
    pub adjusts: bool,
}

impl Author {
    /// FieldHistory managers tell sides apart only where both are known. kubectl has one for each verb.
    pub fn may_be(&self, other: &Self) -> bool {
        let differ = |(a, b): (&str, &str)| a != b && !(writers::is_kubectl(a) && writers::is_kubectl(b));
        self.controller == other.controller
            && !self.manager.as_deref().zip(other.manager.as_deref()).is_some_and(differ)
    }
}

#[derive(PartialEq)]
pub enum Symptom {
    Fight { culprit: Arc<Author>, opponent: Arc<Author> },
    Hot(Cause),
}

#[derive(Default)]
pub struct FieldHistory {
    /// Its authors, the latest last.
    sides: Vec<Side>,
    /// Whether a side has put back a value of its own.
    restored: bool,
    turns: Counter,
}

const MOST_SIDES: usize = 4;

struct Side {
    author: Arc<Author>,
    /// Later sides have higher numbers.
    arrival: u32,
    turns: u16,
    /// Digests of the values it wrote, latest first.
    values: [u64; 3],
    /// What its latest write replaced, and whether that write only permuted.
    replaced: u64,
    permuted: bool,
    rewrites: Counter,
    flaps: Counter,
}

impl FieldHistory {
    pub fn observe(
        &mut self,
        context: &WriteContext<'_>,
        author: &Arc<Author>,
        change: &Change<'_>,
    ) -> Option<(Symptom, &mut Counter, Repeats)> {
        let digest = |value: Option<&Json<'_>>| context.digester.fast(value.map(Json::text));
        let (old, new) = (digest(change.old.as_ref()), digest(change.new.as_ref()));
        let is_new_turn = self.seat(author);
        let (side, others) = self.sides.split_last_mut()?;
        if is_new_turn {
            side.turns = side.turns.saturating_add(1);
            // Writers share a list, as of finalizers, in peace unless one undoes the other's edit.
            let is_list = change.old.iter().chain(&change.new).any(Json::is_list);
            let undoes = others.last().is_some_and(|other| other.replaced == new);
            self.restored |= side.values.contains(&new) && (undoes || !is_list);
        }
        let permuted = change.nature == Nature::Permuted;
        if !(permuted && side.permuted || (old, new) == (side.values[0], side.replaced)) {
            side.flaps = Counter::default();
        }
        (side.values, side.replaced, side.permuted) = ([new, side.values[0], side.values[1]], old, permuted);

        let can_fight = !(context.kind == Kind::ResourceQuota && change.path.in_status());
        if is_new_turn
            && can_fight
            && let Some(repeats) = self.take_turn(context)
        {
            return Some((self.fight()?, &mut self.turns, repeats));
        }
        // Healthy controllers rewrite these hundreds of times a minute.
        let is_busy_by_design =
            context.kind == Kind::Endpoints || change.path.in_status() || change.path.is_replicas();
        if is_busy_by_design || self.turns.raised.is_some() && is_new_turn {
            return None;
        }
        self.sides.last_mut()?.heat(context)
    }

    /// Makes `author` the latest side, and says whether that starts a new turn.
    fn seat(&mut self, author: &Arc<Author>) -> bool {
        if let Some(place) = self.sides.iter().rposition(|side| side.author.may_be(author)) {
            if author.manager.is_some() {
                self.sides[place].author = author.clone();
            }
            self.sides[place..].rotate_left(1);
            return place + 1 < self.sides.len();
        }
        let arrival = self.sides.iter().map(|side| side.arrival.saturating_add(1)).max().unwrap_or_default();
        if self.sides.len() == MOST_SIDES {
            self.sides.remove(0);
        }
        self.sides.reserve_exact(1);
        self.sides.push(Side {
            author: author.clone(),
            arrival,
            turns: 0,
            values: [0; 3],
            replaced: 0,
            permuted: false,
            rewrites: Counter::default(),
            flaps: Counter::default(),
        });
        true
    }

    fn take_turn(&mut self, context: &WriteContext<'_>) -> Option<Repeats> {
        const SIDES: NonZeroU16 = NonZeroU16::MIN.saturating_add(1);
        let thresholds = &context.config.thresholds.findings;
        let is_regular = |side: &Side| side.turns >= thresholds.fight.get();
        if self.turns.raised.is_some() && !is_regular(self.sides.last()?) {
            // A passer-by is no part of a fight that is going on.
            return None;
        }
        let is_fight = self.restored && self.sides.iter().rev().take(2).all(is_regular);
        let rate = Rate { count: thresholds.fight.saturating_mul(SIDES), within: thresholds.expire_after };
        self.turns.hit_if(context.now.steady, rate, |reached| reached && is_fight)
    }

    /// The side that came second is the one that undoes, unless it is only doing its job.
    fn fight(&self) -> Option<Symptom> {
        let mut pair = self.sides.last_chunk::<2>()?.each_ref();
        pair.sort_by_key(|side| (!side.author.adjusts, side.arrival));
        let [opponent, culprit] = pair.map(|side| side.author.clone());
        Some(Symptom::Fight { culprit, opponent })
    }

    pub fn is_suspect(&self) -> bool {
        self.turns.has_reached(3)
            || self.sides.iter().any(|side| side.flaps.has_reached(2) || side.rewrites.has_reached(3))
    }

    pub fn heap_bytes(&self) -> usize {
        // An author is shared by the fields of one write, so this overstates.
        let side = |side: &Side| {
            size_of::<Side>()
                + side.author.controller.len()
                + side.rewrites.heap_bytes()
                + side.flaps.heap_bytes()
                + 96
        };
        self.turns.heap_bytes() + self.sides.iter().map(side).sum::<usize>()
    }
}

impl Side {
    fn heat(&mut self, context: &WriteContext<'_>) -> Option<(Symptom, &mut Counter, Repeats)> {
        let (now, thresholds) = (context.now.steady, &context.config.thresholds.findings);
        if let Some(repeats) = self.flaps.hit(now, thresholds.flapping) {
            self.rewrites = Counter::default();
            let cause = if self.permuted { Cause::Order } else { Cause::BackAndForth };
            return Some((Symptom::Hot(cause), &mut self.flaps, repeats));
        }
        let repeats = self.rewrites.hit(now, thresholds.hot)?;
        Some((Symptom::Hot(Cause::Rewrite), &mut self.rewrites, repeats))
    }
}
