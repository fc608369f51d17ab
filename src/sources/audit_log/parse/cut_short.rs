//! Saves what it can of an event that a platform cut off at a size limit.
//!
//! The server writes who did what to which object, then the bodies, then the times and annotations.

use jiff::Timestamp;
use memchr::{memchr, memmem};

/// The event without what is incomplete. If it was cut off in a body, it gets its wrapper's `time`.
pub fn complete(text: &[u8], time: Option<Timestamp>) -> Option<Vec<u8>> {
    const LAST_TIME: &[u8] = br#","stageTimestamp":""#;
    let after_times = || {
        let value = memmem::rfind(text, LAST_TIME)? + LAST_TIME.len();
        Some([&text[..=value + memchr(b'"', &text[value..])?], b"}"].concat())
    };
    let before_bodies = || {
        let keys = [r#","requestObject":"#, r#","responseObject":"#];
        let body = keys.into_iter().find_map(|key| memmem::find(text, key.as_bytes()))?;
        let times = format!(r#","requestReceivedTimestamp":"{0}","stageTimestamp":"{0}"}}"#, time?);
        Some([&text[..body], times.as_bytes()].concat())
    };
    after_times().or_else(before_bodies)
}
