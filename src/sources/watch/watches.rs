//! Starts the watches that each resource needs, and records how each fares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::coverage::WatchCoverage;
use super::discovery::{Resource, Served};
use super::error::WatchError;
use super::namespaces::OwnNamespaces;
use super::selection::Selection;
use super::stream::{Stream, StreamContext, StreamEvent};
use super::target::WatchTarget;
use crate::replay::{Effect, ObservedWrite};

/// Each watch is a connection, for us and for the API server.
pub const MOST_WATCHES: usize = 4000;
/// A new resource is asked for again after a refusal, since its roles are often installed after it.
const LONGEST_RETRY_PAUSE: Duration = Duration::from_mins(1);

enum State {
    Starting,
    /// With the time at which it was last heard from.
    Open(Instant),
    Closed(Option<Arc<kube::Error>>),
    Refused(Arc<kube::Error>),
    Gone,
}

struct RunningWatch {
    target: Arc<WatchTarget>,
    state: State,
    has_opened: bool,
    has_seen_object: bool,
    /// It stands in for a watch across the cluster, which was refused.
    is_substitute: bool,
    /// The objects whose last state the replay has been given, by key.
    known: HashSet<u64>,
    _task: AbortOnDropHandle<()>,
}

impl RunningWatch {
    fn start(context: &Arc<StreamContext>, target: WatchTarget, is_substitute: bool) -> Self {
        let target = Arc::new(target);
        let task = AbortOnDropHandle::new(tokio::spawn(Stream::new(context.clone(), target.clone()).run()));
        Self {
            target,
            state: State::Starting,
            has_opened: false,
            has_seen_object: false,
            is_substitute,
            known: HashSet::default(),
            _task: task,
        }
    }

    fn is_refused(&self) -> bool {
        matches!(self.state, State::Refused(_))
    }

    fn has_ended(&self) -> bool {
        matches!(self.state, State::Refused(_) | State::Gone)
    }
}

struct ResourceWatches {
    resource: Arc<Resource>,
    watches: Vec<RunningWatch>,
    /// It was not served at the start, or not in this version.
    is_new: bool,
    first_started: Instant,
    last_started: Instant,
}

impl ResourceWatches {
    /// The pauses double, since each is as long as all the earlier ones together.
    fn is_due_again(&self) -> bool {
        let pause = LONGEST_RETRY_PAUSE.min(self.last_started - self.first_started);
        self.watches.iter().all(RunningWatch::has_ended)
            && (self.is_new || !self.watches.iter().all(RunningWatch::is_refused))
            && self.last_started.elapsed() >= pause
    }
}

/// A change that the user should hear of at once.
pub enum WatchChange {
    TakenUp(String),
    Gap(String),
}

pub struct Watches {
    context: Arc<StreamContext>,
    pub selection: Selection,
    own_namespaces: OwnNamespaces,
    served: Arc<Served>,
    /// By the resource's name.
    by_resource: BTreeMap<String, ResourceWatches>,
    /// Whether the span that the report vouches for has begun.
    pub has_begun: bool,
    /// The names of the resources that have had an open watch.
    opened: BTreeSet<String>,
    taken_up: BTreeSet<String>,
    gaps: BTreeSet<String>,
}

impl Watches {
    pub fn start(
        context: Arc<StreamContext>,
        selection: Selection,
        own_namespaces: OwnNamespaces,
        served: Arc<Served>,
    ) -> Result<Self, WatchError> {
        let mut watches = Self {
            context,
            selection,
            own_namespaces,
            served,
            by_resource: BTreeMap::new(),
            has_begun: false,
            opened: BTreeSet::new(),
            taken_up: BTreeSet::new(),
            gaps: BTreeSet::new(),
        };
        watches.start_missing(false)?;
        Ok(watches)
    }

    pub fn served(&self) -> &Served {
        &self.served
    }

    /// Takes up new resources, and forgets those that are gone.
    pub fn update(&mut self, served: Arc<Served>) -> Result<(), WatchError> {
        if !Arc::ptr_eq(&self.served, &served) {
            self.selection.resolve(&served.names);
            self.served = served;
        }
        let names: HashSet<_> = self.served.resources.iter().map(|resource| &resource.name).collect();
        self.by_resource
            .retain(|name, of| names.contains(name) || !of.watches.iter().all(RunningWatch::has_ended));
        self.start_missing(true)
    }

