//! Joins the streams of all watches, and hands their writes to the judge in the order of arrival.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, pending};
use futures::stream::FuturesOrdered;
use futures::{FutureExt as _, StreamExt as _};
use jiff::Timestamp;
use kube::Client;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::coverage::WatchCoverage;
use super::discovery::Discovery;
use super::error::WatchError;
use super::followed::FollowedWrite;
use super::judge::{Judge, JudgedEvents};
use super::namespaces::{self, OwnNamespaces};
use super::request;
use super::selection::Selection;
use super::stream::{Stream, StreamContext, StreamEvent};
use super::target::WatchTarget;
use super::watches::{WatchChange, Watches};
use crate::engine::{Engine, Notice};
use crate::policy::ResourceNames;
use crate::replay::ObservedWrite;
use crate::report::Report;

const DISCOVER_EVERY: Duration = Duration::from_secs(3);
const DISCOVER_WITHIN: Duration = Duration::from_secs(10);
/// How many events may wait behind one whose earlier state is being read. Beyond that, the streams wait.
const MOST_WAITING: usize = 256;
const READS_AT_ONCE: usize = 16;
/// A slow API server must not hold up the findings, so an earlier state is given up after this time.
const READ_WITHIN: Duration = Duration::from_secs(5);
/// At the end, writes that are on their way are awaited for this long.
const LAST_EVENTS: Duration = Duration::from_millis(500);
/// At the end, broken watches have this long to catch up.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// What there is to tell while watching.
pub enum News {
    /// Every watch has opened, been refused or failed. From here on, what is missed is a gap.
    Begun(Box<WatchCoverage>),
    Write(FollowedWrite),
    Finding(Notice),
    /// A new resource is now watched.
    TakenUp(String),
    /// This watch has missed events.
    Gap(String),
    LostContact(Arc<kube::Error>),
    RegainedContact,
}

pub struct Watched {
    pub report: Report,
    pub end: Timestamp,
    pub coverage: WatchCoverage,
    pub events: JudgedEvents,
}

/// A write, with the state that it changed if that had to be read first.
type ReadyWrite = (Arc<WatchTarget>, Option<ObservedWrite>, ObservedWrite);
/// The time at which it asked, and the outcome.
type Rediscovery = (Discovery, Instant, kube::Result<()>);

pub struct Watcher {
    context: Arc<StreamContext>,
    events: mpsc::Receiver<(Arc<WatchTarget>, StreamEvent)>,
    watches: Watches,
    /// A watch on namespaces that is not judged: objects in a namespace that was made anew are no recreations.
    namespace_watch: Option<(Arc<WatchTarget>, AbortOnDropHandle<()>)>,
    /// The values of `-n` that matched a namespace at the start.
    existing_namespaces: Vec<String>,
    rediscovery: BoxFuture<'static, Rediscovery>,
    last_discovery: Instant,
    discovery_failure: Option<Arc<kube::Error>>,
    lost_contact: Option<Instant>,
    reads: Arc<Semaphore>,
    waiting: FuturesOrdered<BoxFuture<'static, ReadyWrite>>,
    /// The time of the latest write. It never goes back, even if the system's clock does.
    latest: Timestamp,
    judge: Judge,
    news: VecDeque<News>,
}

impl Watcher {
    /// The engine must take the user of a write for a field manager.
    pub async fn start(client: Client, mut selection: Selection, engine: Engine) -> Result<Self, WatchError> {
        let discovery = Discovery::begin(client.clone()).await;
        let discovery = discovery.map_err(|error| WatchError::Discovery(Box::new(error)))?;
        let served = discovery.served();
        let resource = served.resources.iter().find(|resource| resource.name == "namespaces");
        let all_namespaces = WatchTarget::everywhere(resource.ok_or(WatchError::NoResources)?);
        selection.resolve(&served.names);
        selection.check(&served)?;
        let own_namespaces = OwnNamespaces::find(&client, &selection, &served).await;
        let existing_namespaces = namespaces::existing(&client, &selection).await;

        let (sender, events) = mpsc::channel(MOST_WAITING);
        let context = Arc::new(StreamContext::new(client, sender));
        let namespace_watch =
            (!selection.targets(&all_namespaces.resource).contains(&all_namespaces)).then(|| {
                let target = Arc::new(all_namespaces);
                let task = tokio::spawn(Stream::new(context.clone(), target.clone()).run());
                (target, AbortOnDropHandle::new(task))
            });
        Ok(Self {
            watches: Watches::start(context.clone(), selection, own_namespaces, served)?,
            rediscovery: rediscover(context.clone(), discovery),
            context,
            events,
            namespace_watch,
            existing_namespaces,
            last_discovery: Instant::now(),
            discovery_failure: None,
            lost_contact: None,
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
            waiting: FuturesOrdered::new(),
            latest: Timestamp::now(),
            judge: Judge::new(engine),
            news: VecDeque::new(),
        })
    }

    /// The names that the cluster gives to its resources.
    pub fn resource_names(&self) -> &ResourceNames {
        &self.watches.served().names
    }

