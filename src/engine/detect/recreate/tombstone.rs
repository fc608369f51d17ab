//! What is kept of a deleted object, and whether a CREATE brings it back.

use std::sync::Arc;
use std::time::Duration;

use crate::compare::{Json, Kind, Meta, Outline, fingerprint};
use crate::engine::context::{Object, WriteContext, clipped};
use crate::engine::memory::cache::CacheValue;
use crate::policy::Mode;
use crate::report::RecentWrite;

/// A larger object is kept as digests.
const MOST_TEXT_BYTES: usize = 1 << 20;

/// The record of a DELETE. It is small, and outlasts the object's content.
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
pub struct Tombstone {
    pub deletion: Deletion,
    /// `None` if the object was not seen, as in an audit log without bodies.
    pub digests: Option<DeletedDigests>,
    /// Whether finalizers still hold the object, so that a CREATE would fail.
    pub has_finalizers: bool,
    pub has_generated_name: bool,
    /// Admission never learns whether a CREATE succeeded, so each deleted uid counts once.
    pub counted: bool,
    /// Whether a CREATE has been annotated since the object went.
    pub annotated: bool,
}

/// Who deleted an object, and when.
#[derive(Clone)]
pub struct Deletion {
    pub uid: u64,
    /// Empty if it is not known, as in a watch.
    pub deleter: Arc<str>,
    pub deleter_id: u64,
    /// When the object was last known to exist.
    pub gone_at: Duration,
    pub audit_id: Option<Arc<str>>,
    /// The mode that applied to the DELETE, and whether the object's own annotation exempted it.
    pub mode: Mode,
    pub opts_out: bool,
}

impl Deletion {
    pub fn of(context: &WriteContext<'_>) -> Self {
        Self {
            uid: context.uid(),
            deleter: context.controller.into(),
            deleter_id: context.controller_id,
            gone_at: context.now.steady,
            audit_id: context.details.audit_id.map(|id| clipped(id).into()),
            mode: context.mode,
            opts_out: context.opts_out,
        }
    }

    /// Whether the CREATE in `context` follows within 5 s. If not, the object was not deleted in order to be made again.
    pub fn is_undone_at_once(&self, context: &WriteContext<'_>) -> bool {
        context.now.steady <= self.gone_at + Duration::from_secs(5)
    }

    /// The DELETE as evidence, with the seconds for which the object has since been missing.
    pub fn as_evidence(&self, context: &WriteContext<'_>, name: &str) -> (RecentWrite, f64) {
        let write = RecentWrite {
            time: context.now.wall_at(self.gone_at),
            verb: "delete".to_owned(),
            writer: if self.deleter.is_empty() { "unknown" } else { &self.deleter }.to_owned(),
            object: name.to_owned(),
            fields: Vec::new(),
            audit_id: self.audit_id.as_deref().map(str::to_owned),
        };
        (write, context.now.steady.saturating_sub(self.gone_at).as_millis() as f64 / 1000.0)
    }
}

impl Tombstone {
    pub fn is_fresh(&self, context: &WriteContext<'_>) -> bool {
        context.now.steady <= self.deletion.gone_at + context.config.thresholds.findings.remember_deleted.0
    }

    pub fn heap_bytes(&self) -> usize {
        self.deletion.deleter.len() + self.deletion.audit_id.as_ref().map_or(0, |id| id.len() + 32) + 32
    }
}

#[derive(Clone, Copy)]
pub struct DeletedDigests {
    fingerprint: u64,
    owner: u64,
    api_version: u64,
}

fn owner_digest(context: &WriteContext<'_>, object: &Object<'_>) -> u64 {
    context.digester.fast(object.meta.owner().map(|owner| owner.uid))
}

impl DeletedDigests {
    pub fn of(context: &WriteContext<'_>, object: &Object<'_>) -> Self {
        Self {
            fingerprint: fingerprint(&object.json, context.kind, context.digester),
            owner: owner_digest(context, object),
            api_version: context.digester.fast(object.json.word("apiVersion")),
        }
    }
}

/// What a CREATE is compared with field by field, if the fingerprints differ.
pub enum DeletedContent {
    /// Most DELETEs are never followed by a CREATE, so the text is taken apart only if one comes.
    Text(Box<str>),
    /// For large objects, and for Secrets, of which only digests may outlive the request.
    Outline(Outline),
}

