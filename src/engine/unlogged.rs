//! UPDATEs whose contents an audit log lacks, and writes that failed.

use super::clerk::Clerk;
use super::memory::{History, Memory, Remembered, share};
use super::tally::Tally;
use crate::compare::Kind;
use crate::policy::Rate;
use crate::report::{Cause, Finding, FindingKind};

/// By object, subresource, controller and cause.
#[derive(Default)]
pub struct Unlogged(Memory<Tally>);

impl Remembered for Tally {
    fn heap_bytes(&self) -> usize {
        Tally::heap_bytes(self)
    }

    fn is_suspect(&self) -> bool {
        self.has_reached(3)
    }
}

impl Unlogged {
    pub fn history(&mut self) -> &mut dyn History {
        &mut self.0
    }

    pub fn updated(&mut self, clerk: &mut Clerk<'_, '_>) {
        let scene = clerk.scene;
        // Healthy controllers rewrite status, scale and endpoints hundreds of times a minute.
        if scene.subresource.is_empty() && scene.kind != Kind::Endpoints {
            self.count(clerk, FindingKind::Hot, Cause::Rewrite, scene.config.thresholds.findings.hot);
        }
    }

    pub fn failed(&mut self, clerk: &mut Clerk<'_, '_>, cause: Cause) {
        self.count(clerk, FindingKind::Failing, cause, clerk.scene.config.thresholds.findings.failing);
    }

    fn count(&mut self, clerk: &mut Clerk<'_, '_>, kind: FindingKind, cause: Cause, rate: Rate) {
        let scene = clerk.scene;
        let key = scene.digester.fast((scene.object_id, scene.subresource, scene.controller_id, cause));
        self.0.change(key, scene.room(share::FIELDS), |tally| {
            if let Some(due) = tally.hit(scene.now.steady, rate) {
                clerk.charge(tally, due, || Finding {
                    cause: Some(cause),
                    unproven: kind == FindingKind::Hot,
                    ..scene.finding(kind)
                });
            }
        });
    }
}
