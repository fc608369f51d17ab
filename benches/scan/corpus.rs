//! Makes an audit log of any size from a recorded one.
//!
//! The recording is half a minute of one tenant on a real control plane: four applications come up
//! and two roll out, while their operator reads, renews Leases and churns a little. Writes are at
//! `RequestResponse` level and reads at `Metadata`. Each repetition is a new tenant, with its own
//! namespace, uids and times, so the number of objects and findings grows with the log.

use std::io::{self, Write};
use std::time::Duration;

use churnguard_harness::exports::{Document, Export};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde_json::Value;

const PERIOD: Duration = Duration::from_secs(30);
const TIME: &str = "xxxx-xx-xxTxx:xx:xx.xxxxxxZ";
const NAMESPACE: &str = "tenant";

pub struct Corpus {
    document: Document,
    namespaces: Vec<usize>,
    uuids: Vec<usize>,
    times: Vec<(usize, Timestamp)>,
}

impl Corpus {
    pub fn with_bodies() -> Self {
        Self::of_lines(recording())
    }

    pub fn exported(export: Export) -> Self {
        Self::new(export.document(&recording(), "cluster"))
    }

    /// Only the events that must be judged: no reads, Leases or Events.
    pub fn only_writes() -> Self {
        let is_judged = |line: &&str| {
            let event: Value = serde_json::from_str(line).unwrap();
            let resource = event["objectRef"]["resource"].as_str().unwrap_or_default();
            event["responseObject"].is_object() && !matches!(resource, "leases" | "events")
        };
        Self::of_lines(recording().split_inclusive('\n').filter(is_judged).collect())
    }

    /// The same traffic as a `Metadata` policy logs it.
    pub fn without_bodies() -> Self {
        let strip = |line: &str| {
            let bodies = line.find(r#","requestObject":"#).or(line.find(r#","responseObject":"#));
            let end = line.rfind(r#","requestReceivedTimestamp":"#).unwrap();
            let head = line[..bodies.unwrap_or(end)].replace("\"RequestResponse\"", "\"Metadata\"");
            [&head, &line[end..], "\n"].concat()
        };
        Self::of_lines(recording().lines().map(strip).collect())
    }

    fn of_lines(body: String) -> Self {
        Self::new(Document { head: String::new(), body, separator: "", tail: "" })
    }

    fn new(document: Document) -> Self {
        let text = &document.body;
        // In a shape, `x` stands for a hexadecimal digit.
        let places = |shape: &'static str| {
            let fits =
                |(byte, wanted): (&u8, u8)| *byte == wanted || wanted == b'x' && byte.is_ascii_hexdigit();
            let windows = text.as_bytes().windows(shape.len()).enumerate();
            windows.filter(move |(_, window)| window.iter().zip(shape.bytes()).all(fits)).map(|(at, _)| at)
        };
        Self {
            namespaces: text.match_indices(NAMESPACE).map(|(at, _)| at).collect(),
            uuids: places("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx").collect(),
            times: places(TIME).map(|at| (at, text[at..at + TIME.len()].parse().unwrap())).collect(),
            document,
        }
    }

    /// Writes at least `bytes`. After `cluster_bytes`, the same namespaces come round again.
    pub fn write(&self, bytes: usize, cluster_bytes: usize, mut to: impl Write) -> io::Result<()> {
        let Document { head, body, separator, tail } = &self.document;
        let [repetitions, tenants] =
            [bytes, cluster_bytes].map(|bytes| u32::try_from(bytes.div_ceil(body.len())).unwrap());
        let mut text = body.clone().into_bytes();
        for tenant in 0..repetitions {
            let mut put = |at: usize, new: &str| text[at..at + new.len()].copy_from_slice(new.as_bytes());
            let (namespace, uuid) = (format!("t{:05}", tenant % tenants), format!("{tenant:08x}"));
            self.namespaces.iter().for_each(|&at| put(at, &namespace));
            self.uuids.iter().for_each(|&at| put(at, &uuid));
            for &(at, time) in &self.times {
                put(at, &format!("{:.6}", time + PERIOD * tenant));
            }
            to.write_all(if tenant == 0 { head } else { *separator }.as_bytes())?;
            to.write_all(&text)?;
        }
        to.write_all(tail.as_bytes())
    }
}

fn recording() -> String {
    io::read_to_string(GzDecoder::new(&include_bytes!("recorded.log.gz")[..])).unwrap()
}
