//! Keeps one watch going: starts it, reads its events, and resumes it where it broke off.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt as _, AsyncReadExt as _};
use kube::Client;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::{Instant, timeout};

use super::request;
use super::target::WatchTarget;
use crate::compare::Json;
use crate::replay::{Effect, ObservedWrite};

/// Hundreds of watches must not all knock at once, at the start or when the API server comes back.
const OPENING_AT_ONCE: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The API server sends a bookmark every minute, so a connection that misses two is taken for dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(150);
/// A cache that is still being filled answers 429, so the first failures are no news.
const WARM_UP: Duration = Duration::from_secs(15);
/// A first connection that is answered 410 within this time had not really begun.
const FALSE_START: Duration = Duration::from_secs(5);
/// Far more than an API server stores for one object.
const LONGEST_EVENT: u64 = 16 << 20;

/// What a stream says, in the order in which it happened.
pub enum StreamEvent {
    Opened,
    /// The connection is alive, and nothing was written.
    Bookmark,
    Write(Box<ObservedWrite>),
    /// An event that is too deeply nested, or has no object.
    Unreadable,
    /// It will be resumed. The API server also ends healthy watches now and then, with no error.
    Closed(Option<kube::Error>),
    /// Events were missed for good, since the API server no longer has them.
    Gap,
    /// The user may not watch this. It is the stream's last word.
    Refused(kube::Error),
    /// The resource is no longer served in this version. It is the stream's last word.
    Gone,
}

/// What all streams share.
pub struct StreamContext {
    pub client: Client,
    /// Ends every pause between two attempts.
    pub retry_now: Notify,
    opening: Semaphore,
    events: mpsc::Sender<(Arc<WatchTarget>, StreamEvent)>,
}

impl StreamContext {
    pub fn new(client: Client, events: mpsc::Sender<(Arc<WatchTarget>, StreamEvent)>) -> Self {
        Self { client, retry_now: Notify::new(), opening: Semaphore::new(OPENING_AT_ONCE), events }
    }
}

pub struct Stream {
    context: Arc<StreamContext>,
    target: Arc<WatchTarget>,
    /// Up to where all events have been read.
    version: Option<String>,
    first_attempt: Option<Instant>,
    first_opened: Option<Instant>,
    has_read: bool,
}

impl Stream {
    pub fn new(context: Arc<StreamContext>, target: Arc<WatchTarget>) -> Self {
        Self { context, target, version: None, first_attempt: None, first_opened: None, has_read: false }
    }

    pub async fn run(mut self) {
        let (mut pause, mut was_healthy) = (FIRST_PAUSE, true);
        loop {
            let began = Instant::now();
            let was_open = self.first_opened.is_some();
            let failure = self.connect_and_read().await.err();
            let is_healthy = failure.is_none();
            let has_begun = self.first_opened.is_some();
            match (failure.as_ref().and_then(request::status), failure) {
                (Some(403), Some(refusal)) if !has_begun => {
                    return self.say(StreamEvent::Refused(refusal)).await;
                }
                (Some(404), _) => {
                    // The API server ends the watches of a CRD in good order, once its objects are gone.
                    if has_begun && !was_healthy {
                        self.say(StreamEvent::Gap).await;
                    }
                    return self.say(StreamEvent::Gone).await;
                }
                (Some(410), failure) if has_begun => {
                    // A cache that was filled just after our list starts later than it, and then so do we.
                    if self.has_read
                        || was_open
                        || self.first_opened.is_some_and(|at| at.elapsed() > FALSE_START)
                    {
                        self.say(StreamEvent::Gap).await;
                    }
                    self.version = None;
                    self.say(StreamEvent::Closed(failure)).await;
                }
                (_, failure) if has_begun => self.say(StreamEvent::Closed(failure)).await,
                (_, failure) => {
                    self.version = None;
                    if self.first_attempt.is_some_and(|first| first.elapsed() > WARM_UP) {
                        self.say(StreamEvent::Closed(failure)).await;
                    }
                }
            }
            was_healthy = is_healthy;
            if began.elapsed() > LONGEST_PAUSE * 2 {
                pause = FIRST_PAUSE;
            }
            let _elapsed = timeout(pause, self.context.retry_now.notified()).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn connect_and_read(&mut self) -> kube::Result<()> {
        let context = self.context.clone();
        let turn = context.opening.acquire().await;
        self.first_attempt.get_or_insert_with(Instant::now);
        let (version, state) = if let Some(version) = self.version.clone() {
            (version, None)
        } else {
            let start = self.target.start(&context.client).await?;
            (start.version, start.state)
        };
        if let Some(state) = state {
            self.say(StreamEvent::Write(Box::new(state))).await;
        }
        let mut lines = pin!(self.target.watch(&context.client, self.version.insert(version)).await?);
        drop(turn);
        self.first_opened.get_or_insert_with(Instant::now);
        self.say(StreamEvent::Opened).await;
        while let Some(line) = request::within(LONGEST_SILENCE, next_line(&mut lines)).await? {
            let event = self.read(&line)?;
            self.has_read = true;
            self.say(event).await;
        }
        Ok(())
    }

    fn read(&mut self, line: &str) -> kube::Result<StreamEvent> {
        let event = Json::parse(line).filter(|event| !event.is_too_deep());
        let Some((kind, object)) = event.and_then(|event| Some((event.word("type"), event.get("object")?)))
        else {
            return Ok(StreamEvent::Unreadable);
        };
        let effect = match kind {
            "ADDED" => Some(Effect::Created),
            "MODIFIED" => Some(Effect::Updated),
            "DELETED" => Some(Effect::Deleted),
            "BOOKMARK" => None,
            _ => {
                return Err(serde_json::from_str(object.text())
                    .map_or_else(|_| request::malformed(), kube::Error::Api));
            }
        };
        let Some(meta) = object.get("metadata") else {
            return Ok(StreamEvent::Unreadable);
        };
        self.version = Some(meta.word("resourceVersion").to_owned());
        let Some(effect) = effect else {
            return Ok(StreamEvent::Bookmark);
        };
        let write = self.target.write(effect, meta.word("namespace")).with_response(Some(&object)).next();
        Ok(write.map_or(StreamEvent::Unreadable, |write| StreamEvent::Write(Box::new(write))))
    }

    async fn say(&self, event: StreamEvent) {
        // The receiver goes only together with this task.
        let _closed = self.context.events.send((self.target.clone(), event)).await;
    }
}

/// Each line has a buffer of its own, so that an idle watch holds none.
async fn next_line(lines: &mut (impl AsyncBufRead + Unpin)) -> kube::Result<Option<String>> {
    let mut line = String::new();
    match lines.take(LONGEST_EVENT).read_line(&mut line).await.map_err(kube::Error::ReadEvents)? {
        0 => Ok(None),
        _ if line.ends_with('\n') => Ok(Some(line)),
        _ => Err(request::malformed()),
    }
}
