//! The history of a name: its deletes and creates, their findings, and the breaker on its DELETE.

use std::num::NonZeroU16;
use std::time::Duration;

use super::breaker::{Breaker, Terms};
use super::clerk::Clerk;
use super::grave::{Birth, Corpse, Grave, Remains, Return};
use super::holds::Holds;
use super::ledger::FindingId;
use super::memory::{History, Memory, Remembered, Roster, Seen, share};
use super::scene::Scene;
use super::tally::Tally;
use super::{Outcome, actors, messages};
use crate::compare::{Kind, Meta};
use crate::policy::{Mode, Rate};
use crate::report::{Cause, Finding, FindingKind, Verdict};

#[derive(Default)]
pub struct Lives {
    lives: Memory<Life>,
    /// Names that were created or deleted, and apart from them those that were deleted. This
    /// outlasts `lives`, so a loop is noticed even if a flood evicts its first grave.
    seen: Seen,
}

#[derive(Default)]
struct Life {
    grave: Option<Grave>,
    /// Whether the name has ever come back.
    returned: bool,
    /// The latest CREATE.
    birth: Option<Birth>,
    recreations: u64,
    creators: Roster<Creator, 4>,
    /// By deleter.
    breakers: Roster<Breaker, 4>,
    /// The finding that its rejections count for.
    finding: Option<FindingId>,
}

#[derive(Default)]
struct Creator {
    same: Tally,
    different: Tally,
    unproven: Tally,
}

impl Remembered for Life {
    fn heap_bytes(&self) -> usize {
        let tallies = |creator: &Creator| {
            [&creator.same, &creator.different, &creator.unproven].map(Tally::heap_bytes).iter().sum()
        };
        self.grave.as_ref().map_or(0, Grave::heap_bytes)
            + self.creators.heap_bytes(tallies)
            + self.breakers.heap_bytes(Breaker::heap_bytes)
    }

    fn is_suspect(&self) -> bool {
        self.returned
    }

    fn open_until(&self, now: Duration) -> Option<Duration> {
        self.breakers.values().filter_map(|breaker| Some(breaker.open(now)?.until)).max()
    }
}

fn deleted_mark(scene: &Scene<'_>) -> u64 {
    scene.digester.fast(("deleted", scene.object_id))
}

impl Lives {
    pub fn history(&mut self) -> &mut dyn History {
        &mut self.lives
    }

    pub fn deleter(&self, object: u64) -> Option<&str> {
        Some(&self.lives.get(object)?.grave.as_ref()?.deleter)
    }

    pub fn corpse(&self, scene: &Scene<'_>) -> Option<Corpse> {
        self.grave(scene).map(|grave| grave.corpse.clone())
    }

    fn grave(&self, scene: &Scene<'_>) -> Option<&Grave> {
        self.lives.get(scene.object_id)?.grave.as_ref().filter(|grave| grave.is_fresh(scene))
    }

    /// Whether the object in this scene is buried already, by an earlier DELETE.
    pub fn is_buried(&self, scene: &Scene<'_>) -> bool {
        let grave = self.lives.get(scene.object_id).and_then(|life| life.grave.as_ref());
        scene.meta().is_some_and(|meta| !meta.uid.is_empty())
            && grave.is_some_and(|grave| grave.uid == scene.uid())
    }

    pub fn open_breakers(&self, now: Duration) -> usize {
        self.lives.open_breakers(now)
    }

    /// Rejects the DELETE if its breaker is open and nothing spares it.
    pub fn guard(&mut self, clerk: &mut Clerk<'_, '_>, holds: &Holds) {
        let scene = clerk.scene;
        self.lives.amend(scene.object_id, scene.room(share::LIVES), |life| {
            if !scene.mode.acts() {
                // Lifting a breaker must outlast the annotation that lifted it, which goes with the object.
                life.breakers.remove(scene.controller_id);
            }
            let opening =
                life.breakers.get(scene.controller_id).and_then(|breaker| breaker.open(scene.now.steady));
            if let Some(opening) = opening.filter(|_| scene.may_reject() && !holds.apply(scene)) {
                // The object is there, so a CREATE that follows brings nothing back.
                life.grave = None;
                clerk.refer_to(life.finding);
                clerk.decision.outcome = Outcome::Rejected(messages::rejected_delete(scene, opening));
                (clerk.decision.verdict, clerk.decision.churns) = (Verdict::Recreate, true);
            }
        });
    }