    fn start_missing(&mut self, is_new: bool) -> Result<(), WatchError> {
        for resource in self.served.resources.clone() {
            let earlier = self.by_resource.get(&resource.name);
            if earlier.is_some_and(|earlier| !earlier.is_due_again()) {
                continue;
            }
            let targets = self.selection.targets(&resource);
            if targets.is_empty() {
                continue;
            }
            let now = Instant::now();
            let first_started =
                earlier.filter(|earlier| earlier.is_new).map_or(now, |earlier| earlier.first_started);
            let watches = self.start_each(targets, false)?;
            let started = ResourceWatches { resource, watches, is_new, first_started, last_started: now };
            self.by_resource.insert(started.resource.name.clone(), started);
        }
        Ok(())
    }

    fn start_each(
        &self,
        targets: Vec<WatchTarget>,
        are_substitutes: bool,
    ) -> Result<Vec<RunningWatch>, WatchError> {
        if self.all().filter(|watch| !watch.has_ended()).count() + targets.len() > MOST_WATCHES {
            return Err(WatchError::TooManyWatches(MOST_WATCHES));
        }
        Ok(targets
            .into_iter()
            .map(|target| RunningWatch::start(&self.context, target, are_substitutes))
            .collect())
    }

    /// Whether the replay lacks the state that `write` changed. Call it for each write, in order.
    pub fn lacks_earlier_state(&mut self, target: &Arc<WatchTarget>, write: &ObservedWrite) -> bool {
        let Some(watch) = self.find(target) else {
            return false;
        };
        watch.has_seen_object = true;
        if write.effect == Effect::Deleted {
            watch.known.remove(&write.object_key());
            return false;
        }
        watch.known.insert(write.object_key()) && write.effect == Effect::Updated
    }

    /// Notes what a stream has said.
    pub fn record(
        &mut self,
        target: &Arc<WatchTarget>,
        event: StreamEvent,
    ) -> Result<Option<WatchChange>, WatchError> {
        let name = &target.resource.name;
        let is_new = self.by_resource.get(name).is_some_and(|of| of.is_new);
        let has_begun = self.has_begun;
        let Some(watch) = self.find(target) else {
            return Ok(None);
        };
        let mut has_gap = false;
        match event {
            StreamEvent::Opened => {
                // One that failed at first has missed what the others saw meanwhile.
                has_gap = has_begun && !watch.has_opened && matches!(watch.state, State::Closed(_));
                (watch.state, watch.has_opened) = (State::Open(Instant::now()), true);
                self.opened.insert(name.clone());
                if !has_gap && is_new && self.taken_up.insert(name.clone()) {
                    return Ok(Some(WatchChange::TakenUp(name.clone())));
                }
            }
            StreamEvent::Bookmark | StreamEvent::Write(_) | StreamEvent::Unreadable => {
                self.heard_from(target);
            }
            StreamEvent::Closed(failure) => watch.state = State::Closed(failure.map(Arc::new)),
            StreamEvent::Gone => watch.state = State::Gone,
            StreamEvent::Gap => {
                watch.known.clear();
                has_gap = has_begun;
            }
            StreamEvent::Refused(refusal) => {
                watch.state = State::Refused(Arc::new(refusal));
                self.substitute(target)?;
            }
        }
        Ok((has_gap && self.gaps.insert(target.to_string())).then(|| WatchChange::Gap(target.to_string())))
    }

    pub fn heard_from(&mut self, target: &Arc<WatchTarget>) {
        if let Some(RunningWatch { state: State::Open(heard), .. }) = self.find(target) {
            *heard = Instant::now();
        }
    }

    /// Tries the user's own namespaces in place of the whole cluster.
    fn substitute(&mut self, refused: &WatchTarget) -> Result<(), WatchError> {
        if refused.resource.namespaced && refused.namespace.is_none() {
            let targets = self.own_namespaces.names.iter().map(|namespace| refused.within(namespace));
            let substitutes = self.start_each(targets.collect(), true)?;
            if let Some(of) = self.by_resource.get_mut(&refused.resource.name) {
                of.watches.extend(substitutes);
            }
        }
        Ok(())
    }

