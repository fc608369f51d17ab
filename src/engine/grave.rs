//! What is kept of a deleted object, and whether a CREATE brings it back.

use std::sync::Arc;
use std::time::Duration;

use super::memory::share;
use super::scene::{Object, Scene};
use crate::compare::{Json, Kind, Meta, Outline};
use crate::policy::Mode;

/// Most DELETEs are never followed by a CREATE, so the text is kept and compared only if one comes.
pub enum Remains {
    Text(Box<str>),
    /// For Secrets, of which only digests may outlive the request, and for large objects.
    Outline(Outline),
    /// From an audit log without contents.
    Unknown,
}

impl Remains {
    pub fn of(scene: &Scene<'_>) -> Self {
        let largest_text = scene.room(share::LIVES).bytes / 12;
        match scene.object {
            None => Self::Unknown,
            Some(Object { json, .. })
                if scene.kind != Kind::Secret && json.text().len() <= largest_text =>
            {
                Self::Text(json.text().into())
            }
            Some(Object { json, meta }) => {
                Self::Outline(Outline::of(json, meta, scene.kind, scene.digester))
            }
        }
    }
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
    /// A digest of the CREATE that made it, if that was itself a return.
    birth: Option<u64>,
}

fn lineage(scene: &Scene<'_>) -> u64 {
    scene.digester.fast(scene.object.map(|object| {
        (
            object.json.word("apiVersion"),
            object.meta.owner().map(|owner| owner.uid),
        )
    }))
}

impl Corpse {
    pub fn new(scene: &Scene<'_>, remains: Remains, birth: Option<u64>) -> Self {
        Self {
            remains: Arc::new(remains),
            lineage: lineage(scene),
            birth,
        }
    }

    /// Judges the CREATE in `scene`, and gives a digest of it where contents were compared.
    pub fn judge(&self, scene: &Scene<'_>) -> (Return, Option<u64>) {
        let Some(new) = scene
            .object
            .filter(|_| !matches!(*self.remains, Remains::Unknown))
        else {
            return (Return::Unproven, None);
        };
        if self.lineage != lineage(scene) {
            return (Return::Unrelated, None);
        }
        let compare =
            |outline: &Outline| outline.compare(&new.json, &new.meta, scene.kind, scene.digester);
        let successor = match &*self.remains {
            Remains::Text(text) => Json::parse(text).and_then(|old| {
                Some(compare(&Outline::of(
                    &old,
                    &Meta::of(&old)?,
                    scene.kind,
                    scene.digester,
                )))
            }),
            Remains::Outline(outline) => Some(compare(outline)),
            Remains::Unknown => None,
        };
        let Some(successor) = successor else {
            return (Return::Unrelated, None);
        };
        let is_same = successor.differing.is_empty()
            && (successor.lacks_only_additions || self.birth == Some(successor.digest));
        (
            if is_same {
                Return::Same
            } else {
                Return::Different(successor.differing)
            },
            Some(successor.digest),
        )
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
        scene.now.steady.saturating_sub(self.at)
            <= scene.config.thresholds.findings.remember_deleted.0
    }

    pub fn heap_bytes(&self) -> usize {
        let remains = match &*self.corpse.remains {
            Remains::Text(text) => text.len(),
            Remains::Outline(outline) => outline.bytes(),
            Remains::Unknown => 0,
        };
        remains + self.deleter.len() + 64
    }
}
