//! The last known state of each object, which is the old object that an audit log does not have.

use serde::{Deserialize, Serialize};

use super::body::Body;
use super::record::{Object, Record};

/// What the last logged write left.
#[derive(Serialize, Deserialize)]
pub struct Known {
    pub uid: String,
    /// When that write was made.
    pub microsecond: i64,
    pub version: Option<u64>,
    /// None if it was not logged.
    pub object: Option<Object>,
    /// What the last write set through `/scale`, if it went there.
    pub scaled_to: Option<u64>,
}

impl Known {
    /// The state after a write that returned the object itself, or nothing.
    pub fn after(record: Record) -> Self {
        Self {
            version: record.version(),
            uid: record.uid,
            microsecond: record.microsecond,
            object: record.object.filter(|object| !object.partial),
            scaled_to: None,
        }
    }

    /// The state after a write to `/scale`, which returns a `Scale` in place of the object.
    pub fn after_scaling(before: Option<Self>, record: Record) -> Self {
        // A `Scale` leaves out zero.
        let scaled_to = record.object.as_ref().map(|it| replicas(it).unwrap_or(0));
        let scaled = || {
            let (mut object, version) = (before?.object?, record.version()?);
            let body = splice(&object.body, &["spec", "replicas"], &scaled_to?.to_string())?;
            object.body = with_version(&body, version)?;
            object.version = Some(version);
            object.generation = None;
            Some(object)
        };
        Self { object: scaled(), scaled_to, ..Self::after(record) }
    }

    /// Whether no write that the log lacks can be seen to lie between this state and `record`.
    pub fn leads_to(&self, record: &Record) -> bool {
        let generation = |object: &Option<Object>| object.as_ref()?.generation;
        let skips = matches!(
            (generation(&self.object), generation(&record.object)),
            (Some(old), Some(new)) if new.saturating_sub(old) > 1
        );
        (record.uid.is_empty() || record.uid == self.uid)
            && record.based_on.is_none_or(|base| Some(base) == self.version)
            && !skips
            && !self.is_restored_by(record)
    }

    /// A write that was stored changed something. If it left this very state, it undid a missing one.
    fn is_restored_by(&self, record: &Record) -> bool {
        let (Some(old), Some(new)) = (&self.object, &record.object) else {
            return false;
        };
        old.version != new.version
            && around_version(old).is_some_and(|parts| Some(parts) == around_version(new))
    }

    /// The `Scale` that the object had, made from the one that it has `now`.
    pub fn scale(&self, now: &Object) -> Option<Body> {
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

/// The text before and after the resourceVersion.
fn around_version(object: &Object) -> Option<(&[u8], &[u8])> {
    let member = format!(r#""resourceVersion":"{}""#, object.version?);
    let text = object.body.text().as_bytes();
    let at = memchr::memmem::find(text, member.as_bytes())?;
    Some((&text[..at], &text[at + member.len()..]))
}

fn replicas(object: &Object) -> Option<u64> {
    let count = object.body.json().at(&["spec", "replicas"])?;
    count.text().parse().ok()
}

fn with_version(body: &Body, version: u64) -> Option<Body> {
    let path = ["metadata", "resourceVersion"];
    splice(body, &path, &format!("\"{version}\""))
}

/// Replaces one value and keeps every other byte, since equal bytes are what makes comparing quick.
fn splice(body: &Body, path: &[&str], value: &str) -> Option<Body> {
    let (text, old) = (body.text(), body.json().at(path)?.text());
    let start = old.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
    let parts = [text.get(..start)?, value, text.get(start + old.len()..)?];
    parts.concat().try_into().ok()
}
