//! The recent past of one field: who wrote which values, and whether that is a fight or a hot loop.

use std::num::NonZeroU16;
use std::sync::Arc;

use super::scene::Scene;
use super::tally::{Due, Tally};
use crate::compare::{Change, Json, Kind, Nature};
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
    /// Field managers tell sides apart only where both are known.
    pub fn may_be(&self, other: &Self) -> bool {
        self.controller == other.controller
            && (self.manager == other.manager || self.manager.is_none() || other.manager.is_none())
    }
}

#[derive(PartialEq)]
pub enum Symptom {
    Fight {
        culprit: Arc<Author>,
        opponent: Arc<Author>,
    },
    Hot(Cause),
}

#[derive(Default)]
pub struct Field {
    /// Its last two authors, in the order they came.
    sides: Vec<Side>,
    /// Which of them wrote last.
    latest: usize,
    /// Whether a side has put back a value of its own.
    restored: bool,
    turns: Tally,
}

struct Side {
    author: Arc<Author>,
    /// Digests of the values it wrote, latest first.
    values: [u64; 3],
    /// What its latest write replaced, and whether that write only permuted.
    replaced: u64,
    permuted: bool,
    rewrites: Tally,
    flaps: Tally,
}

impl Field {
    pub fn observe(
        &mut self,
        scene: &Scene<'_>,
        author: &Arc<Author>,
        change: &Change<'_>,
    ) -> Option<(Symptom, &mut Tally, Due)> {
        let digest = |value: Option<&Json<'_>>| scene.digester.fast(value.map(Json::text));
        let (old, new) = (digest(change.old.as_ref()), digest(change.new.as_ref()));
        let is_new_turn = self.seat(author);
        let side = self.sides.get_mut(self.latest)?;
        self.restored |= is_new_turn && side.values.contains(&new);
        let permuted = change.nature == Nature::Permuted;
        if !(permuted && side.permuted || (old, new) == (side.values[0], side.replaced)) {
            side.flaps = Tally::default();
        }
        (side.values, side.replaced, side.permuted) =
            ([new, side.values[0], side.values[1]], old, permuted);

        let can_fight = !(scene.kind == Kind::ResourceQuota && change.path.in_status());
        if is_new_turn
            && can_fight
            && let Some(due) = self.take_turn(scene)
        {
            return Some((self.fight()?, &mut self.turns, due));
        }
        // Healthy controllers rewrite these hundreds of times a minute.
        let is_busy_by_design =
            scene.kind == Kind::Endpoints || change.path.in_status() || change.path.is_replicas();
        if is_busy_by_design || self.turns.raised.is_some() && is_new_turn {
            return None;
        }
        self.sides.get_mut(self.latest)?.heat(scene)
    }

    /// Makes `author` the latest side, and says whether that starts a new turn.
    fn seat(&mut self, author: &Arc<Author>) -> bool {
        let mut places = [self.latest, 1 - self.latest].into_iter();
        if let Some(place) = places.find(|&place| {
            self.sides
                .get(place)
                .is_some_and(|side| side.author.may_be(author))
        }) {
            if author.manager.is_some() {
                self.sides[place].author = author.clone();
            }
            return std::mem::replace(&mut self.latest, place) != place;
        }
        if self.sides.len() == 2 {
            // A third writer: any fight is now between it and the last one.
            self.sides.swap_remove(1 - self.latest);
            (self.restored, self.turns) = (false, Tally::default());
        }
        self.latest = self.sides.len();
        self.sides.reserve_exact(1);
        self.sides.push(Side {
            author: author.clone(),
            values: [0; 3],
            replaced: 0,
            permuted: false,
            rewrites: Tally::default(),
            flaps: Tally::default(),
        });
        true
    }

    fn take_turn(&mut self, scene: &Scene<'_>) -> Option<Due> {
        const SIDES: NonZeroU16 = NonZeroU16::MIN.saturating_add(1);
        let rate = Rate::ever(scene.config.thresholds.findings.fight.saturating_mul(SIDES));
        self.turns
            .hit_if(scene.now.steady, rate, |reached| reached && self.restored)
    }

    /// The side that came second is the one that undoes, unless it is only doing its job.
    fn fight(&self) -> Option<Symptom> {
        let (first, second) = (
            self.sides.first()?.author.clone(),
            self.sides.get(1)?.author.clone(),
        );
        let (culprit, opponent) = if second.adjusts && !first.adjusts {
            (first, second)
        } else {
            (second, first)
        };
        Some(Symptom::Fight { culprit, opponent })
    }

    pub fn is_suspect(&self) -> bool {
        self.turns.has_reached(3)
            || self
                .sides
                .iter()
                .any(|side| side.flaps.has_reached(2) || side.rewrites.has_reached(3))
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
    fn heat(&mut self, scene: &Scene<'_>) -> Option<(Symptom, &mut Tally, Due)> {
        let (now, thresholds) = (scene.now.steady, &scene.config.thresholds.findings);
        if let Some(due) = self.flaps.hit(now, thresholds.flapping) {
            self.rewrites = Tally::default();
            let cause = if self.permuted {
                Cause::Order
            } else {
                Cause::BackAndForth
            };
            return Some((Symptom::Hot(cause), &mut self.flaps, due));
        }
        let due = self.rewrites.hit(now, thresholds.hot)?;
        Some((Symptom::Hot(Cause::Rewrite), &mut self.rewrites, due))
    }
}
