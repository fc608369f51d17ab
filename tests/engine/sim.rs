//! Sends writes through both admission stages of an engine, on a clock that the test moves.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::time::Duration;

use churnguard::compare::Json;
use churnguard::engine::{Decision, Engine, Now, Operation, Outcome, RequestDetails, Target, Write, Writer};
use churnguard::policy::Config;
use churnguard::report::{Finding, Verdict};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

pub const OPERATOR: &str = "system:serviceaccount:shop:operator";
pub const OTHER: &str = "system:serviceaccount:shop:other";

/// Seeded, so that a failure repeats.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

pub struct Sim {
    pub engine: Engine,
    pub now: Now,
    pub user: &'static str,
    pub manager: Option<&'static str>,
    pub subresource: &'static str,
    pub dry_run: bool,
    /// All that the engine has said, as text.
    pub said: String,
    stored: BTreeMap<String, Value>,
    version: u64,
}

pub fn is_rejected(decision: &Decision) -> bool {
    matches!(decision.outcome, Outcome::Rejected(_))
}

fn key(object: &Value) -> String {
    format!("{} {} {}", object["kind"], object["metadata"]["namespace"], object["metadata"]["name"])
}

impl Sim {
    pub fn new(config: &str) -> Self {
        let engine = Engine::new(Config::parse(config).unwrap(), [7; 16]);
        engine.set_validators(Some(Vec::new()));
        Self {
            engine,
            now: Now::at("2027-01-01T00:00:00Z".parse().unwrap()),
            user: OPERATOR,
            manager: None,
            subresource: "",
            dry_run: false,
            said: String::new(),
            stored: BTreeMap::new(),
            version: 0,
        }
    }

    pub fn enforcing() -> Self {
        Self::new("mode: enforce")
    }

    pub fn by(&mut self, user: &'static str) -> &mut Self {
        self.user = user;
        self
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        let time = Duration::from_secs_f64(seconds);
        self.now = Now { wall: self.now.wall + time, steady: self.now.steady + time };
        self
    }

    pub fn get(&self, object: &Value) -> Option<&Value> {
        self.stored.get(&key(object))
    }

    /// Stores an object unseen by the engine.
    pub fn plant(&mut self, object: &Value) {
        let mut object = object.clone();
        self.version += 1;
        let uid = self
            .get(&object)
            .map_or(json!(format!("uid-{}", self.version)), |old| old["metadata"]["uid"].clone());
        object["metadata"]["uid"] = uid;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        self.stored.insert(key(&object), object);
    }

    pub fn create(&mut self, object: &Value) -> Decision {
        let mut new = object.clone();
        let decision = self.admit(None, Some(&mut new));
        if !self.dry_run && !is_rejected(&decision) && self.get(object).is_none() {
            self.plant(&new);
        }
        decision
    }

    pub fn update(&mut self, object: &Value) -> Decision {
        let (old, mut new) = (self.get(object).expect("it exists").clone(), object.clone());
        for field in ["uid", "resourceVersion"] {
            new["metadata"][field] = old["metadata"][field].clone();
        }
        let decision = self.admit(Some(&old), Some(&mut new));
        // The server reads a null in metadata as absence.
        new["metadata"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
        if !self.dry_run && !is_rejected(&decision) && new != old {
            self.plant(&new);
        }
        decision
    }

    /// Writes back what is stored.
    pub fn touch(&mut self, object: &Value) -> Decision {
        self.update(&self.get(object).expect("it exists").clone())
    }

    pub fn delete(&mut self, object: &Value) -> Decision {
        let old = self.get(object).expect("it exists").clone();
        let decision = self.admit(Some(&old), None);
        if !self.dry_run && !is_rejected(&decision) {
            self.stored.remove(&key(object));
        }
        decision
    }

    /// The decision on the CREATE, or `None` if the DELETE is rejected.
    pub fn recreate(&mut self, object: &Value) -> Option<Decision> {
        (!is_rejected(&self.delete(object))).then(|| self.wait(0.01).create(object))
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.engine.report(self.now).findings
    }

    #[track_caller]
    pub fn only_finding(&self) -> Finding {
        let mut findings = self.findings();
        assert_eq!(findings.len(), 1, "{findings:#?}");
        findings.remove(0)
    }

    /// A write that gets no decision reads as an unexamined one.
    pub fn admit(&mut self, old: Option<&Value>, mut new: Option<&mut Value>) -> Decision {
        if let Some(patch) = self.with_write(old, new.as_deref(), |write| self.engine.mutate(write, self.now))
        {
            let patch: json_patch::Patch = serde_json::from_str(&patch.0).unwrap();
            json_patch::patch(new.as_mut().unwrap(), &patch).expect("every patch applies");
        }
        let decision = self.with_write(old, new.as_deref(), |write| self.engine.decide(write, self.now));
        if let Some(decision) =
            decision.as_ref().filter(|decision| **decision != Decision::plain(decision.verdict))
        {
            writeln!(self.said, "{decision:?}").unwrap();
        }
        decision.unwrap_or(Decision::plain(Verdict::Unexamined))
    }

    fn with_write<R>(
        &self,
        old: Option<&Value>,
        new: Option<&Value>,
        call: impl FnOnce(&Write<'_>) -> R,
    ) -> R {
        let object = old.or(new).unwrap();
        let resource = object["kind"].as_str().unwrap().to_lowercase() + "s";
        let texts = [old, new].map(|object| object.map(Value::to_string));
        let operation = match texts.each_ref().map(|text| text.as_deref().and_then(Json::parse)) {
            [Some(old), Some(new)] => Operation::Update { old, new },
            [Some(old), None] => Operation::Delete { old },
            [None, new] => Operation::Create { new: new.unwrap() },
        };
        call(&Write {
            writer: Writer { user: self.user, field_manager: self.manager, user_agent: None },
            target: Target {
                group: object["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group),
                resource: &resource,
                subresource: self.subresource,
                namespace: object["metadata"]["namespace"].as_str().unwrap_or_default(),
                name: "",
            },
            operation,
            dry_run: self.dry_run,
            details: RequestDetails::default(),
        })
    }
}
