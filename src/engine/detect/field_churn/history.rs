//! The recent past of one field: who wrote which values, and whether that is a fight or a hot loop.

use std::num::NonZeroU16;
use std::sync::Arc;

use super::repeats;
use crate::compare::{Change, Json, Kind, Nature};
use crate::engine::context::WriteContext;
use crate::engine::findings::counter::{Counter, Threshold};
use crate::engine::memory::recent_times::RecentTimes;
use crate::engine::writers;
use crate::policy::{Findings, Rate};
use crate::report::Cause;

/// The writer on one side of a possible fight.
#[derive(PartialEq, Eq, Hash)]
pub struct Author {
    pub controller: Box<str>,
    pub manager: Option<Box<str>>,
    pub is_kubernetes: bool,
    /// Whether adjusting others' objects is its job, which makes the other side the one to mend.
    pub adjusts: bool,
}

impl Author {
    /// Field managers tell sides apart only where both are known. kubectl has one for each verb.
    pub fn may_be(&self, other: &Self) -> bool {
        let differ = |(a, b): (&str, &str)| a != b && !(writers::is_kubectl(a) && writers::is_kubectl(b));
        self.controller == other.controller
            && !self.manager.as_deref().zip(other.manager.as_deref()).is_some_and(differ)
    }
}

#[derive(PartialEq)]
pub enum FieldChurn {
    Fight { culprit: Arc<Author>, opponent: Arc<Author> },
    Hot(Cause),
}

/// Churn on a field, with the counter that has found it and the repeats that are due.
pub type Detected<'h> = (FieldChurn, &'h mut Counter, RecentTimes);

#[derive(Default)]
pub struct FieldHistory {
    /// Its authors, the latest last.
    sides: Vec<Side>,
    pub can_be_an_answer: bool,
    /// Whether a side has put back a value of its own.
    restored: bool,
    /// Counts each time that another side takes over.
    turns: Counter,
    /// A digest of the two controllers that the finding of `turns` names.
    fighters: u64,
}

const MOST_SIDES: usize = 4;

/// A controller answers a change to an object in its status, or in an annotation that records what it has handled.
pub fn can_be_an_answer(change: &Change<'_>) -> bool {
    change.path.in_status() || change.path.starts_with(&["metadata"])
}

struct Side {
    author: Arc<Author>,
    /// Later sides have higher numbers.
    arrival: u32,
    turns: u16,
    /// Digests of the values that it wrote, latest first.
    values: [u64; 3],
    /// What its latest write replaced, and whether that write only permuted.
    replaced: u64,
    permuted: bool,
    /// How many of its latest writes in a row were of a kind that counts at the steady rate.
    steady_writes: u16,
    /// Counts all its writes, or in `status` only new messages.
    rewrites: Counter,
    /// Counts its writes that go back to an earlier value or only permute, while it makes no others.
    flaps: Counter,
}

impl FieldHistory {
    /// `all` is every real change of the write, of which `change` is the one to this field.
    pub fn observe(
        &mut self,
        context: &WriteContext<'_>,
        author: &Arc<Author>,
        change: &Change<'_>,
        all: &[&Change<'_>],
    ) -> Option<Detected<'_>> {
        let digest = |value: Option<&Json<'_>>| context.digester.fast(value.map(Json::text));
        let (old, new) = (digest(change.old.as_ref()), digest(change.new.as_ref()));
        let is_in_status = change.path.in_status();
        self.can_be_an_answer = can_be_an_answer(change);
        let is_new_turn = self.make_latest(author);
        let (side, others) = self.sides.split_last_mut()?;
        if is_new_turn {
            side.turns = side.turns.saturating_add(1);
            // Writers share a list, such as the finalizers, in peace unless one undoes the other's edit.
            let is_list = change.old.iter().chain(&change.new).any(Json::is_list);
            let undoes = others.last().is_some_and(|other| other.replaced == new);
            self.restored |= side.values.contains(&new) && (undoes || !is_list);
        }
        // The API server reviews a patch again if it lost a race, this time against the next version.
        if !is_new_turn && context.is_admission() && (old, new) == (side.replaced, side.values[0]) {
            return None;
        }
        let permuted = change.nature == Nature::Permuted;
        // A status may go round several values. Elsewhere far fewer repeats count, so they must be plainer.
        let goes_back = if is_in_status {
            side.values.contains(&new)
        } else {
            (old, new) == (side.values[0], side.replaced)
        };
        if !(goes_back || permuted && side.permuted) {
            side.flaps = Counter::default();
        }
        (side.values, side.replaced, side.permuted) = ([new, side.values[0], side.values[1]], old, permuted);

        // One writer sets a trigger and another takes it off, by design.
        if is_new_turn
            && !change.is_trigger()
            && let Some(times) = self.count_turn(context)
        {
            return Some((self.fight(context)?, &mut self.turns, times));
        }
        // Healthy controllers rewrite these hundreds of times a minute.
        let is_busy_by_design = context.kind == Kind::Endpoints || change.path.is_replicas();
        let only_answers = author.is_kubernetes && self.can_be_an_answer;
        if is_busy_by_design || only_answers || self.turns.is_raised() && is_new_turn {
            return None;
        }
        let side = self.sides.last_mut()?;
        if is_in_status {
            side.count_in_status(context, change, all)
        } else {
            side.count(context, change, all)
        }
    }