    pub fn bury(&mut self, scene: &Scene<'_>, remains: Remains) {
        self.seen.insert(scene.object_id);
        self.seen.insert(deleted_mark(scene));
        let again = self.is_buried(scene);
        self.lives.change(scene.object_id, scene.room(share::LIVES), |life| {
            let earlier = life.grave.take().filter(|_| again);
            let is_terminating = scene.meta().is_some_and(|meta| meta.terminating);
            life.grave = Some(match earlier {
                // Whoever finishes a deletion did not start it.
                Some(earlier) if is_terminating => Grave { at: scene.now.steady, ..earlier },
                _ => Grave {
                    corpse: Corpse::new(scene, remains, life.birth),
                    uid: scene.uid(),
                    at: scene.now.steady,
                    deleter: scene.controller.into(),
                    deleter_id: scene.controller_id,
                    mode: scene.mode,
                    lingering: scene.meta().is_some_and(|meta| meta.has_finalizers),
                    counted: earlier.is_some_and(|earlier| earlier.counted),
                    annotated: false,
                },
            });
        });
    }

    /// An UPDATE of a terminating object. The one that takes off its last finalizer removes it.
    pub fn linger(&mut self, scene: &Scene<'_>, has_finalizers: bool, holds: &mut Holds) {
        self.lives.amend(scene.object_id, scene.room(share::LIVES), |life| {
            if let Some(grave) = life.grave.as_mut().filter(|grave| grave.uid == scene.uid()) {
                (grave.at, grave.lingering) = (scene.now.steady, has_finalizers);
                if !has_finalizers && scene.meta().is_some_and(|meta| !meta.has_generated_name()) {
                    holds.went_missing(scene, grave.deleter_id);
                }
            }
        });
    }

    /// Which recreation this CREATE is, unless an earlier attempt was annotated: if that one
    /// failed, some policy may forbid the annotation, and the retry must be left as it is.
    pub fn claim_annotation(&mut self, scene: &Scene<'_>) -> Option<u64> {
        let claim = |life: &mut Life| {
            let grave = life.grave.as_mut().filter(|grave| !grave.annotated)?;
            grave.annotated = !grave.lingering;
            Some((life.recreations + u64::from(!grave.counted)).max(1))
        };
        self.lives.amend(scene.object_id, scene.room(share::LIVES), claim)?
    }

    /// Notes a CREATE in any mode, and says whether its name is new.
    pub fn arrive(&mut self, scene: &Scene<'_>, holds: &mut Holds) -> bool {
        match self.grave(scene) {
            Some(grave) if grave.lingering => {}
            grave => holds.came_back(scene, grave.map_or(scene.controller_id, |grave| grave.deleter_id)),
        }
        holds.created_child(scene);
        let is_generated = scene.meta().is_some_and(Meta::has_generated_name);
        let is_new = self.seen.insert(scene.object_id) && self.lives.get(scene.object_id).is_none();
        if is_new && !is_generated {
            holds.created_new_name(scene);
        }
        is_new
    }

    /// A CREATE with no fresh grave.
    pub fn begin(&mut self, scene: &Scene<'_>) {
        if self.seen.contains(deleted_mark(scene)) {
            self.lives.change(scene.object_id, scene.room(share::LIVES), |life| {
                (life.returned, life.birth, life.grave) = (true, None, None);
            });
        }
    }

