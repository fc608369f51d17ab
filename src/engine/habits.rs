//! One controller's no-op and cosmetic UPDATEs of one object: their findings and their breakers.

use std::time::Duration;

use super::absorber::Absorber;
use super::breaker::{Breaker, Terms};
use super::clerk::{Clerk, REMIND_EVERY};
use super::holds::Holds;
use super::memory::{History, Memory, Remembered, Roster, share};
use super::scene::Scene;
use super::tally::Tally;
use super::versions::Versions;
use super::{Outcome, actors, messages};
use crate::compare::Difference;
use crate::policy::{Mode, Rate};
use crate::report::{Cause, Finding, FindingKind, Verdict};

/// By object, subresource and controller.
#[derive(Default)]
pub struct Habits(Memory<Habit>);

#[derive(Default)]
struct Habit {
    uid: u64,
    no_ops: Tally,
    breaker: Breaker,
    last_no_op: Option<Duration>,
    last_hint: Option<Duration>,
    cosmetic: Option<Box<Cosmetic>>,
}

#[derive(Default)]
struct Cosmetic {
    /// By cause.
    streaks: Roster<Streak, 4>,
    versions: Versions,
    absorber: Absorber,
    absorbed: Option<Absorbed>,
}

#[derive(Default)]
struct Streak {
    tally: Tally,
    /// The paths so far, and whether each came more than once.
    paths: Vec<(String, bool)>,
}

/// The two stages share no request id, so this is how the second knows what the first did.
struct Absorbed {
    at: Duration,
    /// Taken by the no-op that the write has become.
    cause: Option<Cause>,
}

/// Other webhooks run between the two stages, and may take this long.
const BETWEEN_STAGES: Duration = Duration::from_secs(10);
const MOST_PATHS: usize = 8;

impl Remembered for Habit {
    fn heap_bytes(&self) -> usize {
        let streak = |streak: &Streak| {
            streak.tally.heap_bytes() + streak.paths.iter().map(|(path, _)| path.len() + 48).sum::<usize>()
        };
        let cosmetic = |cosmetic: &Cosmetic| {
            size_of::<Cosmetic>() + cosmetic.streaks.heap_bytes(streak) + cosmetic.absorber.heap_bytes()
        };
        self.no_ops.heap_bytes() + self.breaker.heap_bytes() + self.cosmetic.as_deref().map_or(0, cosmetic)
    }

    fn is_suspect(&self) -> bool {
        self.no_ops.has_reached(2) || self.cosmetic.is_some()
    }

    fn open_until(&self, now: Duration) -> Option<Duration> {
        let absorbing = self.cosmetic.as_ref().and_then(|cosmetic| cosmetic.absorber.open_until(now));
        absorbing.max(self.breaker.open(now).map(|opening| opening.until))
    }
}

fn key(scene: &Scene<'_>) -> u64 {
    scene.digester.fast((scene.object_id, scene.subresource, scene.controller_id))
}

/// A person at kubectl expects what they sent to be stored.
fn may_absorb(scene: &Scene<'_>) -> bool {
    scene.may_act() && !scene.writer.field_manager.is_some_and(actors::is_kubectl)
}

impl Habits {
    pub fn history(&mut self) -> &mut dyn History {
        &mut self.0
    }

    pub fn open_breakers(&self, now: Duration) -> usize {
        self.0.open_breakers(now)
    }

    /// Whether it is worth comparing this UPDATE at the mutating stage.
    pub fn might_absorb(&self, scene: &Scene<'_>) -> bool {
        let cosmetic = self
            .0
            .get(key(scene))
            .filter(|habit| habit.uid == scene.uid())
            .and_then(|habit| habit.cosmetic.as_ref());
        cosmetic.is_some_and(|cosmetic| cosmetic.absorber.is_open(scene.now.steady))
    }

    /// Decides to absorb an absorbable UPDATE, or not.
    pub fn absorb(&mut self, scene: &Scene<'_>, difference: &Difference<'_>) -> bool {
        let absorb = |habit: &mut Habit| {
            let cosmetic =
                habit.cosmetic.as_mut().filter(|cosmetic| cosmetic.absorber.absorbs(scene, difference))?;
            cosmetic.absorbed = Some(Absorbed { at: scene.now.steady, cause: Some(difference.cause()) });
            Some(())
        };
        may_absorb(scene)
            && self.0.amend(key(scene), scene.room_while_it_lives(share::HABITS), absorb).flatten().is_some()
    }

    /// A real change ends the controller's streaks and closes its no-op breaker.
    pub fn changed(&mut self, scene: &Scene<'_>) {
        self.0.amend(key(scene), scene.room_while_it_lives(share::HABITS), |habit| {
            habit.end_streaks(scene);
        });
    }

    /// Changes the habit for this scene. Another incarnation of the object starts afresh.
    fn change(&mut self, scene: &Scene<'_>, change: impl FnOnce(&mut Habit)) {
        self.0.change(key(scene), scene.room_while_it_lives(share::HABITS), |habit| {
            if std::mem::replace(&mut habit.uid, scene.uid()) != habit.uid {
                habit.cosmetic = None;
                habit.end_streaks(scene);
            }
            change(habit);
        });
    }