    /// Makes `author` the latest side, and says whether that starts a new turn.
    fn make_latest(&mut self, author: &Arc<Author>) -> bool {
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
            steady_writes: 0,
            rewrites: Counter::default(),
            flaps: Counter::default(),
        });
        true
    }

    fn count_turn(&mut self, context: &WriteContext<'_>) -> Option<RecentTimes> {
        const SIDES: NonZeroU16 = NonZeroU16::MIN.saturating_add(1);
        let thresholds = &context.config.thresholds.findings;
        let last_two = || self.sides.iter().rev().take(2);
        let are_regulars = last_two().all(|side| side.turns >= thresholds.fight.get());
        // Kubernetes' components take turns by design, as on a quota's status. And someone who passes by once is
        // no part of a fight that is going on.
        if self.sides.len() > 1 && last_two().all(|side| side.author.is_kubernetes)
            || self.turns.is_raised() && !are_regulars
        {
            return None;
        }
        let rate = Rate { count: thresholds.fight.saturating_mul(SIDES), within: thresholds.expire_after };
        self.turns.hit_if(context.now.steady, rate, |reached| reached && self.restored && are_regulars)
    }

    /// The side that came second is the one that undoes, unless it is only doing its job.
    fn fight(&mut self, context: &WriteContext<'_>) -> Option<FieldChurn> {
        let mut pair = self.sides.last_chunk::<2>()?.each_ref();
        pair.sort_by_key(|side| (!side.author.adjusts, side.arrival));
        let [opponent, culprit] = pair.map(|side| side.author.clone());
        let fighters = context.digester.fast((&culprit.controller, &opponent.controller));
        if std::mem::replace(&mut self.fighters, fighters) != fighters {
            self.turns.raised()?.finding = None;
        }
        Some(FieldChurn::Fight { culprit, opponent })
    }

    /// Someone else has asked for something, so the changes to this field that follow are answers.
    pub fn restart_answers_to(&mut self, author: &Author) {
        for side in self.sides.iter_mut().filter(|side| side.author.controller != author.controller) {
            (side.rewrites, side.flaps) = Default::default();
        }
    }

    /// Whether it keeps going back to earlier values, by one writer or in a fight.
    pub fn is_flapping(&self) -> bool {
        self.turns.is_raised() || self.sides.iter().any(|side| side.flaps.is_raised())
    }

    /// Whether its latest change was part of a finding.
    pub fn is_churning(&self) -> bool {
        self.sides.last().is_some_and(|side| side.flaps.is_raised() || side.rewrites.is_raised())
    }

    pub fn is_suspect(&self) -> bool {
        self.turns.has_reached(3)
            || self.sides.iter().any(|side| side.flaps.has_reached(2) || side.rewrites.has_reached(3))
    }

    /// Whether a writer that can be blamed for it has changed it.
    pub fn can_be_churn(&self) -> bool {
        self.sides.iter().any(|side| !side.author.is_kubernetes)
    }

    pub fn heap_bytes(&self) -> usize {
        // An author is shared by the fields of one write, so this overstates.
        let side = |side: &Side| {
            size_of::<Side>()
                + side.author.controller.len()
                + side.rewrites.heap_bytes()
                + side.flaps.heap_bytes()
                + 64
        };
        self.turns.heap_bytes() + self.sides.iter().map(side).sum::<usize>()
    }
}

impl Side {
    fn count(
        &mut self,
        context: &WriteContext<'_>,
        change: &Change<'_>,
        all: &[&Change<'_>],
    ) -> Option<Detected<'_>> {
        let (now, thresholds) = (context.now.steady, &context.config.thresholds.findings);
        // Kubernetes answers what others do, a person at kubectl means it, and triggers and finalizers come and go by
        // design. Only a burst is held against any of these.
        let is_meant = self.author.is_kubernetes
            || context.is_from_kubectl() && context.is_person(context.controller)
            || change.is_trigger()
            || change.path.is(&["metadata", "finalizers"]);
        let flapping = if is_meant { thresholds.hot } else { thresholds.flapping };
        if let Some(times) = self.flaps.hit(now, flapping) {
            self.rewrites = Counter::default();
            return Some((FieldChurn::Hot(self.flap_cause()), &mut self.flaps, times));
        }
        let pause = self.rewrites.last().map(|last| now.saturating_sub(last));
        let is_steady = !is_meant && repeats::is_fresh_value(context, change, all, pause);
        self.steady_writes = if is_steady { self.steady_writes.saturating_add(1) } else { 0 };
        let are_all_steady = self.steady_writes >= thresholds.steady.count.get();
        let threshold = Threshold { burst: thresholds.hot, steady: is_steady.then_some(thresholds.steady) };
        let is_burst = self.rewrites.would_reach(now, thresholds.hot);
        let times = self.rewrites.hit_if(now, threshold, |reached| is_burst || reached && are_all_steady)?;
        Some((FieldChurn::Hot(Cause::Rewrite), &mut self.rewrites, times))
    }

    /// A fresh value in `status` is news, unless it is a message. Healthy controllers also flip their status at
    /// every reconcile, so only a burst of flips counts.
    fn count_in_status(
        &mut self,
        context: &WriteContext<'_>,
        change: &Change<'_>,
        all: &[&Change<'_>],
    ) -> Option<Detected<'_>> {
        let (now, Findings { hot, steady, .. }) = (context.now.steady, &context.config.thresholds.findings);
        let (hot, steady) = (*hot, *steady);
        if let Some(times) = self.flaps.hit(now, hot) {
            self.rewrites = Counter::default();
            return Some((FieldChurn::Hot(self.flap_cause()), &mut self.flaps, times));
        }
        let times = repeats::is_only_a_new_message(change, all)
            .then(|| self.rewrites.hit(now, Threshold { burst: hot, steady: Some(steady) }))??;
        Some((FieldChurn::Hot(Cause::Message), &mut self.rewrites, times))
    }

    fn flap_cause(&self) -> Cause {
        if self.permuted { Cause::Order } else { Cause::BackAndForth }
    }
}
