//! What is kept of a deleted object, and whether a CREATE brings it back.

use std::sync::Arc;
use std::time::Duration;

use super::memory::share;
use super::scene::{Object, Scene};
use crate::compare::{Json, Kind, Meta, Outline, fingerprint};
use crate::policy::Mode;

/// What is taken from an object as it is deleted.
pub struct Remains {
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

impl Remains {
    pub fn of(scene: &Scene<'_>) -> Self {
        let Some(Object { json, meta }) = scene.object else {
            return Self { fingerprint: 0, content: Content::Unknown };
        };
        let content =
            if scene.kind != Kind::Secret && json.text().len() <= scene.room(share::LIVES).bytes / 12 {
                Content::Text(json.text().into())
            } else {
                Content::Outline(Outline::of(json, meta, scene.kind, scene.digester))
            };
        Self { fingerprint: fingerprint(json, scene.kind, scene.digester), content }
    }
}

/// Digests of a CREATE, by which to know it when it comes again.
#[derive(Clone, Copy)]
pub struct Birth {
    fingerprint: u64,
    /// Where it took an outline to judge it.
    outline: Option<u64>,
    /// The fingerprint of the deleted object that the outline showed it to bring back.
    brought_back: Option<u64>,
}

/// What a CREATE is to the object last deleted under its name.
pub enum Return {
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
pub struct Corpse {
    remains: Arc<Remains>,
    /// A digest of its API version and its owner's uid.
    lineage: u64,
    /// The CREATE that made it, if that was itself a return.
    birth: Option<Birth>,
}

fn lineage(scene: &Scene<'_>) -> u64 {
    scene.digester.fast(
        scene
            .object
            .map(|object| (object.json.word("apiVersion"), object.meta.owner().map(|owner| owner.uid))),
    )
}

impl Corpse {
    pub fn new(scene: &Scene<'_>, remains: Remains, birth: Option<Birth>) -> Self {
        Self { remains: Arc::new(remains), lineage: lineage(scene), birth }
    }

    /// Judges the CREATE in `scene`.
    pub fn judge(&self, scene: &Scene<'_>) -> (Return, Option<Birth>) {
        let Some(new) = scene.object.filter(|_| !matches!(self.remains.content, Content::Unknown)) else {
            return (Return::Unproven, None);
        };
        let mut birth = Birth {
            fingerprint: fingerprint(&new.json, scene.kind, scene.digester),
            outline: None,
            brought_back: None,
        };
        if birth.fingerprint == self.remains.fingerprint {
            return (Return::Same, Some(birth));
        }
        // In a loop, every turn is like the last, and needs no second comparison field by field.
        let same_turn = |last: &Birth| {
            (last.fingerprint, last.brought_back) == (birth.fingerprint, Some(self.remains.fingerprint))
        };
        if let Some(last) = self.birth.filter(same_turn) {
            return (Return::Same, Some(last));
        }
        let compare = |outline: &Outline| outline.compare(&new.json, &new.meta, scene.kind, scene.digester);
        let successor = match &self.remains.content {
            _ if self.lineage != lineage(scene) => None,
            Content::Text(text) => Json::parse(text).and_then(|old| {
                Some(compare(&Outline::of(&old, &Meta::of(&old)?, scene.kind, scene.digester)))
            }),
            Content::Outline(outline) => Some(compare(outline)),
            Content::Unknown => None,
        };
        let Some(successor) = successor else {
            return (Return::Unrelated, None);
        };
        birth.outline = Some(successor.digest);
        let repeats = self
            .birth
            .is_some_and(|last| last.fingerprint == birth.fingerprint || last.outline == birth.outline);
        if successor.differing.is_empty() && (successor.lacks_only_additions || repeats) {
            (Return::Same, Some(Birth { brought_back: Some(self.remains.fingerprint), ..birth }))
        } else {
            (Return::Different(successor.differing), Some(birth))
        }
    }
}

pub struct Grave {
    pub corpse: Corpse,
    pub uid: u64,
    /// When the object was last known to exist.
    pub at: Duration,
    pub deleter: Box<str>,
    pub deleter_id: u64,
    /// The mode that applied to the DELETE.
    pub mode: Mode,
    /// Whether finalizers still hold the object, so that a CREATE would fail.
    pub lingering: bool,
    /// Admission never learns whether a CREATE succeeded, so each deleted uid counts once.
    pub counted: bool,
    /// Whether a CREATE has been annotated since the object went.
    pub annotated: bool,
}

impl Grave {
    pub fn is_fresh(&self, scene: &Scene<'_>) -> bool {
        scene.now.steady.saturating_sub(self.at) <= scene.config.thresholds.findings.remember_deleted.0
    }

    pub fn heap_bytes(&self) -> usize {
        let remains = match &self.corpse.remains.content {
            Content::Text(text) => text.len(),
            Content::Outline(outline) => outline.bytes(),
            Content::Unknown => 0,
        };
        remains + self.deleter.len() + 64
    }
}
