//! Puts an Event on each churning object, so that `kubectl describe` shows the finding.
//!
//! There is one Event for each object name and finding, which is updated in place. `kubectl describe` selects Events
//! by uid, so the Event of a recreated object is moved to each incarnation that lasts long enough to be looked at.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Api, api::ObjectMeta};
use parking_lot::Mutex;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{
    api::apply,
    names::{NAME, object_name},
    task::TaskContext,
};
use crate::{engine::Notice, report::FindingKind};

/// All Events together: one a second, which leaves most of our writes to the reports.
const SPACING: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(250);
/// An Event with news (a new incarnation, or the guard having acted) waits for that to last this long.
const SETTLE: Duration = Duration::from_secs(2);
/// Otherwise it is refreshed this often, well within the hour that Events are kept.
const REFRESH: Duration = Duration::from_mins(5);
const CAPACITY: usize = 512;
const LONGEST_MESSAGE: usize = 1024;

pub async fn publish(context: &TaskContext, notices: &mut mpsc::Receiver<Notice>) -> Infallible {
    let queue = Mutex::new(EventQueue::default());
    let receive = async {
        while let Some(notice) = notices.recv().await {
            queue.lock().add(&notice, Instant::now());
        }
    };
    let send = async {
        loop {
            let due = queue.lock().take(Instant::now());
            let Some((name, event)) = due else {
                sleep(POLL).await;
                continue;
            };
            let namespace = event.metadata.namespace.as_deref().unwrap_or_default();
            let api = Api::<Event>::namespaced(context.client.clone(), namespace);
            // The report has the finding, so an Event that cannot be written is only logged.
            let request = apply(&api, &name, &event);
            let _ = context.limiter.write("write an Event", request).await;
            sleep(SPACING).await;
        }
    };
    tokio::join!(receive, send).1
}

/// The Events being kept up, by name.
#[derive(Default)]
struct EventQueue(HashMap<String, TrackedEvent>);

struct TrackedEvent {
    event: Event,
    acted: bool,
    /// When the Event is to be written next, if it has changed.
    due: Option<Instant>,
    written: Option<Instant>,
    /// The first of a finding's objects goes ahead of the hundreds that may follow it, and so does its news.
    urgent: bool,
}

impl EventQueue {
    fn add(&mut self, notice: &Notice, now: Instant) {
        let object = &notice.object;
        let identity = (&object.kind, &object.namespace, &object.name, notice.finding.key());
        let name = object_name(&object.name, &format!("{identity:?}"));
        let earlier = self.0.remove(&name);
        if self.0.len() >= CAPACITY && !self.evict_one(notice.raised) {
            return;
        }
        let mut tracked = TrackedEvent {
            event: event(&name, notice),
            acted: notice.finding.rejected > 0 || notice.finding.absorbed > 0,
            due: Some(now),
            written: None,
            urgent: notice.raised,
        };
        if let Some(earlier) = earlier {
            let news = earlier.acted != tracked.acted
                || earlier.event.involved_object != tracked.event.involved_object;
            tracked.event.count = earlier.event.count.map(|count| count.saturating_add(1));
            tracked.event.first_timestamp = earlier.event.first_timestamp;
            tracked.urgent |= earlier.urgent || news && earlier.written.is_some();
            tracked.written = earlier.written;
            tracked.due = match earlier.written {
                None => earlier.due,
                Some(at) if news => Some((now + SETTLE).min(at + REFRESH)),
                Some(at) => earlier.due.or(Some(at + REFRESH)),
            };
        }
        self.0.insert(name, tracked);
    }

    /// Forgets the Event written longest ago. Those never written give way only to a new finding.
    fn evict_one(&mut self, urgent: bool) -> bool {
        let events = self.0.iter();
        let spare = events.filter(|(_, tracked)| tracked.written.is_some() || urgent && !tracked.urgent);
        let oldest = spare.min_by_key(|(_, tracked)| tracked.written);
        let name = oldest.map(|(name, _)| name.clone());
        name.and_then(|name| self.0.remove(&name)).is_some()
    }

    fn take(&mut self, now: Instant) -> Option<(String, Event)> {
        let events = self.0.iter_mut();
        let due = events.filter(|(_, tracked)| tracked.due.is_some_and(|due| due <= now));
        let (name, tracked) = due.min_by_key(|(_, tracked)| (!tracked.urgent, tracked.due))?;
        (tracked.due, tracked.written, tracked.urgent) = (None, Some(now), false);
        Some((name.clone(), tracked.event.clone()))
    }
}

fn event(name: &str, notice: &Notice) -> Event {
    let object = &notice.object;
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let time = Some(Time(notice.finding.last_seen));
    let message = &notice.message[..notice.message.floor_char_boundary(LONGEST_MESSAGE)];
    Event {
        metadata: ObjectMeta {
            name: Some(name.into()),
            // Where Kubernetes keeps the Events of cluster-scoped objects.
            namespace: given(&object.namespace).or(Some("default".into())),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: given(&object.api_version),
            kind: given(&object.kind),
            namespace: given(&object.namespace),
            name: given(&object.name),
            uid: given(&object.uid),
            ..ObjectReference::default()
        },
        type_: Some("Warning".into()),
        reason: Some(reason(notice.finding.kind).into()),
        message: Some(message.into()),
        source: Some(EventSource { component: Some(NAME.into()), host: None }),
        reporting_component: Some(NAME.into()),
        count: Some(1),
        first_timestamp: time.clone(),
        last_timestamp: time,
        ..Event::default()
    }
}

fn reason(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::Recreate => "RecreateLoop",
        FindingKind::NoOp => "NoOpUpdates",
        FindingKind::Cosmetic => "CosmeticUpdates",
        FindingKind::Fight => "FieldFight",
        FindingKind::Hot => "HotObject",
        FindingKind::Runaway => "RunawayChildren",
        FindingKind::Dangling => "DanglingService",
        FindingKind::Failing => "FailingWrites",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::ObjectRef;

    fn notice(namespace: &str, name: &str, uid: &str) -> Notice {
        Notice {
            finding: std::sync::Arc::default(),
            raised: false,
            object: ObjectRef {
                namespace: namespace.into(),
                name: name.into(),
                uid: uid.into(),
                ..ObjectRef::default()
            },
            message: String::new(),
        }
    }

    /// The uids written over ten minutes, for an object that is recreated each `period` seconds for nine of them.
    fn written_uids(period: u64) -> Vec<u64> {
        let (mut queue, start) = (EventQueue::default(), Instant::now());
        let step = |second: u64| {
            let now = start + Duration::from_secs(second);
            if second < 540 && second.is_multiple_of(period) {
                queue.add(&notice("shop", "web", &second.to_string()), now);
            }
            queue.take(now)?.1.involved_object.uid?.parse().ok()
        };
        (0..600).filter_map(step).collect()
    }

    #[test]
    fn the_event_follows_each_incarnation_that_lasts() {
        assert_eq!(written_uids(4), (0..540).step_by(4).collect::<Vec<_>>());
        assert_eq!(written_uids(1), [0, 300, 539]);
    }

    #[test]
    fn a_flood_is_bounded_and_does_not_hold_up_a_new_finding() {
        let (mut queue, now) = (EventQueue::default(), Instant::now());
        for number in 0..2 * CAPACITY {
            queue.add(&notice(&number.to_string(), "flood", ""), now);
        }
        let raised = Notice { raised: true, ..notice("shop", "new", "") };
        queue.add(&raised, now);
        assert_eq!(queue.0.len(), CAPACITY);
        assert!(queue.take(now).unwrap().0.starts_with("new-"));
    }
}
