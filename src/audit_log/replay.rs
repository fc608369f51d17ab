//! The second pass: gives each record its old object, and shows it to the engine.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;
use hashlink::LruCache;
use jiff::Timestamp;

use super::known::Known;
use super::last_writes::LastWrites;
use super::objects::Objects;
use super::record::{Effect, Level, Record};
use super::services::Services;
use super::spill::Spill;
use crate::engine::{Engine, Namespace, Now, Operation, Request, RequestResult, Write};
use crate::policy::{Config, MODE_KEY};
use crate::report::Cause;

/// How many resources and namespaces the last unlogged `deletecollection` is remembered for.
const MAX_SWEEPS: usize = 1024;
/// The engine walks all that it remembers in order to forget, so at least this many records pass in between.
const FORGET_EVERY: usize = 1000;

/// How many of the writes in the period the log showed, and how well.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shown {
    /// Those that named their object, and so reached the engine.
    pub judged: u64,
    pub metadata: u64,
    pub request: u64,
    pub request_response: u64,
    /// Updates and deletes at `RequestResponse` level whose old object is not in the log.
    pub without_old: u64,
    /// Creates that do not say what they created.
    pub nameless: u64,
}

pub struct Replay<'a> {
    engine: &'a Engine,
    config: Arc<Config>,
    /// Earlier writes only supply old objects.
    period: RangeInclusive<Timestamp>,
    objects: Objects<'a>,
    last_writes: LastWrites<'a>,
    /// Objects past their last write that the engine still remembers, and the records until it is told.
    finished: HashSet<u64>,
    forget_in: usize,
    sweeps: LruCache<u64, Record>,
    services: Services,
    shown: Shown,
}

impl<'a> Replay<'a> {
    pub fn new(
        engine: &'a Engine,
        period: RangeInclusive<Timestamp>,
        spill: &'a Spill,
        last_writes: LastWrites<'a>,
    ) -> Self {
        let start = period.start().as_microsecond();
        Self {
            engine,
            config: engine.config(),
            period,
            objects: Objects::new(spill),
            last_writes,
            finished: HashSet::default(),
            forget_in: FORGET_EVERY,
            sweeps: LruCache::new(MAX_SWEEPS),
            services: Services::new(start),
            shown: Shown::default(),
        }
    }

    pub fn push(&mut self, record: Record) -> io::Result<()> {
        self.forget_before(record.microsecond)?;
        if let Some(now) = self.now(&record) {
            self.services.tell(self.engine, now);
        }
        self.services.follow(&record);
        if !self.config.watch.covers_namespace(&record.namespace) {
            return Ok(());
        }
        self.count(&record);
        let key = record.object_key();
        let failed = |cause| RequestResult::Failed(cause);
        match record.effect {
            Effect::DeletedSome => drop(self.sweeps.insert(record.collection_key(), record)),
            _ if record.name.is_empty() => {}
            Effect::Conflict => self.request(&record, failed(Cause::Conflict)),
            Effect::AlreadyExists => self.request(&record, failed(Cause::AlreadyExists)),
            Effect::NotFound => self.request(&record, failed(Cause::NotFound)),
            Effect::Unwatched => self.objects.put(key, Known::after(record))?,
            Effect::Created => self.create(key, record)?,
            Effect::Updated => self.update(key, record)?,
            Effect::Deleted => self.delete(key, record)?,
        }
        Ok(())
    }

    fn forget_before(&mut self, microsecond: i64) -> io::Result<()> {
        while let Some(object) = self.last_writes.pop_before(microsecond)? {
            self.objects.forget(object);
            self.finished.insert(object);
        }
        self.forget_in -= 1;
        if self.forget_in == 0 {
            let remembered = self.engine.forget(|object| self.finished.contains(&object));
            self.forget_in = FORGET_EVERY.max(remembered / 2);
            self.finished.clear();
        }
        Ok(())
    }

    pub fn has_overflowed(&self) -> bool {
        self.objects.overflowed || self.engine.has_overflowed()
    }

    pub fn finish(mut self, end: Now) -> Shown {
        self.services.tell(self.engine, end);
        self.shown
    }

    fn create(&mut self, key: u64, record: Record) -> io::Result<()> {
        // The name was free again, so an unlogged `deletecollection` since its last write took it.
        if let Some(sweep) = self.sweeps.get(&record.collection_key())
            && let Some(known) = self.objects.take(key)?
            && sweep.microsecond > known.microsecond
        {
            let mut deletion = sweep.clone();
            deletion.name.clone_from(&record.name);
            deletion.uid.clone_from(&known.uid);
            self.objects.put(key, known)?;
            self.delete(key, deletion)?;
        }
        self.follow_namespace(&record);
        let new = record.object.as_ref().map(|it| it.body.json());
        let operation = new.map(|new| Operation::Create { new });
        self.show(&record, operation, RequestResult::Created);
        self.objects.put(key, Known::after(record))
    }

