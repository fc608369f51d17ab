//! The last known state of each object, which is the old object that the next write lacks.

use serde::{Deserialize, Serialize};

use super::object_text::ObjectText;
use super::observed::{ObservedWrite, Snapshot};
use crate::compare::Kind;

const VERSION: &[&str] = &["metadata", "resourceVersion"];

/// What the last observed write left.
#[derive(Serialize, Deserialize)]
pub struct LastState {
    pub uid: String,
    /// When that write was made.
    pub microsecond: i64,
    pub version: Option<u64>,
    /// None if it is not known.
    pub object: Option<Snapshot>,
    /// What the last write set through `/scale`, if it went there.
    pub scaled_to: Option<u64>,
}

impl LastState {
    /// The state after a write that returned the object itself, or nothing.
    pub fn after(write: ObservedWrite) -> Self {
        Self {
            version: write.version(),
            uid: write.uid,
            microsecond: write.microsecond,
            object: write.object.filter(|object| !object.partial),
            scaled_to: None,
        }
    }

    /// The state after a write to `/scale`, which returns a `Scale` in place of the object.
    pub fn after_scaling(before: Option<Self>, write: ObservedWrite) -> Self {
        // A `Scale` leaves out zero.
        let scaled_to = write.object.as_ref().map(|it| replicas(it).unwrap_or(0));
        let scaled = || {
            let (mut object, version) = (before?.object?, write.version()?);
            let body = splice(&object.body, &["spec", "replicas"], &scaled_to?.to_string())?;
            object.body = with_version(&body, version)?;
            object.version = Some(version);
            object.generation = None;
            Some(object)
        };
        Self { object: scaled(), scaled_to, ..Self::after(write) }
    }

    /// Whether this state was stored after the one that `write` shows.
    pub fn is_newer_than(&self, write: &ObservedWrite) -> bool {
        self.uid == write.uid && write.version().is_some_and(|version| Some(version) < self.version)
    }

    /// Whether no write that the source missed can be seen to lie between this state and `write`.
    pub fn leads_to(&self, write: &ObservedWrite) -> bool {
        if !write.uid.is_empty() && write.uid != self.uid {
            return false;
        }
        if write.based_on.is_some() {
            return write.based_on == self.version;
        }
        let (Some(old), Some(new)) = (&self.object, &write.object) else {
            return true;
        };
        old.version == new.version || !shows_missed_write(old, new, write)
    }

    /// Whether `write` shows another `status`, although in a built-in kind it cannot have set one.
    pub fn has_stale_status(&self, write: &ObservedWrite) -> bool {
        let sides = self.object.as_ref().zip(write.object.as_ref());
        write.subresource.is_empty()
            && Kind::of(&write.group, &write.resource) != Kind::Custom
            && sides.is_some_and(|(old, new)| !new.partial && status(old) != status(new))
    }

    /// The `Scale` that the object had, made from the one that it has `now`.
    pub fn scale(&self, now: &Snapshot) -> Option<ObjectText> {
        let count = self.scaled_to.or_else(|| replicas(self.object.as_ref()?))?;
        let spec = match count {
            0 => "{}".to_owned(),
            _ => format!(r#"{{"replicas":{count}}}"#),
        };
        with_version(&splice(&now.body, &["spec"], &spec)?, self.version?)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let json = self.object.as_ref().map_or(0, |it| it.body.text().len());
        2 * size_of::<Self>() + self.uid.len() + json
    }
}

/// Whether one stored write like `write` cannot have turned `old` into `new`.
fn shows_missed_write(old: &Snapshot, new: &Snapshot, write: &ObservedWrite) -> bool {
    let generations = old.generation.zip(new.generation).map(|(old, new)| new.saturating_sub(old));
    match (&*write.subresource, generations) {
        (_, Some(2..)) | ("status", Some(1)) => true,
        // Where a write to the object itself can change `status`, that counts as a generation. GKE
        // leaves writes to `/status` out of its default log.
        ("", Some(0) | None) if !new.partial && status(old) != status(new) => true,
        _ => is_restored(old, new) && !sends_empty_metadata(write),
    }
}

/// The API server stores a custom resource anew for `labels: {}` or the like, and then leaves that out of it.
fn sends_empty_metadata(write: &ObservedWrite) -> bool {
    let metadata = write.sent.as_ref().and_then(|sent| sent.body.json().get("metadata"));
    metadata.is_some_and(|metadata| metadata.members().any(|(_, value)| matches!(value.text(), "{}" | "[]")))
}

/// A write that was stored changed something. If it left this very state, it undid a missed one, unless
/// what it changed is the `managedFields` that the source leaves out.
fn is_restored(old: &Snapshot, new: &Snapshot) -> bool {
    let (old, new) = (&old.body, &new.body);
    around(old, VERSION).is_some_and(|parts| Some(parts) == around(new, VERSION))
        && new.json().at(&["metadata", "managedFields"]).is_some()
}

fn status(object: &Snapshot) -> Option<&str> {
    Some(object.body.json().get("status")?.text())
}

fn replicas(object: &Snapshot) -> Option<u64> {
    let count = object.body.json().at(&["spec", "replicas"])?;
    count.text().parse().ok()
}

fn with_version(body: &ObjectText, version: u64) -> Option<ObjectText> {
    splice(body, VERSION, &format!("\"{version}\""))
}

/// Replaces one value and keeps every other byte, since equal bytes are what makes comparing quick.
fn splice(body: &ObjectText, path: &[&str], value: &str) -> Option<ObjectText> {
    let (before, after) = around(body, path)?;
    [before, value, after].concat().try_into().ok()
}

/// The text before and after one value.
fn around<'a>(body: &'a ObjectText, path: &[&str]) -> Option<(&'a str, &'a str)> {
    let (text, value) = (body.text(), body.json().at(path)?.text());
    let start = value.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
    Some((text.get(..start)?, text.get(start + value.len()..)?))
}
