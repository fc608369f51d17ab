//! Gives each event the writer and the verb that admission would have seen, and shows it to the replay.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::discovery::Resource;
use super::followed::{FollowedWrite, WriteKind};
use super::selection::Selection;
use crate::compare::{Kind, ManagerGuess, Meta};
use crate::engine::{Engine, Notice, Now};
use crate::policy::Watch;
use crate::replay::{Effect, MemoryStore, ObjectText, ObservedWrite, Replay, Replayed};
use crate::report::{Report, Seen, Verdict};

/// For the last states of the objects that have been written. It is taken only as needed.
const STATE_BYTES: usize = 512 << 20;

/// What became of the events.
#[derive(Default)]
pub struct JudgedEvents {
    pub writes: u64,
    /// Writes to an object or in a namespace whose mode is `off`.
    pub switched_off: u64,
    /// Writes that could not be compared, since the state before them could not be read.
    pub uncompared: u64,
    /// The resources in which such an object was written again. One write alone is never churn.
    pub uncompared_and_repeated: BTreeSet<String>,
    /// The resources with an object that is too large or too deeply nested.
    pub unreadable: BTreeSet<String>,
    /// Whether states or findings were dropped for lack of room.
    pub overflowed: bool,
    /// The names of the field managers, namespaces and resources.
    pub seen: Seen,
}

pub struct Judge {
    replay: Replay,
    events: JudgedEvents,
    /// The objects with a write that could not be compared, by key.
    uncompared: HashSet<u64>,
    /// The followed objects that are deleted, to compare their next incarnation with.
    deleted: HashMap<u64, ObjectText>,
}

impl Judge {
    pub fn new(engine: Engine) -> Self {
        Self {
            replay: Replay::new(engine, MemoryStore::new(STATE_BYTES)),
            events: JudgedEvents::default(),
            uncompared: HashSet::default(),
            deleted: HashMap::default(),
        }
    }

    /// Takes the state that the object's next write is compared with.
    pub fn learn(&mut self, state: ObservedWrite) {
        let Ok(_) = self.replay.push(ObservedWrite { effect: Effect::StateOnly, ..state });
    }

    /// Takes a write to a namespace, where namespaces are not among what is judged.
    pub fn follow_namespace(&self, write: &ObservedWrite) {
        if write.effect == Effect::Deleted {
            self.replay.engine().remove_namespace(&write.name);
        }
    }

    pub fn unreadable(&mut self, resource: &Resource) {
        self.events.unreadable.insert(resource.name.clone());
    }

    /// Gives the write in full if its object is followed, and the findings that it raised.
    pub fn judge(
        &mut self,
        selection: &Selection,
        resource: &Resource,
        mut write: ObservedWrite,
    ) -> (Option<FollowedWrite>, Vec<Notice>) {
        let key = write.object_key();
        let kind = self.interpret(&mut write);
        // A node's status is noisy by design, and is left out as by the guard.
        let is_covered = Watch::default().covers_resource(&write.group, &write.resource, &write.subresource);
        let Some(kind) = kind.filter(|_| is_covered || selection.names(resource)) else {
            self.learn(write);
            return (None, Vec::new());
        };
        let followed = selection.follows(resource, &write.name).then(|| write.clone());
        let is_readable = write.object.is_some();
        let Ok(replayed) = self.replay.push(write);
        self.count(resource, (key, kind), is_readable, &replayed);

        let followed = followed.map(|write| {
            let earlier = match kind {
                WriteKind::Create => self.deleted.remove(&key),
                WriteKind::Update => replayed.old.clone(),
                WriteKind::MarkForDeletion | WriteKind::Delete => {
                    self.deleted.extend(replayed.old.clone().map(|old| (key, old)));
                    None
                }
            };
            FollowedWrite::new(self.replay.engine(), (&write, kind), earlier.as_ref(), &replayed)
        });
        let notices = replayed.decision.into_iter().flat_map(|decision| decision.notices);
        (followed, notices.chain(replayed.dangling).filter(|notice| notice.raised).collect())
    }

    pub fn finish(mut self, end: Timestamp) -> (Report, JudgedEvents) {
        self.events.overflowed = self.replay.has_overflowed();
        self.events.seen = self.replay.engine().seen();
        (self.replay.into_report(Now::at(end)), self.events)
    }

    /// Fills in what the event does not say. `None` is a state that was only read.
    fn interpret(&self, write: &mut ObservedWrite) -> Option<WriteKind> {
        let last = self.replay.states().get(write.object_key()).filter(|last| last.uid == write.uid);
        let old = last.and_then(|last| last.object.as_ref());
        let is_marked_now = write.object.as_ref().is_some_and(|new| new.terminating)
            && old.is_some_and(|old| !old.terminating);
        let kind = match write.effect {
            Effect::Created => WriteKind::Create,
            Effect::Updated if is_marked_now => WriteKind::MarkForDeletion,
            Effect::Updated => WriteKind::Update,
            Effect::Deleted => WriteKind::Delete,
            _ => return None,
        };
        let Some(new) = &mut write.object else {
            return Some(kind);
        };
        let (old_json, new_json) = (old.map(|old| old.body.json()), new.body.json());
        let guess = match kind {
            // Nothing records who deletes.
            WriteKind::MarkForDeletion | WriteKind::Delete => None,
            WriteKind::Update if let Some(old) = &old_json => {
                let of_object = Kind::of(&write.group, &write.resource);
                Some(ManagerGuess::of_update(old, &new_json, of_object, self.replay.engine().digester()))
            }
            WriteKind::Create | WriteKind::Update => {
                Meta::of(&new_json).map(|meta| ManagerGuess::latest(&meta))
            }
        };
        if let Some(guess) = guess {
            write.user = guess.name().into_owned();
            write.field_manager = guess.manager.map(str::to_owned);
            if kind == WriteKind::Update && matches!(guess.subresource, "status" | "scale") {
                guess.subresource.clone_into(&mut write.subresource);
            }
        }
        match kind {
            WriteKind::Create => {}
            // A watch leaves out no write, so this one was made on the last state.
            WriteKind::Update => write.based_on = old.and_then(|old| old.version),
            WriteKind::MarkForDeletion => write.effect = Effect::Deleted,
            // The event has the last state, marked for deletion or not, but the object is gone.
            WriteKind::Delete => new.terminating = false,
        }
        Some(kind)
    }

    fn count(
        &mut self,
        resource: &Resource,
        (key, kind): (u64, WriteKind),
        is_readable: bool,
        replayed: &Replayed,
    ) {
        self.events.writes += 1;
        if kind == WriteKind::Delete {
            self.uncompared.remove(&key);
        } else if self.uncompared.contains(&key) {
            self.events.uncompared_and_repeated.insert(resource.name.clone());
        }
        match replayed.decision.as_ref().map(|decision| decision.verdict) {
            _ if !is_readable => self.unreadable(resource),
            Some(Verdict::Unexamined) => self.unreadable(resource),
            Some(_) => {}
            None if replayed.uncompared => {
                self.events.uncompared += 1;
                self.uncompared.insert(key);
            }
            None => self.events.switched_off += 1,
        }
    }
}
