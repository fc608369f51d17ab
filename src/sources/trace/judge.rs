//! Turns captured exchanges into observed writes, and feeds those to the replay.

use super::queue::Exchange;
use super::reads::RecentReads;
use super::request::ApiRequest;
use super::traffic::SharedTraffic;
use crate::compare::Json;
use crate::engine::{Engine, Notice};
use crate::replay::{Effect, MemoryStore, ObjectText, ObservedWrite, Replay, SentRequest};

/// For the last states of the objects that the command writes.
const STATES_BUDGET: usize = 256 << 20;
/// Stands for whoever deleted an object without passing the proxy. A watch does not say who.
const ANOTHER_CLIENT: &str = "another client";

pub struct ExchangeJudge<N> {
    pub replay: Replay,
    reads: RecentReads,
    /// Responses come in another order than their requests, and the engine's time must not go back.
    latest: i64,
    traffic: SharedTraffic,
    notify: N,
}

impl<N: FnMut(&Notice)> ExchangeJudge<N> {
    pub fn new(engine: Engine, traffic: SharedTraffic, notify: N) -> Self {
        let replay = Replay::new(engine, MemoryStore::new(STATES_BUDGET));
        Self { replay, reads: RecentReads::default(), latest: 0, traffic, notify }
    }

    pub fn add(&mut self, exchange: &Exchange) {
        if exchange.request.is_write() { self.write(exchange) } else { self.read(exchange) }
    }

    fn read(&mut self, exchange: &Exchange) {
        let (effect, response) = if exchange.request.verb == "watch" {
            match exchange.response.watch_event() {
                Some((change, object)) if change == "DELETED" => (Effect::Deleted, Some(object)),
                event => (Effect::StateOnly, event.map(|(_, object)| object)),
            }
        } else {
            (Effect::StateOnly, exchange.response.json())
        };
        let read = ObservedWrite { effect, user: ANOTHER_CLIENT.into(), ..addressed(exchange) };
        let states = read.with_response(response.as_ref().map(ObjectText::json).as_ref());
        for mut state in states.filter(|state| state.version().is_some()) {
            // A read across all namespaces names none.
            let namespace =
                state.object.as_ref().and_then(|it| it.body.json().at(&["metadata", "namespace"]));
            state.namespace = namespace.and_then(|it| it.raw_str()).unwrap_or_default().into();
            self.reads.add(state);
        }
    }

    fn write(&mut self, exchange: &Exchange) {
        let Exchange { request, status, .. } = exchange;
        let payload = exchange.sent.as_ref().filter(|sent| !sent.is_empty());
        let sent = payload.and_then(|sent| {
            Some(SentRequest { format: sent.encoding.format, body: sent.json()?, webhooks: Vec::new() })
        });
        let response = exchange.response.json();
        // What stands before an API server may answer a failure in plain text, and the code is enough.
        if payload.is_some() && sent.is_none() || response.is_none() && (200..300).contains(status) {
            self.traffic.lock().unreadable_writes += 1;
        }
        let (body, response) =
            (sent.as_ref().map(|it| it.body.json()), response.as_ref().map(ObjectText::json));
        let said = |key| response.as_ref().filter(|_| *status >= 400).map_or("", |it| it.word(key));
        let is_dry_run = request.verb.starts_with("delete") && body.as_ref().is_some_and(asks_for_dry_run);
        let Some(effect) = Effect::of_response(request.verb, *status, said("reason"), said("message"))
            .filter(|_| !is_dry_run)
        else {
            return;
        };
        let metadata = body.and_then(|it| it.get("metadata"));
        let sent_word = |key| metadata.as_ref().map_or("", |it| it.word(key));
        let mut write = ObservedWrite {
            effect,
            verb: Some(request.verb.into()),
            user: user(request).into(),
            field_manager: Some(request.field_manager.clone().unwrap_or_else(|| request.client().into())),
            user_agent: Some(request.user_agent.clone()).filter(|agent| !agent.is_empty()),
            based_on: sent_word("resourceVersion").parse().ok().filter(|_| effect == Effect::Updated),
            ..addressed(exchange)
        };
        if request.verb == "create" {
            // The response names the object, unless the write failed.
            write.name = match (sent_word("name"), sent_word("generateName")) {
                ("", "") => String::new(),
                ("", prefix) => format!("{prefix}*"),
                (name, _) => name.into(),
            };
        }
        write.sent = sent.clone().filter(|_| effect == Effect::Updated);
        for write in write.with_response(response.as_ref()) {
            if let Some(read) = self.reads.take_before(&write).filter(|read| self.is_news(read, &write)) {
                self.push(read);
            }
            self.push(write);
        }
    }

    /// Whether `read` tells the replay something that it needs for `write`, and does not know.
    fn is_news(&self, read: &ObservedWrite, write: &ObservedWrite) -> bool {
        let last = self.replay.states().get(read.object_key());
        if read.effect == Effect::Deleted {
            // The command's own DELETE would have removed the state, or marked it as terminating.
            let object = last.filter(|last| last.uid == read.uid).and_then(|last| last.object.as_ref());
            return write.effect == Effect::Created && object.is_some_and(|object| !object.terminating);
        }
        write.effect != Effect::Created && last.is_none_or(|last| last.version < read.version())
    }

    fn push(&mut self, mut write: ObservedWrite) {
        self.latest = self.latest.max(write.microsecond);
        write.microsecond = self.latest;
        let Ok(replayed) = self.replay.push(write);
        self.traffic.lock().uncompared_writes += u64::from(replayed.uncompared);
        let notices = replayed.decision.iter().flat_map(|decision| &decision.notices);
        notices.chain(&replayed.dangling).filter(|notice| notice.raised).for_each(&mut self.notify);
    }
}

fn addressed(exchange: &Exchange) -> ObservedWrite {
    let request = &exchange.request;
    ObservedWrite {
        microsecond: exchange.microsecond,
        group: request.group.clone(),
        resource: request.resource.clone(),
        subresource: request.subresource.clone(),
        namespace: request.namespace.clone(),
        name: request.name.clone(),
        ..ObservedWrite::default()
    }
}

/// All requests have the same credentials, so the client's name stands in for the user's.
fn user(request: &ApiRequest) -> &str {
    match request.client() {
        // The engine knows Kubernetes' own controllers by their user name.
        "kube-controller-manager" => "system:kube-controller-manager",
        other => other,
    }
}

fn asks_for_dry_run(delete_options: &Json<'_>) -> bool {
    delete_options.get("dryRun").is_some_and(|stages| !stages.is_blank())
}
