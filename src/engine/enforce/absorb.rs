//! Absorbing: turning a cosmetic UPDATE back into the stored object, once its paths have repeated often enough.

use std::time::Duration;

use super::exemptions;
use crate::compare::Difference;
use crate::engine::context::WriteContext;
use crate::engine::findings::recorder::Recorder;
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::engine::memory::recent_list::RecentList;
use crate::engine::memory::recent_times::RecentTimes;
use crate::report::{Cause, FindingKind, UnderEnforce};

/// Other webhooks run between the two stages, and may take this long.
const BETWEEN_STAGES: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Absorber {
    /// By object, subresource and controller.
    pub objects: Cache<AbsorbedPaths>,
}

#[derive(Default)]
pub struct AbsorbedPaths {
    uid: u64,
    paths: RecentList<PathRepeats, 64>,
    /// Until when a path is absorbed. Zero under a mode that only previews.
    acting_until: Duration,
    /// When the mutating stage last absorbed a write, and what that write was. The validating stage then sees a no-op,
    /// and the two stages share no request id, so it takes the next no-op to be that write.
    last_absorbed: Option<(Duration, Option<AbsorbedWrite>)>,
}

/// What an absorbed write would have changed.
pub struct AbsorbedWrite {
    pub cause: Cause,
    pub fields: Vec<String>,
}

/// What a no-op at the validating stage was before the mutating stage.
pub enum NoOpOrigin {
    NoOp,
    Absorbed(AbsorbedWrite),
    /// Of two absorbed writes in flight together, it may be the second.
    MaybeAbsorbed,
}

#[derive(Default)]
struct PathRepeats {
    times: RecentTimes,
    absorb_until: Duration,
    last_stored: Duration,
}

impl CacheValue for AbsorbedPaths {
    fn heap_bytes(&self) -> usize {
        let pending = self.last_absorbed.iter().flat_map(|(_, write)| write).flat_map(|write| &write.fields);
        self.paths.heap_bytes(|path| path.times.heap_bytes())
            + pending.map(|field| field.len() + 24).sum::<usize>()
    }

    fn is_suspect(&self) -> bool {
        !self.acting_until.is_zero()
    }
}

fn paths<'d>(
    context: &'d WriteContext<'_>,
    difference: &'d Difference<'_>,
) -> impl Iterator<Item = (Cause, u64)> {
    difference.cosmetic().map(|(cause, change)| (cause, context.digester.fast(&change.path)))
}

fn exemption(context: &WriteContext<'_>, difference: &Difference<'_>) -> Option<&'static str> {
    let is_silenced = || {
        difference
            .cosmetic()
            .any(|(_, change)| context.is_silenced(FindingKind::Cosmetic, Some(&change.path)))
    };
    if !difference.is_absorbable(context.digester) || is_silenced() {
        return Some(
            "Someone may need this change. Only times in conditions, and order that means nothing, are absorbed.",
        );
    }
    exemptions::from_absorbing(context)
}

impl Absorber {
    /// Whether it is worth comparing this UPDATE at the mutating stage.
    pub fn might_absorb(&self, context: &WriteContext<'_>) -> bool {
        self.objects
            .get(context.writes_id())
            .is_some_and(|kept| kept.uid == context.uid() && context.now.steady < kept.acting_until)
    }

    /// Decides at the mutating stage whether to absorb an UPDATE.
    pub fn absorb(
        &mut self,
        context: &WriteContext<'_>,
        difference: &Difference<'_>,
        write: AbsorbedWrite,
    ) -> bool {
        let absorb = |kept: &mut AbsorbedPaths| {
            let absorbs = kept.absorbs(context, difference) && exemption(context, difference).is_none();
            if absorbs {
                kept.last_absorbed = Some((context.now.steady, Some(write)));
            }
            absorbs
        };
        self.objects.amend(context.writes_id(), context.incarnation_stamp(), absorb).unwrap_or_default()
    }

