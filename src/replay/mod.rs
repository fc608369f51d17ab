//! Shows the engine writes that have already happened.
//!
//! Admission is handed the old object with each write. An audit log, a watch and a proxy are not,
//! so [`Replay`] keeps the last state of each object, and compares the next write with that.

mod last_state;
mod object_text;
mod observed;
mod references;
mod sent_request;
mod store;

use std::sync::Arc;

use foldhash::HashSet;
use hashlink::LruCache;
use jiff::Timestamp;

pub use last_state::LastState;
pub use object_text::ObjectText;
pub use observed::{Effect, ObservedWrite, Snapshot};
pub use sent_request::SentRequest;
pub use store::{MemoryStore, StateStore};

use crate::compare::{Json, ValueDisplay};
use crate::engine::{
    Decision, Engine, Namespace, Notice, Now, Operation, Request, RequestDetails, RequestResult, Write,
};
use crate::policy::{Config, MODE_KEY};
use crate::report::Report;
use references::ServiceReferences;

/// For how many resources and namespaces the last `deletecollection` without names is remembered.
const MAX_DELETED_COLLECTIONS: usize = 1024;
/// The engine walks all that it remembers in order to forget, so at least this many writes pass in between.
const FORGET_EVERY: usize = 1000;

/// Stands for the name in a request that failed before the server read it, as when RBAC forbids a CREATE.
const UNNAMED: &str = "*";

/// What came of one observed write.
#[derive(Default)]
pub struct Replayed {
    /// With the notices of findings that it raised. There is none for a write that is not judged.
    pub decision: Option<Decision>,
    /// The object before an UPDATE or a DELETE, as the engine saw it.
    pub old: Option<ObjectText>,
    /// The object after a CREATE or an UPDATE, as the engine saw it.
    pub new: Option<ObjectText>,
    /// The write was counted without being compared, since an object that this needs is not known.
    pub uncompared: bool,
    /// The source lacks a write between this UPDATE and the last one that it showed of the object.
    pub follows_missed_write: bool,
    /// Of `dangling` findings that came due by the time of this write.
    pub dangling: Vec<Notice>,
}

/// The objects on the two sides of a write.
enum Sides {
    Create { new: ObjectText },
    Update { old: ObjectText, new: ObjectText, was_stored: bool },
    Delete { old: ObjectText },
}

/// Takes the writes to each object in the order in which they were stored.
pub struct Replay<S = MemoryStore> {
    engine: Engine,
    config: Arc<Config>,
    /// Earlier writes only supply old objects.
    since: Timestamp,
    states: S,
    /// Objects that are forgotten here but not yet by the engine, and the writes until it is told.
    finished: HashSet<u64>,
    forget_in: usize,
    deleted_collections: LruCache<u64, ObservedWrite>,
    references: ServiceReferences,
}

impl<S: StateStore> Replay<S> {
    pub fn new(engine: Engine, states: S) -> Self {
        Self {
            config: engine.config(),
            engine,
            since: Timestamp::MIN,
            states,
            finished: HashSet::default(),
            forget_in: FORGET_EVERY,
            deleted_collections: LruCache::new(MAX_DELETED_COLLECTIONS),
            references: ServiceReferences::new(Timestamp::MIN.as_microsecond()),
        }
    }