    /// Watches until there is something to tell. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<News, WatchError> {
        loop {
            if let Some(news) = self.news.pop_front() {
                return Ok(news);
            }
            self.step().await?;
        }
    }

    /// Makes sure that the API server still answers, lets broken watches catch up, and judges what is
    /// on its way. Only [`Self::finish`] may follow, whether or not this has run to its end.
    pub async fn catch_up(&mut self) -> Result<(), WatchError> {
        let asked = Instant::now();
        self.context.retry_now.notify_waiters();
        while self.last_discovery < asked {
            self.step().await?;
        }
        // Another look could start a watch that has no time left to open.
        self.rediscovery = pending().boxed();
        let deadline = Instant::now() + LAST_CHANCE;
        while self.discovery_failure.is_none() && !self.watches.are_all_open() && Instant::now() < deadline {
            self.step_for(LAST_EVENTS).await?;
        }
        self.step_for(LAST_EVENTS).await?;
        while let Some(ready) = self.waiting.next().await {
            self.judge_write(ready);
        }
        Ok(())
    }

    /// Gives the news that has not been told yet, and the result.
    pub fn finish(mut self) -> (VecDeque<News>, Watched) {
        let (coverage, end) = (self.coverage(), self.now());
        let (report, mut events) = self.judge.finish(end);
        // An unbroken watch has seen its resource and its namespace, even if nothing was written.
        events.seen.resources.extend(coverage.resources.iter().cloned());
        events.seen.namespaces.extend(self.existing_namespaces);
        (self.news, Watched { report, end, coverage, events })
    }

    async fn step_for(&mut self, span: Duration) -> Result<(), WatchError> {
        let steps = async {
            loop {
                self.step().await?;
            }
        };
        timeout(span, steps).await.unwrap_or(Ok(()))
    }

    async fn step(&mut self) -> Result<(), WatchError> {
        tokio::select! {
            Some(ready) = self.waiting.next() => self.judge_write(ready),
            Some((target, event)) = self.events.recv(), if self.waiting.len() < MOST_WAITING => {
                self.receive(target, event)?;
            }
            rediscovery = &mut self.rediscovery => self.rediscovered(rediscovery)?,
        }
        Ok(())
    }

    fn receive(&mut self, target: Arc<WatchTarget>, event: StreamEvent) -> Result<(), WatchError> {
        let is_unjudged = self.is_namespace_watch(&target);
        match event {
            StreamEvent::Write(write)
                if is_unjudged || self.watches.selection.covers_namespace(&write.namespace) =>
            {
                self.watches.heard_from(&target);
                self.queue(target, *write);
            }
            event => {
                if matches!(event, StreamEvent::Unreadable) && !is_unjudged {
                    self.judge.unreadable(&target.resource);
                }
                self.news.extend(self.watches.record(&target, event)?.map(|change| match change {
                    WatchChange::TakenUp(resource) => News::TakenUp(resource),
                    WatchChange::Gap(watch) => News::Gap(watch),
                }));
                if !self.watches.has_begun && self.watches.have_all_started() {
                    self.watches.has_begun = true;
                    self.news.push_back(News::Begun(Box::new(self.coverage())));
                }
            }
        }
        Ok(())
    }

    /// The first write to an object has nothing to be compared with, so the state before it is read.
    /// That is one read for each object that is written, and none for the idle ones.
    fn queue(&mut self, target: Arc<WatchTarget>, mut write: ObservedWrite) {
        write.microsecond = self.now().as_microsecond();
        if !self.watches.lacks_earlier_state(&target, &write) {
            return self.waiting.push_back(async { (target, None, write) }.boxed());
        }
        let (context, reads) = (self.context.clone(), self.reads.clone());
        let read = async move {
            let earlier = timeout(READ_WITHIN, async {
                let _turn = reads.acquire().await;
                target.state_before(&context.client, &write).await
            });
            // A state from before a gap must not be taken for the one that this write changed.
            let unknown = || ObservedWrite { object: None, ..write.clone() };
            let earlier = earlier.await.ok().flatten().unwrap_or_else(unknown);
            (target, Some(earlier), write)
        };
        self.waiting.push_back(read.boxed());
    }

    fn judge_write(&mut self, (target, earlier, write): ReadyWrite) {
        if self.is_namespace_watch(&target) {
            return self.judge.follow_namespace(&write);
        }
        if let Some(earlier) = earlier {
            self.judge.learn(earlier);
        }
        let (followed, raised) = self.judge.judge(&self.watches.selection, &target.resource, write);
        self.news.extend(followed.map(News::Write));
        self.news.extend(raised.into_iter().map(News::Finding));
    }

    fn rediscovered(&mut self, (discovery, asked, outcome): Rediscovery) -> Result<(), WatchError> {
        let served = discovery.served();
        self.rediscovery = rediscover(self.context.clone(), discovery);
        self.last_discovery = Instant::now();
        if let Err(failure) = outcome {
            if request::status(&failure).is_none() {
                self.lost_contact = Some(asked);
            }
            let failure = Arc::new(failure);
            if self.discovery_failure.replace(failure.clone()).is_none() {
                self.news.push_back(News::LostContact(failure));
            }
            return Ok(());
        }
        if self.discovery_failure.take().is_some() {
            self.context.retry_now.notify_waiters();
            self.news.push_back(News::RegainedContact);
        }
        self.watches.update(served)
    }

    fn is_namespace_watch(&self, target: &Arc<WatchTarget>) -> bool {
        self.namespace_watch.as_ref().is_some_and(|(namespaces, _)| Arc::ptr_eq(namespaces, target))
    }

    fn coverage(&self) -> WatchCoverage {
        let discovery_failure = self.discovery_failure.clone();
        WatchCoverage { discovery_failure, ..self.watches.coverage(self.lost_contact) }
    }

    fn now(&mut self) -> Timestamp {
        self.latest = self.latest.max(Timestamp::now());
        self.latest
    }
}

fn rediscover(context: Arc<StreamContext>, mut discovery: Discovery) -> BoxFuture<'static, Rediscovery> {
    let look = async move {
        tokio::select! {
            () = sleep(DISCOVER_EVERY) => {}
            () = context.retry_now.notified() => {}
        }
        let asked = Instant::now();
        let outcome = request::within(DISCOVER_WITHIN, discovery.refresh()).await;
        (discovery, asked, outcome)
    };
    look.boxed()
}