    fn update(&mut self, key: u64, record: Record) -> io::Result<()> {
        let mut known = self.objects.take(key)?;
        let overtaken = |known: &mut Known| {
            known.uid == record.uid && record.version().is_some_and(|it| Some(it) < known.version)
        };
        if let Some(newer) = known.take_if(overtaken) {
            self.show(&record, None, RequestResult::Updated);
            return self.objects.put(key, newer);
        }
        let mut known = known.filter(|known| known.leads_to(&record));
        let scales = record.subresource == "scale";
        let scale = known.as_ref().filter(|_| scales);
        let scale = scale.and_then(|known| known.scale(record.object.as_ref()?));
        let operation = record.object.as_ref().and_then(|object| {
            let new = object.body.json();
            let old_version = record.based_on.or(known.as_ref().and_then(|it| it.version));
            // A dropped write returns the version that it found. So does the one that removes the
            // last finalizer, since the object goes before a new version is stored.
            let old = if old_version.is_some() && old_version == object.version && !object.terminating {
                new.clone()
            } else if scales {
                scale.as_ref()?.json()
            } else {
                let old = known.as_ref()?.object.as_ref();
                old.filter(|old| old.api_version == object.api_version)?.body.json()
            };
            Some(Operation::Update { old, new })
        });
        self.show(&record, operation, RequestResult::Updated);
        self.follow_namespace(&record);
        let unchanged = |it: &Known| it.object.is_some() && it.version == record.version();
        let partial = record.object.as_ref().is_some_and(|object| object.partial);
        if partial && let Some(whole) = known.take_if(|it| unchanged(it)) {
            return self.objects.put(key, whole);
        }
        let after = if scales { Known::after_scaling(known, record) } else { Known::after(record) };
        self.objects.put(key, after)
    }

    fn delete(&mut self, key: u64, record: Record) -> io::Result<()> {
        let known = self.objects.take(key)?;
        let known = known.filter(|known| known.leads_to(&record));
        let kept = known.as_ref().and_then(|known| known.object.as_ref());
        // Most kinds return a `Status`. An object that stays for now returns itself, already marked.
        let old = match &record.object {
            Some(returned) if !returned.terminating => Some(returned),
            returned => kept.or(returned.as_ref()),
        };
        let operation = old.map(|it| Operation::Delete { old: it.body.json() });
        self.show(&record, operation, RequestResult::Deleted);
        self.follow_namespace(&record);
        if record.object.as_ref().is_some_and(|left| left.terminating) {
            self.objects.put(key, Known::after(record))?;
        }
        Ok(())
    }

    /// Tells the engine what the guard learns from its watch on namespaces.
    fn follow_namespace(&self, record: &Record) {
        if (&*record.group, &*record.resource) != ("", "namespaces") {
            return;
        }
        if record.effect == Effect::Created {
            self.engine.remove_namespace(&record.name);
        }
        if let Some(object) = &record.object {
            let label = object.body.json().at(&["metadata", "labels", MODE_KEY]);
            let namespace = Namespace {
                mode: label.and_then(|label| label.as_str()?.parse().ok()),
                terminating: object.terminating,
            };
            self.engine.set_namespace(&record.name, namespace);
        }
    }

    /// Shows the write with its contents if they are known, and else as only a request.
    fn show(&mut self, record: &Record, operation: Option<Operation<'_>>, result: RequestResult) {
        let Some(now) = self.now(record) else {
            return;
        };
        let Some(operation) = operation else {
            self.shown.without_old += u64::from(record.level == Level::RequestResponse);
            return self.request(record, result);
        };
        let write = Write { writer: record.writer(), target: record.target(), operation, dry_run: false };
        self.engine.observe(&write, now);
    }

    fn request(&self, record: &Record, result: RequestResult) {
        let request = Request { writer: record.writer(), target: record.target(), result };
        if let Some(now) = self.now(record) {
            self.engine.observe_request(&request, now);
        }
    }

    fn count(&mut self, record: &Record) {
        if record.effect == Effect::Unwatched || self.now(record).is_none() {
            return;
        }
        *match record.level {
            Level::None | Level::Metadata => &mut self.shown.metadata,
            Level::Request => &mut self.shown.request,
            Level::RequestResponse => &mut self.shown.request_response,
        } += 1;
        self.shown.judged += u64::from(!record.name.is_empty());
        // Where the server makes up the name, nothing is being brought back.
        let aggregated = record.group.ends_with(".openshift.io");
        self.shown.nameless +=
            u64::from(aggregated && record.effect == Effect::Created && record.name.is_empty());
    }

    /// The time of the write, if it lies in the period.
    fn now(&self, record: &Record) -> Option<Now> {
        let time = Timestamp::from_microsecond(record.microsecond).ok()?;
        self.period.contains(&time).then(|| Now::at(time))
    }
}