    /// Judges no write before this time. Earlier ones still supply old objects.
    pub fn since(self, since: Timestamp) -> Self {
        Self { since, references: ServiceReferences::new(since.as_microsecond()), ..self }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn states(&self) -> &S {
        &self.states
    }

    /// Whether `write` lies in a watched namespace, and is not too early.
    pub fn judges(&self, write: &ObservedWrite) -> bool {
        self.now(write).is_some() && self.config.watch.covers_namespace(&write.namespace)
    }

    /// The caller leaves out dry runs, and resources that are not watched.
    pub fn push(&mut self, mut write: ObservedWrite) -> Result<Replayed, S::Error> {
        self.forget_finished();
        let dangling = self.now(&write).map(|now| self.advance(now)).unwrap_or_default();
        self.references.follow(&write);
        let key = write.object_key();
        let mut replayed = Replayed::default();
        match write.effect {
            _ if !self.config.watch.covers_namespace(&write.namespace) => {}
            Effect::DeletedCollection => drop(self.deleted_collections.insert(write.collection_key(), write)),
            Effect::Failed(cause) => {
                if write.name.is_empty() {
                    UNNAMED.clone_into(&mut write.name);
                }
                replayed.decision = self.request(&write, RequestResult::Failed(cause));
            }
            _ if write.name.is_empty() => {}
            Effect::Unchanged => replayed.decision = self.request(&write, RequestResult::NoOp),
            Effect::StateOnly => self.learn(key, write)?,
            Effect::Created => replayed = self.create(key, write)?,
            Effect::Updated => replayed = self.update(key, write)?,
            Effect::Deleted => replayed = self.delete(key, write)?,
        }
        Ok(Replayed { dangling, ..replayed })
    }

    /// Lets time pass without a write, and gives the `dangling` findings that came due.
    pub fn advance(&mut self, now: Now) -> Vec<Notice> {
        self.references.tell(&self.engine, now)
    }

    /// Frees what is kept of an object or an incarnation that will never be written again. Its findings stay.
    pub fn forget(&mut self, key: u64) {
        self.states.forget(key);
        self.finished.insert(key);
    }

    /// Whether a finding, or what was known of an object, has been dropped for lack of room.
    pub fn has_overflowed(&self) -> bool {
        self.states.has_overflowed() || !self.engine.dropped().is_empty()
    }

    pub fn into_report(mut self, end: Now) -> Report {
        self.advance(end);
        drop(self.states);
        self.engine.into_report(end)
    }

    fn forget_finished(&mut self) {
        self.forget_in = self.forget_in.saturating_sub(1);
        if self.forget_in == 0 && !self.finished.is_empty() {
            let remembered = self.engine.forget(|object| self.finished.contains(&object));
            self.forget_in = FORGET_EVERY.max(remembered / 2);
            self.finished.clear();
        }
    }

    /// A read may be served from a cache, and so be older than what is known.
    fn learn(&mut self, key: u64, write: ObservedWrite) -> Result<(), S::Error> {
        let newer = self.states.take(key)?.filter(|last| last.is_newer_than(&write));
        if newer.is_none() {
            self.follow_namespace(&write);
        }
        self.states.put(key, newer.unwrap_or_else(|| LastState::after(write)))
    }

    fn create(&mut self, key: u64, write: ObservedWrite) -> Result<Replayed, S::Error> {
        // Some sources cannot tell whether an apply created its object.
        if let Some(last) = self.states.take(key)? {
            let existed = write.object.is_some() && last.uid == write.uid;
            self.states.put(key, last)?;
            if existed {
                return self.update(key, ObservedWrite { effect: Effect::Updated, ..write });
            }
        }
        // The name was free again, so a `deletecollection` since its last write took it.
        if let Some(collection) = self.deleted_collections.get(&write.collection_key())
            && let Some(last) = self.states.take(key)?
            && collection.microsecond > last.microsecond
        {
            let deletion =
                ObservedWrite { name: write.name.clone(), uid: last.uid.clone(), ..collection.clone() };
            self.states.put(key, last)?;
            self.delete(key, deletion)?;
        }
        self.follow_namespace(&write);
        let sides = write.object.as_ref().map(|new| Sides::Create { new: new.body.clone() });
        let replayed = self.show(&write, sides, RequestResult::Created);
        self.states.put(key, LastState::after(write))?;
        Ok(replayed)
    }

    fn update(&mut self, key: u64, write: ObservedWrite) -> Result<Replayed, S::Error> {
        let mut last = self.states.take(key)?;
        if let Some(newer) = last.take_if(|last| last.is_newer_than(&write)) {
            self.states.put(key, newer)?;
            return Ok(self.show(&write, None, RequestResult::Updated));
        }
        let was_known = last.as_ref().is_some_and(|last| last.uid == write.uid && last.object.is_some());
        let mut last = last.filter(|last| last.leads_to(&write));
        let follows_missed_write =
            was_known && last.as_ref().is_none_or(|last| last.has_stale_status(&write));
        // A watch shows the whole object after a write to `/scale`.
        let is_scale = |it: &Snapshot| it.partial || it.body.json().word("kind") == "Scale";
        let scales = write.subresource == "scale" && write.object.as_ref().is_none_or(is_scale);
        let sides = write.object.as_ref().and_then(|new| {
            let old_version = write.based_on.or(last.as_ref().and_then(|it| it.version));
            // A dropped write returns the version that it found. So does the one that removes the
            // last finalizer, since the object goes before a new version is stored.
            let old = if old_version.is_some() && old_version == new.version && !new.terminating {
                new.body.clone()
            } else if scales {
                last.as_ref()?.scale(new)?
            } else {
                let old = last.as_ref()?.object.as_ref();
                old.filter(|old| old.api_version == new.api_version)?.body.clone()
            };
            // The old `Scale` is made up, and says nothing about what else has moved the version.
            let was_stored = !scales && old_version.zip(new.version).is_some_and(|(old, new)| old != new);
            Some(Sides::Update { old, new: new.body.clone(), was_stored })
        });
        let replayed = self.show(&write, sides, RequestResult::Updated);
        self.follow_namespace(&write);
        let partial = write.object.as_ref().is_some_and(|object| object.partial);
        let after = match last.take_if(|it| partial && it.object.is_some() && it.version == write.version()) {
            Some(whole) => whole,
            None if scales => LastState::after_scaling(last, write),
            None => LastState::after(write),
        };
        self.states.put(key, after)?;
        Ok(Replayed { follows_missed_write, ..replayed })
    }

    fn delete(&mut self, key: u64, write: ObservedWrite) -> Result<Replayed, S::Error> {
        let last = self.states.take(key)?.filter(|last| last.leads_to(&write));
        let kept = last.as_ref().and_then(|last| last.object.as_ref());
        // Most kinds return a `Status`. An object that stays for now returns itself, already marked.
        let old = match &write.object {
            Some(returned) if !returned.terminating => Some(returned),
            returned => kept.or(returned.as_ref()),
        };
        let sides = old.map(|old| Sides::Delete { old: old.body.clone() });
        let replayed = self.show(&write, sides, RequestResult::Deleted);
        self.follow_namespace(&write);
        if write.object.as_ref().is_some_and(|left| left.terminating) {
            self.states.put(key, LastState::after(write))?;
        }
        Ok(replayed)
    }

    /// Tells the engine what the guard learns from its watch on namespaces.
    fn follow_namespace(&self, write: &ObservedWrite) {
        if (&*write.group, &*write.resource) != ("", "namespaces") {
            return;
        }
        if write.effect == Effect::Created {
            self.engine.remove_namespace(&write.name);
        }
        if let Some(object) = &write.object {
            let label = object.body.json().at(&["metadata", "labels", MODE_KEY]);
            let namespace = Namespace {
                mode: label.and_then(|label| label.as_str()?.parse().ok()),
                terminating: object.terminating,
            };
            self.engine.set_namespace(&write.name, namespace);
        }
    }

    /// Shows the write with its contents if they are known, and else as only a request.
    fn show(&self, write: &ObservedWrite, sides: Option<Sides>, result: RequestResult) -> Replayed {
        let Some(now) = self.now(write) else {
            return Replayed::default();
        };
        let Some(sides) = sides else {
            return Replayed {
                decision: self.request(write, result),
                uncompared: true,
                ..Replayed::default()
            };
        };
        let operation = match &sides {
            Sides::Create { new } => Operation::Create { new: new.json() },
            Sides::Update { old, new, .. } => Operation::Update { old: old.json(), new: new.json() },
            Sides::Delete { old } => Operation::Delete { old: old.json() },
        };
        let was_stored = matches!(sides, Sides::Update { was_stored: true, .. });
        let suspects = |stored: &Json<'_>, display: &ValueDisplay<'_>| {
            write.sent.as_ref()?.as_sent().suspects(stored, &write.subresource, display)
        };
        let decision = self.engine.observe(
            &Write {
                writer: write.writer(),
                target: write.target(),
                operation,
                dry_run: false,
                details: RequestDetails { suspects: Some(&suspects), was_stored, ..write.details() },
            },
            now,
        );
        let (old, new) = match sides {
            Sides::Create { new } => (None, Some(new)),
            Sides::Update { old, new, .. } => (Some(old), Some(new)),
            Sides::Delete { old } => (Some(old), None),
        };
        Replayed { decision, old, new, ..Replayed::default() }
    }

    fn request(&self, write: &ObservedWrite, result: RequestResult) -> Option<Decision> {
        let request =
            Request { writer: write.writer(), target: write.target(), details: write.details(), result };
        self.engine.observe_request(&request, self.now(write)?)
    }

    /// The time of the write, unless it is too early to be judged.
    fn now(&self, write: &ObservedWrite) -> Option<Now> {
        Timestamp::from_microsecond(write.microsecond).ok().filter(|time| *time >= self.since).map(Now::at)
    }
}