    /// Whether every watch has opened, been refused, or failed for a while.
    pub fn have_all_started(&self) -> bool {
        !self.all().any(|watch| matches!(watch.state, State::Starting))
    }

    pub fn are_all_open(&self) -> bool {
        !self.all().any(|watch| matches!(watch.state, State::Starting | State::Closed(_)))
    }

    /// `lost_contact` is when the API server last failed to answer at all. A connection can die without
    /// a word, so a watch that has been silent since then is not known to be open.
    pub fn coverage(&self, lost_contact: Option<Instant>) -> WatchCoverage {
        let groups = self.served.unavailable_groups.iter();
        let opened: Vec<_> = self.all().filter(|watch| watch.has_opened).collect();
        let mut coverage = WatchCoverage {
            only_watch: (opened.len() == 1).then(|| opened[0].target.to_string()),
            resources: self.opened.clone(),
            more_namespaces_possible: self.own_namespaces.may_be_more,
            taken_up: self.taken_up.clone(),
            gaps: self.gaps.clone(),
            unavailable_groups: groups
                .filter(|group| self.selection.may_want_group(group))
                .cloned()
                .collect(),
            ..WatchCoverage::default()
        };
        for watch in self.all() {
            match &watch.state {
                State::Open(heard) if lost_contact.is_none_or(|lost| lost < *heard) => {}
                State::Refused(refusal) => drop(coverage.refusal.get_or_insert_with(|| refusal.clone())),
                state => {
                    coverage.broken.push(watch.target.to_string());
                    if let State::Closed(Some(failure)) = state {
                        coverage.failure.get_or_insert_with(|| failure.clone());
                    }
                }
            }
        }
        // One name may be looked for in several namespaces, or in two resources of the same name.
        let found: HashSet<_> =
            self.all().filter(|watch| watch.has_seen_object).map(|watch| &watch.target.name).collect();
        let followed = self.all().filter(|watch| watch.has_opened && watch.target.name.is_some());
        coverage.missing.extend(
            followed
                .filter(|watch| !found.contains(&watch.target.name))
                .map(|watch| watch.target.to_string()),
        );
        self.by_resource.values().for_each(|of| self.add_refusals(of, &mut coverage));
        for glob in &self.selection.namespaces {
            let covers =
                |watch: &RunningWatch| watch.target.namespace.as_ref().is_none_or(|name| glob.matches(name));
            if !self.all().any(|watch| covers(watch) && !watch.is_refused()) {
                coverage.refused_by_name.push(format!("anything in {}", glob.pattern()));
            }
        }
        coverage
    }

    fn add_refusals(&self, of: &ResourceWatches, coverage: &mut WatchCoverage) {
        let (refused, allowed): (Vec<_>, Vec<_>) = of.watches.iter().partition(|watch| watch.is_refused());
        let is_substituted = allowed.iter().any(|watch| watch.is_substitute);
        if refused.is_empty() {
            // All of it is watched.
        } else if self.selection.names(&of.resource) && !is_substituted {
            let asked = refused.iter().filter(|watch| !watch.is_substitute);
            coverage.refused_by_name.extend(asked.map(|watch| watch.target.to_string()));
        } else if allowed.is_empty() {
            coverage.refused.push(of.resource.name.clone());
        } else {
            let namespaces = allowed.iter().filter_map(|watch| watch.target.namespace.clone());
            coverage.restricted.entry(namespaces.collect()).or_default().push(of.resource.name.clone());
        }
    }

    fn all(&self) -> impl Iterator<Item = &RunningWatch> {
        self.by_resource.values().flat_map(|of| &of.watches)
    }

    fn find(&mut self, target: &Arc<WatchTarget>) -> Option<&mut RunningWatch> {
        let of = self.by_resource.get_mut(&target.resource.name)?;
        of.watches.iter_mut().find(|watch| Arc::ptr_eq(&watch.target, target))
    }
}
