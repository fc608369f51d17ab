//! Makes an audit log of any size from a recorded one.
//!
//! The recording is half a minute of one tenant on a real control plane: four applications come up
//! and two roll out, while their operator reads, renews Leases and churns a little. Writes are at
//! `RequestResponse` level and reads at `Metadata`. Each repetition is a new tenant, with its own
//! namespace, uids and times, so the number of objects and findings grows with the log.

use std::io::{self, Write};
use std::time::Duration;

use flate2::read::GzDecoder;
use jiff::Timestamp;

const PERIOD: Duration = Duration::from_secs(30);
const NAMESPACE: &str = "tenant";

pub struct Corpus {
    text: Vec<u8>,
    namespaces: Vec<usize>,
    uuids: Vec<usize>,
    times: Vec<(usize, Timestamp)>,
}

impl Corpus {
    pub fn with_bodies() -> Self {
        Self::new(&recording())
    }

    /// The same traffic as a `Metadata` policy logs it.
    pub fn without_bodies() -> Self {
        let strip = |line: &str| {
            let bodies = line.find(r#","requestObject":"#).or(line.find(r#","responseObject":"#));
            let end = line.rfind(r#","requestReceivedTimestamp":"#).unwrap();
            let head = line[..bodies.unwrap_or(end)].replace("\"RequestResponse\"", "\"Metadata\"");
            [&head, &line[end..], "\n"].concat()
        };
        Self::new(&recording().lines().map(strip).collect::<String>())
    }

    fn new(text: &str) -> Self {
        let after = |key: &'static str| text.match_indices(key).map(move |(at, _)| at + key.len());
        let time = |at: usize| (at, text[at..].split('"').next().unwrap().parse().unwrap());
        let is_uuid = |at: &usize| text.as_bytes()[at + 8] == b'-' && text.as_bytes()[at + 36] == b'"';
        Self {
            text: text.into(),
            namespaces: text.match_indices(NAMESPACE).map(|(at, _)| at).collect(),
            uuids: after(r#""uid":""#).chain(after(r#""auditID":""#)).filter(is_uuid).collect(),
            times: after(r#""requestReceivedTimestamp":""#)
                .chain(after(r#""stageTimestamp":""#))
                .map(time)
                .collect(),
        }
    }

    /// Writes at least `bytes`. After `cluster_bytes`, the same namespaces come round again.
    pub fn write(&self, bytes: usize, cluster_bytes: usize, mut to: impl Write) -> io::Result<()> {
        let [repetitions, tenants] =
            [bytes, cluster_bytes].map(|bytes| u32::try_from(bytes.div_ceil(self.text.len())).unwrap());
        let mut text = self.text.clone();
        for tenant in 0..repetitions {
            let mut put = |at: usize, new: &str| text[at..at + new.len()].copy_from_slice(new.as_bytes());
            let (namespace, uuid) = (format!("t{:05}", tenant % tenants), format!("{tenant:08x}"));
            self.namespaces.iter().for_each(|&at| put(at, &namespace));
            self.uuids.iter().for_each(|&at| put(at, &uuid));
            for &(at, time) in &self.times {
                put(at, &format!("{:.6}", time + PERIOD * tenant));
            }
            to.write_all(&text)?;
        }
        Ok(())
    }
}

fn recording() -> String {
    io::read_to_string(GzDecoder::new(&include_bytes!("recorded.log.gz")[..])).unwrap()
}
