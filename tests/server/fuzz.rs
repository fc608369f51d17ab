//! Seeded mutation of reviews, through the parser, the comparison and the engine.
//!
//! `CHURNGUARD_FUZZ_CASES` and `CHURNGUARD_FUZZ_SEED` give a longer or another run.

use base64::{Engine, engine::general_purpose::STANDARD};
use churnguard::{
    compare::Stage,
    server::{Fault, Webhook},
};
use churnguard_harness::webhook::{Kind, Traffic, sample};
use futures::FutureExt;
use http_body_util::BodyExt;
use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use serde_json::{Value, json};

use crate::in_process;

const CONFIGS: [&str; 3] = ["mode: audit", "mode: enforce", "mode: strict"];
const TOKENS: [&str; 20] = [
    "{",
    "}",
    "[",
    "]",
    "\"",
    "\\",
    ",",
    ":",
    " ",
    "null",
    "true",
    "-0",
    "1e999",
    "\\ud800",
    "\\u0000",
    "\\\"",
    "é",
    "\0",
    "{}",
    "\"object\":",
];
const KEYS: [&str; 20] = [
    "",
    "a/b~c",
    "é.[x]",
    "name",
    "type",
    "metadata",
    "annotations",
    "labels",
    "managedFields",
    "ownerReferences",
    "finalizers",
    "deletionTimestamp",
    "generateName",
    "status",
    "conditions",
    "resources",
    "env",
    "volumes",
    "tolerations",
    "replicas",
];

fn odd_values() -> Vec<Value> {
    let values = json!([
        null, true, 0, -1, 1.5, 1e308, u64::MAX, "", [], {}, [[]], [null], [{}], {"": {}},
        "1000m", "1", "1e2147483647", "9999999999999999999999999999999999999999Ei", "-.5Ki", "1e-999",
        "2024-01-01T00:00:00Z", "9999-12-31T23:59:59.999999999-23:59", "0000-00-00T00:00:00Z",
        "{\"b\":1,\"a\":[2]}", "{\"a\":[2],\"b\":1}", "b\na\n", "é".repeat(300), "$(A)", "\u{1b}[2J",
        [{"name": "a"}, {"name": "a"}], [{"name": "b", "value": "x"}, {"name": 1}],
    ]);
    serde_json::from_value(values).unwrap()
}

struct Fuzzer {
    rng: TestRng,
    values: Vec<Value>,
    reviews: Vec<String>,
    webhooks: [Webhook; 3],
}

