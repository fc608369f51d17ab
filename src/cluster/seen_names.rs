//! Publishes the names that the guard has seen on its Lease, which is renewed anyway: a quiet cluster gets no new write.
//!
//! They are JSON, in gzip and base64. Names repeat each other so much that this takes a small part of the room.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use crate::report::Seen;

const ANNOTATION: &str = "churnguard.dev/seen";
/// Every renewal stores them again.
const MAX_BYTES: usize = 16 << 10;
const MAX_DECODED_BYTES: u64 = 4 << 20;

/// The names on a Lease. One that has none, or none that can be read, gives an incomplete set.
pub fn read(lease: &Lease) -> Seen {
    let decoded = lease.annotations().get(ANNOTATION).and_then(|text| {
        let gzip = BASE64_STANDARD.decode(text).ok()?;
        let mut json = Vec::new();
        GzDecoder::new(&*gzip).take(MAX_DECODED_BYTES).read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    });
    decoded.unwrap_or_else(|| Seen { complete: false, ..Seen::default() })
}

fn encode(seen: &Seen) -> Option<String> {
    let (json, mut gzip) = (serde_json::to_vec(seen).ok()?, Vec::new());
    GzEncoder::new(&*json, Compression::default()).read_to_end(&mut gzip).ok()?;
    let text = BASE64_STANDARD.encode(gzip);
    (text.len() <= MAX_BYTES && json.len() as u64 <= MAX_DECODED_BYTES).then_some(text)
}

#[derive(Default)]
pub struct SeenPublisher {
    /// What earlier holders had seen. Without it, a handover would make every idle controller unknown.
    inherited: Seen,
    /// The engine's names as last encoded, and the text that came of them.
    encoded: Option<(Seen, String)>,
}

impl SeenPublisher {
    pub fn inherit(&mut self, lease: &Lease) {
        if lease.annotations().contains_key(ANNOTATION) {
            *self = Self { inherited: read(lease), encoded: None };
        }
    }

    pub fn write(&mut self, own: Seen, lease: &mut Lease) {
        let (own, text) = self.encoded.take().filter(|(before, _)| *before == own).unwrap_or_else(|| {
            let text = self.fit(own.clone());
            (own, text)
        });
        lease.annotations_mut().insert(ANNOTATION.into(), text.clone());
        self.encoded = Some((own, text));
    }

    /// Past the limit, the inherited names go first, and then the namespaces, which most readers can list themselves.
    fn fit(&mut self, mut own: Seen) -> String {
        let mut all = own.clone();
        all.extend(self.inherited.clone());
        if let Some(text) = encode(&all) {
            return text;
        }
        self.inherited = Seen { complete: false, ..Seen::default() };
        own.complete = false;
        loop {
            if let Some(text) = encode(&own) {
                return text;
            }
            let names = if !own.namespaces.is_empty() {
                &mut own.namespaces
            } else if own.controllers.len() > own.resources.len() {
                &mut own.controllers
            } else {
                &mut own.resources
            };
            *names = names.iter().take(names.len() / 2).cloned().collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::names::digest;

    fn controllers(names: impl IntoIterator<Item = String>) -> Seen {
        Seen { controllers: names.into_iter().collect(), ..Seen::default() }
    }

    #[test]
    fn names_outlast_a_handover() {
        let mut lease = Lease::default();
        assert!(!read(&lease).complete);
        for name in ["first", "second"] {
            let mut holder = SeenPublisher::default();
            holder.inherit(&lease);
            holder.write(controllers([name.into()]), &mut lease);
        }
        assert_eq!(read(&lease), controllers(["first".into(), "second".into()]));
    }

    #[test]
    fn controllers_are_the_last_to_be_left_out() {
        let random = |count: u32| (0..count).map(|number| digest(&number.to_string()));
        let accounts = random(1_000).map(|team| format!("system:serviceaccount:{team}:operator"));
        let seen = Seen { namespaces: random(4_000).collect(), ..controllers(accounts) };
        let mut lease = Lease::default();
        SeenPublisher::default().write(seen.clone(), &mut lease);
        assert!(lease.annotations()[ANNOTATION].len() <= MAX_BYTES);
        let published = read(&lease);
        assert_eq!((published.controllers, published.complete), (seen.controllers, false));
    }
}