    /// A CREATE that follows a DELETE.
    pub fn resume(
        &mut self,
        clerk: &mut Clerk<'_, '_>,
        holds: &mut Holds,
        (verdict, birth): (Return, Option<Birth>),
        is_annotated: bool,
    ) {
        let scene = clerk.scene;
        if matches!(verdict, Return::Unrelated) {
            self.lives.remove(scene.object_id);
            return;
        }
        // Endpoints come and go with their Service, which has no owner reference to say so.
        let follows_service = scene.kind == Kind::Endpoints && actors::is_kubernetes(scene.controller);
        let is_quiet = scene.is_quiet() || scene.is_managed_by_helm() || follows_service;
        self.lives.amend(scene.object_id, scene.room(share::LIVES), |life| {
            (life.returned, life.birth) = (true, birth);
            let Some(mut grave) = life.grave.take() else {
                return;
            };
            if !std::mem::replace(&mut grave.counted, true) {
                // An annotation must always advance the count, or the cycle without it might never come.
                life.recreations += u64::from(matches!(verdict, Return::Same) || is_annotated);
                if !is_quiet {
                    life.count(clerk, holds, &grave, verdict);
                }
            }
            life.grave = Some(grave);
        });
    }
}

impl Life {
    fn count(&mut self, clerk: &mut Clerk<'_, '_>, holds: &mut Holds, grave: &Grave, verdict: Return) {
        let scene = clerk.scene;
        let thresholds = &scene.config.thresholds.findings;
        let recreate = if scene.kind.reruns() { thresholds.rerun } else { thresholds.recreate };
        let is_same = matches!(verdict, Return::Same);
        let creator = self.creators.entry(scene.controller_id);
        let (tally, rate, mut draft) = match verdict {
            Return::Same => (&mut creator.same, recreate, scene.finding(FindingKind::Recreate)),
            Return::Different(fields) => {
                let draft =
                    Finding { cause: Some(Cause::Replacement), fields, ..scene.finding(FindingKind::Hot) };
                (&mut creator.different, thresholds.replacement, draft)
            }
            // What the garbage collector deletes most likely comes back under a new owner.
            Return::Unproven if !actors::is_janitor(&grave.deleter) => (
                &mut creator.unproven,
                recreate,
                Finding { unproven: true, ..scene.finding(FindingKind::Recreate) },
            ),
            Return::Unproven | Return::Unrelated => return,
        };
        draft.opponent = (grave.deleter_id != scene.controller_id).then(|| grave.deleter.to_string());
        if let Some(due) = tally.hit(scene.now.steady, rate) {
            clerk.charge(tally, due, || draft);
            let missing = scene.now.steady.saturating_sub(grave.at).as_millis() as f64 / 1000.0;
            clerk.amend(|finding| {
                finding.missing_seconds = Some(finding.missing_seconds.unwrap_or_default().max(missing));
            });
        } else if is_same && self.recreations == 1 && actors::is_person(scene.controller) {
            clerk.decision.warning = Some(messages::first_recreation(scene));
        }
        if is_same {
            self.finding = tally.finding();
            self.trip(scene, holds, grave);
        }
    }

    fn trip(&mut self, scene: &Scene<'_>, holds: &mut Holds, grave: &Grave) {
        let breakers = &scene.config.thresholds.breakers;
        let rate = match grave.mode {
            _ if scene.kind.reruns() || actors::is_janitor(&grave.deleter) => return,
            Mode::Enforce if holds.was_a_request(grave.uid, grave.deleter_id) => return,
            Mode::Off | Mode::Audit => return,
            Mode::Enforce => breakers.recreate,
            Mode::Strict => Rate { count: NonZeroU16::MIN, ..breakers.recreate },
        };
        if let Some(opening) = self
            .breakers
            .entry(grave.deleter_id)
            .count(scene.now, Terms::rejecting(rate, Duration::ZERO, breakers))
        {
            holds.breaker_opened(scene, grave.deleter_id, opening);
        }
    }
}