impl Fuzzer {
    fn new(stream: u8) -> Self {
        let mut seed = [stream; 32];
        seed[..8].copy_from_slice(&setting("CHURNGUARD_FUZZ_SEED", 1).to_le_bytes());
        let mut reviews = Vec::from_iter(["no-op-update", "delete", "create"].map(sample));
        let traffic = Traffic::new(5000);
        reviews.extend((0..20).map(|n| traffic.review(Kind::ALL[n / 4], n as u64)));
        Self {
            rng: TestRng::from_seed(RngAlgorithm::ChaCha, &seed),
            values: odd_values(),
            reviews,
            webhooks: CONFIGS.map(in_process::webhook),
        }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    fn review(&mut self) -> String {
        let index = self.below(self.reviews.len());
        self.reviews[index].clone()
    }

    fn damage(&mut self, bytes: &mut Vec<u8>) {
        let start = self.below(bytes.len() + 1);
        let span = start..bytes.len().min(start + self.below(24));
        match self.below(6) {
            0 => bytes.truncate(start),
            1 => drop(bytes.drain(span)),
            2 => bytes.insert(start, self.rng.random()),
            3 => drop(bytes.splice(start..start, bytes[span].to_vec())),
            _ => drop(bytes.splice(start..start, TOKENS[self.below(TOKENS.len())].bytes())),
        }
    }

    /// Walks down to a random place in a tree, and changes it.
    fn alter(&mut self, value: &mut Value) {
        let odd = self.below(self.values.len());
        let odd = self.values[odd].clone();
        match (value, self.below(12)) {
            (Value::Object(members), 0) => {
                drop(members.insert(KEYS[self.below(KEYS.len())].into(), odd));
            }
            (Value::Object(members), 1) => members.retain(|_, _| self.below(4) > 0),
            (Value::Array(items), 0..=2) => items.reverse(),
            (Value::Array(items), 3) => items.push(items.first().cloned().unwrap_or(odd)),
            (Value::Object(members), 3..) if !members.is_empty() => {
                let index = self.below(members.len());
                self.alter(members.values_mut().nth(index).unwrap());
            }
            (Value::Array(items), 5..) if !items.is_empty() => {
                let index = self.below(items.len());
                self.alter(&mut items[index]);
            }
            (value, _) => *value = odd,
        }
    }

    /// Sends `body` to both stages, and checks what must hold for any input.
    fn check(&self, mode: usize, body: &[u8]) {
        let tree = serde_json::from_slice::<Value>(body).ok();
        for stage in [Stage::Mutating, Stage::Validating] {
            let context = || format!("{} {stage:?} {}", CONFIGS[mode], String::from_utf8_lossy(body));
            let (head, answer) = self.webhooks[mode].review(stage, body, None).into_parts();
            let answer = answer.collect().now_or_never().unwrap().unwrap().to_bytes();
            if head.status.is_client_error() {
                let uid = tree.as_ref().and_then(|tree| tree["request"]["uid"].as_str());
                assert!(uid.is_none_or(str::is_empty), "refused: {}", context());
                continue;
            }
            let response = &serde_json::from_slice::<Value>(&answer).unwrap()["response"];
            let cause = &response["auditAnnotations"]["cause"];
            assert_ne!(*cause, Fault::Internal.to_string(), "{}", context());
            let Some(request) = tree.as_ref().map(|tree| &tree["request"]) else {
                continue;
            };
            assert_ne!(*cause, Fault::Syntax.to_string(), "{}", context());
            if response["allowed"] != true {
                let repeats = match request["operation"].as_str() {
                    Some("UPDATE") => content(&request["object"]) == content(&request["oldObject"]),
                    operation => operation == Some("DELETE"),
                };
                assert!(mode > 0 && repeats, "rejected: {}", context());
            }
            if let Some(patch) = response["patch"].as_str() {
                let patch: json_patch::Patch =
                    serde_json::from_slice(&STANDARD.decode(patch).unwrap()).unwrap();
                let applied = json_patch::patch(&mut request["object"].clone(), &patch);
                assert!(applied.is_ok(), "{patch} does not apply: {}", context());
            }
        }
    }
}

/// The parts of an object in which a change is a change, whatever its kind.
fn content(object: &Value) -> [&Value; 3] {
    [&object["spec"], &object["data"], &object["status"]]
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn damaged_bytes() {
    let mut fuzzer = Fuzzer::new(1);
    for _ in 0..setting("CHURNGUARD_FUZZ_CASES", 600) {
        let mut body = fuzzer.review().into_bytes();
        for _ in 0..=fuzzer.below(3) {
            fuzzer.damage(&mut body);
        }
        let mode = fuzzer.below(CONFIGS.len());
        fuzzer.check(mode, &body);
    }
}

/// Valid JSON of unexpected shapes, repeated so that findings, breakers and patches come into play.
#[test]
fn odd_objects_in_loops() {
    let mut fuzzer = Fuzzer::new(2);
    for case in 0..setting("CHURNGUARD_FUZZ_CASES", 600) / 8 {
        let mut review: Value = serde_json::from_str(&fuzzer.review()).unwrap();
        let request = &review["request"];
        let sides = [&request["object"], &request["oldObject"]];
        let mut first = sides.into_iter().find(|side| side.is_object()).unwrap().clone();
        first["metadata"]["name"] = format!("case-{case}").into();
        for _ in 0..fuzzer.below(6) {
            fuzzer.alter(&mut first);
        }
        let mut second = first.clone();
        for _ in 0..fuzzer.below(3) {
            fuzzer.alter(&mut second);
        }
        let (mode, recreates) = (fuzzer.below(CONFIGS.len()), fuzzer.below(3) == 0);
        for turn in 0..16 {
            std::mem::swap(&mut first, &mut second);
            let (mut old, mut new) = (first.clone(), second.clone());
            let (operation, stamp, serial) = match (recreates, turn % 2) {
                (false, _) => ("UPDATE", "resourceVersion", turn),
                (true, 0) => ("DELETE", "uid", turn),
                (true, _) => ("CREATE", "uid", turn + 1),
            };
            for object in [&mut old, &mut new] {
                if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                    metadata.insert(stamp.into(), (case * 100 + serial).to_string().into());
                }
            }
            let request = &mut review["request"];
            request["operation"] = operation.into();
            request["oldObject"] = if operation == "CREATE" { Value::Null } else { old };
            request["object"] = if operation == "DELETE" { Value::Null } else { new };
            fuzzer.check(mode, review.to_string().as_bytes());
        }
    }
}