    /// Counts a cosmetic UPDATE that is being stored.
    pub fn count(&mut self, recorder: &mut Recorder<'_, '_>, difference: &Difference<'_>) {
        let context = recorder.context;
        if let Some(reason) = exemption(context, difference) {
            self.forget_absorbed(context);
            return recorder.preview(UnderEnforce::Allowed, reason);
        }
        let (now, settings) = (context.now.steady, &context.config.thresholds.breakers);
        self.objects.change(context.writes_id(), context.incarnation_stamp(), |kept| {
            if kept.uid != context.uid() {
                *kept = AbsorbedPaths { uid: context.uid(), ..AbsorbedPaths::default() };
            }
            if kept.absorbs(context, difference) {
                recorder.preview(UnderEnforce::Absorbed, ABSORBED);
            }
            kept.last_absorbed = None;
            for (cause, path) in paths(context, difference) {
                let path = kept.paths.entry(path);
                let is_time = cause == Cause::Timestamp;
                let (rate, span) = if is_time {
                    (settings.timestamps, settings.timestamps.within)
                } else {
                    (settings.order, settings.absorb_order_for)
                };
                // While a time is absorbed, one write is stored every few seconds, and each of those prolongs the
                // absorbing. The absorbing of order runs out, and must be earned again.
                let goes_on = if now < path.absorb_until { is_time } else { path.times.hit(now, rate) };
                if goes_on {
                    (path.absorb_until, path.times) = (now + span.0, RecentTimes::default());
                }
                path.last_stored = now;
                if context.mode.acts() {
                    kept.acting_until = kept.acting_until.max(path.absorb_until);
                }
            }
        });
    }

    pub fn origin_of_no_op(&mut self, context: &WriteContext<'_>) -> NoOpOrigin {
        let take = |kept: &mut AbsorbedPaths| match &mut kept.last_absorbed {
            Some((at, write)) if context.now.steady <= *at + BETWEEN_STAGES => {
                write.take().map_or(NoOpOrigin::MaybeAbsorbed, NoOpOrigin::Absorbed)
            }
            _ => NoOpOrigin::NoOp,
        };
        match self.objects.get(context.writes_id()).and_then(|kept| kept.last_absorbed.as_ref()) {
            Some(_) => self
                .objects
                .amend(context.writes_id(), context.incarnation_stamp(), take)
                .unwrap_or(NoOpOrigin::NoOp),
            None => NoOpOrigin::NoOp,
        }
    }

    /// A real change restarts the counts. It does not make the order of a list matter, so absorbing goes on.
    pub fn note_real_change(&mut self, context: &WriteContext<'_>) {
        let is_absorbing =
            |kept: &AbsorbedPaths| kept.paths.values().any(|path| context.now.steady < path.absorb_until);
        match self.objects.get(context.writes_id()).map(is_absorbing) {
            Some(true) => self.forget_absorbed(context),
            Some(false) => drop(self.objects.remove(context.writes_id())),
            None => {}
        }
    }

    fn forget_absorbed(&mut self, context: &WriteContext<'_>) {
        self.objects.amend(context.writes_id(), context.stamp, |kept| kept.last_absorbed = None);
    }

    pub fn open_breakers(&self, now: Duration) -> usize {
        self.objects.suspects().filter(|kept| now < kept.acting_until).count()
    }
}

pub const ABSORBED: &str =
    "It repeats and changes nothing that anyone could need, so it is answered 200 and not stored.";

impl AbsorbedPaths {
    /// Whether every path of the write is being absorbed, and no heartbeat is due.
    fn absorbs(&self, context: &WriteContext<'_>, difference: &Difference<'_>) -> bool {
        let (now, heartbeat) = (context.now.steady, context.config.thresholds.breakers.heartbeat_every.0);
        paths(context, difference).all(|(cause, path)| {
            self.paths.get(path).is_some_and(|path| {
                now < path.absorb_until && (cause != Cause::Timestamp || now < path.last_stored + heartbeat)
            })
        })
    }
}
