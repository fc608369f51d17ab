//! Objects that are deleted and made again under a new generated or numbered name.

use std::time::Duration;

use super::blame::Blame;
use super::tombstone::{CreateDigests, Deletion};
use crate::compare::{Json, Meta};
use crate::engine::context::{Object, WriteContext};
use crate::engine::findings::counter::{Counter, Threshold};
use crate::engine::findings::recorder::{Recorder, WriteEvidence};
use crate::engine::memory::cache::CacheValue;
use crate::report::{Cause, Finding, FindingKind};

/// An object that has lived this long has served its purpose, as a backup has.
const LONG_LIVED: Duration = Duration::from_hours(1);

/// The objects of one resource, namespace, owner and name prefix.
#[derive(Default)]
pub struct Twins {
    /// The id and name of the latest to be deleted, until the next is created.
    pub last_deleted: Option<(u64, Box<str>)>,
    /// Whether that one was itself a twin. Replacing each of many pods once is a restart, and no loop.
    pub was_a_twin: bool,
    pub created: Option<CreateDigests>,
    counter: Counter,
}

impl CacheValue for Twins {
    fn heap_bytes(&self) -> usize {
        self.counter.heap_bytes() + self.last_deleted.as_ref().map_or(0, |(_, name)| name.len())
    }

    fn is_suspect(&self) -> bool {
        self.counter.has_reached(1)
    }

    fn is_needed_for_findings(&self) -> bool {
        self.is_suspect()
    }
}

pub fn key(context: &WriteContext<'_>) -> Option<u64> {
    let meta = context.meta()?;
    let (prefix, owner) = (meta.name_prefix()?, meta.owner().map(|owner| owner.uid));
    Some(context.digester.fast((&context.resource, context.namespace_id, context.stamp.epoch, owner, prefix)))
}

/// Whether a successor to this deleted object would be a mere replacement.
pub fn is_deleted_early(context: &WriteContext<'_>, Object { json, meta }: &Object<'_>) -> bool {
    Meta::age(meta, context.now.wall) <= LONG_LIVED
        && !json.get("status").is_some_and(|status| has_finished(&status))
}

fn has_finished(status: &Json<'_>) -> bool {
    const ENDS: &[&str] = &["Succeeded", "Complete", "Completed", "Finished", "Failed", "PartiallyFailed"];
    status.members().any(|(key, value)| match &*key {
        "phase" | "state" => value.raw_str().is_some_and(|phase| ENDS.contains(&phase)),
        "completionTime" | "completionTimestamp" | "finishedAt" => !value.is_null(),
        "conditions" => {
            value.items().any(|it| ENDS.contains(&it.word("type")) && it.word("status") == "True")
        }
        _ => false,
    })
}

impl Twins {
    pub fn count(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        deletion: &Deletion,
        deleted_name: &str,
        blame: Blame,
    ) {
        let context = recorder.context;
        let thresholds = &context.config.thresholds.findings;
        let Some(times) = self.counter.hit(
            context.now.steady,
            Threshold { burst: thresholds.replacement, steady: Some(thresholds.steady) },
        ) else {
            return;
        };
        let evidence = WriteEvidence {
            fields: vec!["metadata.name".to_owned()],
            stored_bytes: context.object.map_or(0, |object| object.json.text().len()),
            deletion: Some(deletion.as_evidence(context, deleted_name)),
            ..WriteEvidence::default()
        };
        recorder.record(&mut self.counter, &times, evidence, |fields| {
            let draft = Finding {
                cause: Some(Cause::Replacement),
                fields: fields.to_vec(),
                ..context.finding(FindingKind::Hot)
            };
            blame.apply(draft, deletion)
        });
    }
}
