//! All that the engine remembers, and each part's share of the memory budget.

use std::time::Duration;

use super::context::Environment;
use super::detect::cosmetic::CosmeticDetector;
use super::detect::dangling::DanglingDetector;
use super::detect::failing::FailingDetector;
use super::detect::field_churn::FieldChurnDetector;
use super::detect::no_op::NoOpDetector;
use super::detect::recreate::RecreateDetector;
use super::detect::runaway::RunawayDetector;
use super::enforce::absorb::Absorber;
use super::enforce::annotate::Annotator;
use super::enforce::reject::Rejecter;
use super::findings::store::{ControllerTotals, FindingStore};
use super::memory::budget::{self, Loss, Part};
use super::memory::cache::Cache;
use super::memory::digest_set::DigestSet;
use super::seen::SeenNames;
use super::write::Now;
use crate::report::Dropped;

#[derive(Default)]
pub struct EngineState {
    pub store: FindingStore,
    pub totals: Cache<ControllerTotals>,
    pub writes: WriteHistory,
    pub dangling: DanglingDetector,
    pub annotator: Annotator,
    pub seen: SeenNames,
    pub dropped: Dropped,
}

/// What is known of earlier writes. It does not survive a restart.
#[derive(Default)]
pub struct WriteHistory {
    pub recreate: RecreateDetector,
    pub no_op: NoOpDetector,
    pub cosmetic: CosmeticDetector,
    pub field_churn: FieldChurnDetector,
    pub runaway: RunawayDetector,
    pub failing: FailingDetector,
    pub rejecter: Rejecter,
    pub absorber: Absorber,
    /// Whose status each controller has lately changed.
    pub status_changes: DigestSet,
}

impl EngineState {
    /// The shares add up to about 256. That of no-ops holds 100,000 objects under the default budget, since a
    /// resync that writes to every object is the commonest churn there is.
    pub fn parts(&mut self) -> smallvec::SmallVec<[Part<'_>; 24]> {
        let WriteHistory {
            recreate, no_op, cosmetic, field_churn, runaway, failing, rejecter, absorber, ..
        } = &mut self.writes;
        let own: [Part<'_>; 9] = [
            (112, &mut no_op.objects),
            (40, &mut self.store),
            (20, &mut field_churn.objects),
            (8, &mut cosmetic.objects),
            (3, &mut absorber.objects),
            (3, &mut failing.counters),
            (3, &mut self.totals),
            (2, &mut self.seen),
            (2, &mut self.dangling),
        ];
        own.into_iter().chain(recreate.parts()).chain(runaway.parts()).chain(rejecter.parts()).collect()
    }

    /// Evicts down to the budget, and keeps count of what is lost.
    pub fn fit(&mut self, environment: &Environment<'_>) {
        let (mut dropped, now) = (self.dropped, environment.now);
        budget::fit(&mut self.parts(), environment.budget_bytes(), now.second(), |loss| {
            note_loss(&mut dropped, loss, now);
        });
        self.dropped = dropped;
    }
}

pub fn note_loss(dropped: &mut Dropped, loss: Loss, now: Now) {
    dropped.findings += loss.findings;
    dropped.histories += loss.histories;
    // The second is rounded down, so the write may have been up to one later.
    dropped.last = dropped.last.max(Some(now.wall_at(Duration::from_secs(u64::from(loss.second) + 1))));
}