impl DeletedContent {
    pub fn of(context: &WriteContext<'_>, Object { json, meta }: &Object<'_>) -> Self {
        if context.kind != Kind::Secret && json.text().len() <= MOST_TEXT_BYTES {
            Self::Text(json.text().into())
        } else {
            Self::Outline(Outline::of(json, meta, context.kind, context.digester))
        }
    }
}

#[derive(Default)]
pub struct KeptContent {
    pub content: Option<Arc<DeletedContent>>,
    /// Whether its name has come back before.
    pub is_expected_back: bool,
}

impl CacheValue for KeptContent {
    fn heap_bytes(&self) -> usize {
        64 + match self.content.as_deref() {
            Some(DeletedContent::Text(text)) => text.len(),
            Some(DeletedContent::Outline(outline)) => outline.bytes(),
            None => 0,
        }
    }

    fn is_suspect(&self) -> bool {
        self.is_expected_back
    }
}

/// Digests of a CREATE, by which to know it when it comes again.
#[derive(Clone, Copy)]
pub struct CreateDigests {
    fingerprint: u64,
    /// Where it took an outline to judge it.
    outline: Option<u64>,
    /// The fingerprint of the deleted object that the outline showed it to bring back.
    brought_back: Option<u64>,
}

/// What a CREATE is to a deleted object.
pub enum Recreation {
    /// It brings that object back.
    Same,
    /// It replaces that object, with these fields different.
    Different(Vec<String>),
    /// The contents of one or the other were never seen.
    Unproven,
    /// The content of the deleted object was needed, and had been evicted.
    Evicted,
    /// It has another owner, and starts a new history.
    Unrelated,
}

/// All that is needed to judge a CREATE, copied out so that comparing can be done outside the lock.
pub struct DeletedObject {
    pub digests: Option<DeletedDigests>,
    pub content: Option<Arc<DeletedContent>>,
    /// The CREATE that made it, if that followed a DELETE too.
    pub created: Option<CreateDigests>,
}

impl DeletedObject {
    pub fn compare(&self, context: &WriteContext<'_>) -> (Recreation, Option<CreateDigests>) {
        let (Some(new), Some(deleted)) = (context.object, self.digests) else {
            return (Recreation::Unproven, None);
        };
        let fingerprint = fingerprint(&new.json, context.kind, context.digester);
        let mut created = CreateDigests { fingerprint, outline: None, brought_back: None };
        if fingerprint == deleted.fingerprint {
            return (Recreation::Same, Some(created));
        }
        // In a loop, every turn is like the last, and needs no second comparison field by field.
        let is_same_turn = |last: &CreateDigests| {
            (last.fingerprint, last.brought_back) == (fingerprint, Some(deleted.fingerprint))
        };
        if let Some(last) = self.created.filter(is_same_turn) {
            return (Recreation::Same, Some(last));
        }
        if deleted.owner != owner_digest(context, new) {
            return (Recreation::Unrelated, None);
        }
        let (kind, digester) = (context.kind, context.digester);
        let comparison = match self.content.as_deref() {
            Some(DeletedContent::Text(text)) => Json::parse(text).and_then(|old| {
                Some(Outline::compare_texts((&old, &Meta::of(&old)?), (&new.json, &new.meta), kind, digester))
            }),
            Some(DeletedContent::Outline(outline)) => {
                Some(outline.compare(&new.json, &new.meta, kind, digester))
            }
            None => None,
        };
        let Some(comparison) = comparison else {
            return (Recreation::Evicted, Some(created));
        };
        created.outline = comparison.digest;
        let repeats = self.created.is_some_and(|last| {
            last.fingerprint == fingerprint || last.outline.is_some() && last.outline == created.outline
        });
        // Two API versions may lay out the same object differently. Then only the last CREATE can be compared.
        let is_other_version = deleted.api_version != context.digester.fast(new.json.word("apiVersion"));
        let has_same_fields = comparison.differing.is_empty();
        if has_same_fields && comparison.lacks_only_additions
            || repeats && (has_same_fields || is_other_version)
        {
            (Recreation::Same, Some(CreateDigests { brought_back: Some(deleted.fingerprint), ..created }))
        } else {
            (Recreation::Different(comparison.differing), Some(created))
        }
    }
}
