//! A controller runtime in virtual time: a work queue with workers, and each client's back-off.

use serde_json::{Value, json};

use crate::objects::{widget, with};
use crate::sim::{OPERATOR, Sim, is_rejected};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BackOff {
    /// From 5 ms, doubling with each failure in a row, up to 1,000 s. An event starts a reconcile at once.
    ClientGo,
    /// From 1 s to 10 s.
    Capped,
    /// 60 s, whatever happens meanwhile.
    Kopf,
}

impl BackOff {
    fn after(self, failures: i32) -> f64 {
        match self {
            Self::ClientGo => (0.005 * 2_f64.powi(failures - 1)).min(1000.0),
            Self::Capped => 2_f64.powi(failures - 1).min(10.0),
            Self::Kopf => 60.0,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Request {
    Delete(Value),
    Create(Value),
    NoOp(Value),
}

/// One key of the work queue. Its reconcile sends its useless requests, and then does any real work that is due.
#[derive(Clone, Debug)]
pub struct Key {
    owner: Value,
    requests: Vec<Request>,
    /// When it next sends a request, or may start.
    next_at: f64,
    /// The request that it has come to, while it is running.
    position: Option<usize>,
    failures: i32,
    requeue_after: f64,
    has_event: bool,
    work_due: Option<f64>,
}

pub struct Runtime {
    pub sim: Sim,
    pub keys: Vec<Key>,
    pub back_off: BackOff,
    pub workers: usize,
    pub latency: f64,
    /// For the keys that are added from now on.
    pub requeue_after: f64,
    pub clock: f64,
    pub requests: u32,
    pub recreations: u32,
    pub rejections: u32,
    /// The longest that real work has waited, and whether a rejection has left an object missing.
    pub longest_wait: f64,
    pub left_missing: bool,
    jitter: u64,
}

impl Runtime {
    pub fn new(back_off: BackOff) -> Self {
        Self {
            sim: Sim::enforcing(),
            keys: Vec::new(),
            back_off,
            workers: 1,
            latency: 0.01,
            requeue_after: 0.0,
            clock: 0.0,
            requests: 0,
            recreations: 0,
            rejections: 0,
            longest_wait: 0.0,
            left_missing: false,
            jitter: 1,
        }
    }

    /// Adds a key with `objects` children in these namespaces, in turn. It deletes and creates them `batch` at a
    /// time, or sends each a no-op if `batch` is zero.
    pub fn add_key(&mut self, objects: usize, batch: usize, namespaces: &[Option<&str>]) {
        let owner = widget(&format!("owner{}", self.keys.len()));
        self.sim.plant(&owner);
        let reference = json!({"uid": self.sim.get(&owner).unwrap()["metadata"]["uid"]});
        let child = |n: usize| {
            let metadata =
                json!({"namespace": namespaces[n % namespaces.len()], "ownerReferences": [reference]});
            with(&widget(&format!("child{}x{n}", self.keys.len())), json!({"metadata": metadata}))
        };
        let children: Vec<_> = (0..objects).map(child).collect();
        for child in &children {
            self.sim.plant(child);
        }
        let replace = |some: &[Value]| {
            [Request::Delete, Request::Create]
                .map(|send| some.iter().cloned().map(send).collect::<Vec<_>>())
                .concat()
        };
        let requests = if batch == 0 {
            children.into_iter().map(Request::NoOp).collect()
        } else {
            children.chunks(batch).flat_map(replace).collect()
        };
        let next_at = self.clock + self.random() * self.requeue_after;
        self.keys.push(Key {
            owner,
            requests,
            next_at,
            position: None,
            failures: 0,
            requeue_after: self.requeue_after,
            has_event: false,
            work_due: None,
        });
    }

    fn random(&mut self) -> f64 {
        self.jitter = self.jitter.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.jitter >> 40) as f64 / f64::from(1 << 24)
    }

    pub fn send_event(&mut self, key: usize) {
        let key = &mut self.keys[key];
        if key.position.is_some() {
            key.has_event = true;
        } else if self.back_off != BackOff::Kopf || key.failures == 0 {
            key.next_at = key.next_at.min(self.clock);
        }
    }

    pub fn make_work_due(&mut self, key: usize) {
        self.keys[key].work_due.get_or_insert(self.clock);
    }

    pub fn has_work_due(&self) -> bool {
        self.keys.iter().any(|key| key.work_due.is_some())
    }

    pub fn change_owners_spec(&mut self, key: usize) {
        let owner = with(&self.keys[key].owner, json!({"spec": {"colour": format!("at {}", self.clock)}}));
        self.sim.by("alice").update(&owner);
        self.sim.by(OPERATOR);
        self.make_work_due(key);
        self.send_event(key);
    }

    pub fn failures(&self, key: usize) -> i32 {
        self.keys[key].failures
    }

    pub fn run(&mut self, seconds: f64) {
        let end = self.clock + seconds;
        loop {
            let has_free_worker =
                self.keys.iter().filter(|key| key.position.is_some()).count() < self.workers;
            let ready =
                (0..self.keys.len()).filter(|&key| has_free_worker || self.keys[key].position.is_some());
            let key = ready.min_by(|&a, &b| self.keys[a].next_at.total_cmp(&self.keys[b].next_at)).unwrap();
            let time = self.keys[key].next_at.clamp(self.clock, end);
            self.sim.wait(time - self.clock);
            self.clock = time;
            if time >= end {
                break;
            }
            self.step(key);
        }
        let waits = self.keys.iter().filter_map(|key| Some(end - key.work_due?));
        self.longest_wait = waits.fold(self.longest_wait, f64::max);
    }

    fn step(&mut self, place: usize) {
        let latency = self.latency * (0.5 + self.random());
        let (sim, key) = (&mut self.sim, &mut self.keys[place]);
        let position = key.position.unwrap_or_default();
        let Some(request) = key.requests.get(position) else {
            if let Some(due) = key.work_due.take() {
                sim.create(&widget(&format!("result{place}x{}", self.requests)));
                self.longest_wait = self.longest_wait.max(self.clock - due);
            }
            let pause = if std::mem::take(&mut key.has_event) { 0.0 } else { key.requeue_after };
            (key.position, key.failures, key.next_at) = (None, 0, self.clock + pause);
            return;
        };
        self.requests += 1;
        self.recreations += u32::from(matches!(request, Request::Create(_)));
        let is_rejected = match request {
            Request::Delete(object) => sim.get(object).is_some() && is_rejected(&sim.delete(object)),
            Request::Create(object) => is_rejected(&sim.create(object)),
            Request::NoOp(object) => is_rejected(&sim.touch(object)),
        };
        (key.position, key.next_at) = (Some(position + 1), self.clock + latency);
        if is_rejected {
            self.rejections += 1;
            self.left_missing |= key
                .requests
                .iter()
                .any(|it| matches!(it, Request::Delete(object) if sim.get(object).is_none()));
            (key.position, key.failures) = (None, key.failures + 1);
            if !std::mem::take(&mut key.has_event) || self.back_off == BackOff::Kopf {
                key.next_at += self.back_off.after(key.failures);
            }
        }
    }
}