    pub fn cosmetic(&mut self, clerk: &mut Clerk<'_, '_>, difference: &Difference<'_>) {
        let scene = clerk.scene;
        self.change(scene, |habit| {
            let cosmetic = habit.cosmetic.get_or_insert_default();
            cosmetic.absorbed = None;
            if !cosmetic.versions.is_new(scene) {
                return;
            }
            let cause = difference.cause();
            let streak = cosmetic.streaks.entry(cause as u64);
            if streak.tally.raised.is_none() {
                let paths = difference.cosmetic().filter(|(own, _)| *own == cause).take(MOST_PATHS);
                paths.for_each(|(_, change)| streak.note(change.path.to_string()));
            }
            streak.count(clerk, cause);
            if may_absorb(scene) && difference.is_absorbable(scene.digester) {
                cosmetic.absorber.count(scene, difference);
            }
        });
    }

    pub fn no_op(&mut self, clerk: &mut Clerk<'_, '_>, holds: &mut Holds) {
        let scene = clerk.scene;
        self.change(scene, |habit| {
            let mut maybe_absorbed = false;
            if let Some(cosmetic) = &mut habit.cosmetic
                && let Some(absorbed) = cosmetic
                    .absorbed
                    .as_mut()
                    .filter(|absorbed| scene.now.steady <= absorbed.at + BETWEEN_STAGES)
            {
                if let Some(cause) = absorbed.cause.take() {
                    (clerk.decision.verdict, clerk.decision.outcome) = (Verdict::Cosmetic, Outcome::Absorbed);
                    return cosmetic.streaks.entry(cause as u64).count(clerk, cause);
                }
                // Of two absorbed writes in flight together, this may be the second.
                maybe_absorbed = true;
            }
            habit.count_no_op(clerk);
            if !maybe_absorbed {
                habit.guard(clerk, holds);
            }
        });
    }
}

impl Habit {
    fn end_streaks(&mut self, scene: &Scene<'_>) {
        (self.no_ops, self.last_no_op) = (Tally::default(), None);
        self.breaker.close(scene.now.steady);
        // A real change does not make the order of a list matter, so what is being absorbed stays so.
        self.cosmetic.take_if(|cosmetic| !cosmetic.absorber.is_open(scene.now.steady));
        if let Some(cosmetic) = &mut self.cosmetic {
            cosmetic.absorbed = None;
            for (_, streak) in cosmetic.streaks.iter_mut() {
                streak.tally = Tally::default();
            }
        }
    }

    fn count_no_op(&mut self, clerk: &mut Clerk<'_, '_>) {
        let (scene, now) = (clerk.scene, clerk.scene.now.steady);
        let is_recent = |time: Duration| now < time + REMIND_EVERY;
        if let Some(due) = self.no_ops.hit(now, Rate::ever(scene.config.thresholds.findings.no_op)) {
            clerk.charge(&mut self.no_ops, due, || scene.finding(FindingKind::NoOp));
        } else if actors::is_person(scene.controller)
            && self.last_no_op.is_some_and(is_recent)
            && !self.last_hint.is_some_and(is_recent)
        {
            self.last_hint = Some(now);
            clerk.decision.warning = Some(messages::second_no_op(scene));
        }
        self.last_no_op = Some(now);
    }

    fn guard(&mut self, clerk: &mut Clerk<'_, '_>, holds: &mut Holds) {
        let scene = clerk.scene;
        let breakers = &scene.config.thresholds.breakers;
        if !scene.mode.acts() {
            self.breaker = Breaker::default();
        } else if scene.mode == Mode::Strict && !actors::is_kubernetes(scene.controller) && scene.may_reject()
        {
            clerk.decision.outcome = Outcome::Rejected(messages::rejected_no_op(scene, None));
        } else if let Some(opening) = self.breaker.open(scene.now.steady) {
            if scene.may_reject() && !holds.apply(scene) {
                clerk.decision.outcome = Outcome::Rejected(messages::rejected_no_op(scene, Some(opening)));
            }
        } else if let Some(opening) =
            self.breaker.count(scene.now, Terms::rejecting(breakers.no_op, breakers.reopen_after.0, breakers))
        {
            holds.breaker_opened(scene, scene.controller_id, opening);
        }
    }
}

impl Streak {
    fn note(&mut self, path: String) {
        if let Some((_, repeated)) = self.paths.iter_mut().find(|(listed, _)| *listed == path) {
            *repeated = true;
        } else if self.paths.len() < 2 * MOST_PATHS {
            self.paths.push((path, false));
        }
    }

    fn count(&mut self, clerk: &mut Clerk<'_, '_>, cause: Cause) {
        let scene = clerk.scene;
        // Absorbing may end the loop short of the threshold, and must not happen unreported.
        let is_absorbed = clerk.decision.outcome == Outcome::Absorbed;
        let rate = Rate::ever(scene.config.thresholds.findings.cosmetic);
        let Some(due) = self.tally.hit_if(scene.now.steady, rate, |reached| reached || is_absorbed) else {
            return;
        };
        clerk.charge(&mut self.tally, due, || {
            // A path that moved only once is not the habit.
            let any_repeated = self.paths.iter().any(|(_, repeated)| *repeated);
            let mut fields: Vec<_> = self
                .paths
                .iter()
                .filter(|(_, repeated)| *repeated == any_repeated)
                .map(|(path, _)| path.clone())
                .collect();
            if cause == Cause::ManagedFields {
                fields.push("metadata.managedFields".to_owned());
            }
            fields.sort_unstable();
            fields.truncate(MOST_PATHS);
            Finding { cause: Some(cause), fields, ..scene.finding(FindingKind::Cosmetic) }
        });
    }
}
