//! What is kept of a deleted object, and whether a CREATE brings it back.

use std::sync::Arc;
use std::time::Duration;

use crate::compare::{Json, Kind, Meta, Outline, fingerprint};
use crate::engine::cache::share;
use crate::engine::context::{Object, WriteContext};
use crate::policy::Mode;

/// What is taken from an object as it is deleted.
pub struct DeletedContent {
    fingerprint: u64,
    content: Content,
}

enum Content {
    /// Most DELETEs are never followed by a CREATE, so the text is compared only if one comes.
    Text(Box<str>),
    /// For Secrets, of which only digests may outlive the request, and for large objects.
    Outline(Outline),
    /// From an audit log without contents.
    Unknown,
}

impl DeletedContent {
    pub fn of(context: &WriteContext<'_>) -> Self {
        let Some(Object { json, meta }) = context.object else {
            return Self { fingerprint: 0, content: Content::Unknown };
        };
        let content = if context.kind != Kind::Secret
            && json.text().len() <= context.capacity(share::RECREATE).bytes / 12
        {
            Content::Text(json.text().into())
        } else {
            Content::Outline(Outline::of(json, meta, context.kind, context.digester))
        };
        Self { fingerprint: fingerprint(json, context.kind, context.digester), content }
    }
}

/// Digests of a CREATE, by which to know it when it comes again.
#[derive(Clone, Copy)]
pub struct CreateDigests {
    fingerprint: u64,
    /// Where it took an outline to pipeline it.
    outline: Option<u64>,
    /// The fingerprint of the deleted object that the outline showed it to bring back.
    brought_back: Option<u64>,
}

/// What a CREATE is to the object last deleted under its name.
pub enum Recreation {
    /// It brings that object back.
    Same,
    /// It replaces that object, with these fields different.
    Different(Vec<String>),
    /// The contents of one or the other are unknown.
    Unproven,
    /// It has another owner or API version, and starts a new history.
    Unrelated,
}

/// The deleted object. Cloning is cheap, so that comparing can be done outside the lock.
#[derive(Clone)]
pub struct DeletedObject {
    content: Arc<DeletedContent>,
    /// A digest of its API version and its owner's uid.
    lineage: u64,
    /// The CREATE that made it, if that was itself a return.
    created: Option<CreateDigests>,
}

fn lineage(context: &WriteContext<'_>) -> u64 {
    context.digester.fast(
        context
            .object
            .map(|object| (object.json.word("apiVersion"), object.meta.owner().map(|owner| owner.uid))),
    )
}

impl DeletedObject {
    pub fn new(context: &WriteContext<'_>, content: DeletedContent, created: Option<CreateDigests>) -> Self {
        Self { content: Arc::new(content), lineage: lineage(context), created }
    }

    /// Judges the CREATE in `context`.
    pub fn pipeline(&self, context: &WriteContext<'_>) -> (Recreation, Option<CreateDigests>) {
        let Some(new) = context.object.filter(|_| !matches!(self.content.content, Content::Unknown)) else {
            return (Recreation::Unproven, None);
        };
        let mut created = CreateDigests {
            fingerprint: fingerprint(&new.json, context.kind, context.digester),
            outline: None,
            brought_back: None,
        };
        if created.fingerprint == self.content.fingerprint {
            return (Recreation::Same, Some(created));
        }
        // In a loop, every turn is like the last, and needs no second comparison field by field.
        let same_turn = |last: &CreateDigests| {
            (last.fingerprint, last.brought_back) == (created.fingerprint, Some(self.content.fingerprint))
        };
        if let Some(last) = self.created.filter(same_turn) {
            return (Recreation::Same, Some(last));
        }
        let compare =
            |outline: &Outline| outline.compare(&new.json, &new.meta, context.kind, context.digester);
        let successor = match &self.content.content {
            _ if self.lineage != lineage(context) => None,
            Content::Text(text) => Json::parse(text).and_then(|old| {
                Some(compare(&Outline::of(&old, &Meta::of(&old)?, context.kind, context.digester)))
            }),
            Content::Outline(outline) => Some(compare(outline)),
            Content::Unknown => None,
        };
        let Some(successor) = successor else {
            return (Recreation::Unrelated, None);
        };
        created.outline = Some(successor.digest);
        let repeats = self
            .created
            .is_some_and(|last| last.fingerprint == created.fingerprint || last.outline == created.outline);
        if successor.differing.is_empty() && (successor.lacks_only_additions || repeats) {
            (
                Recreation::Same,
                Some(CreateDigests { brought_back: Some(self.content.fingerprint), ..created }),
            )
        } else {
            (Recreation::Different(successor.differing), Some(created))
        }
    }
}

pub struct Tombstone {
    pub deleted: DeletedObject,
    pub uid: u64,
    /// When the object was last known to exist.
    pub at: Duration,
    pub deleter: Box<str>,
    pub deleter_id: u64,
    /// The mode that applied to the DELETE.
    pub mode: Mode,
    /// Whether finalizers still hold the object, so that a CREATE would fail.
    pub has_finalizers: bool,
    /// Admission never learns whether a CREATE succeeded, so each deleted uid counts once.
    pub counted: bool,
    /// Whether a CREATE has been annotated since the object went.
    pub annotated: bool,
}

impl Tombstone {
    pub fn is_fresh(&self, context: &WriteContext<'_>) -> bool {
        context.now.steady.saturating_sub(self.at) <= context.config.thresholds.findings.remember_deleted.0
    }

    pub fn heap_bytes(&self) -> usize {
        let content = match &self.deleted.content.content {
            Content::Text(text) => text.len(),
            Content::Outline(outline) => outline.bytes(),
            Content::Unknown => 0,
        };
        content + self.deleter.len() + 64
    }
}
