//! Finds the `audit.k8s.io` event on one line.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memchr;
use memchr::memmem::Finder;
use serde::Deserialize;
use sonic_rs::LazyValue;

use super::record::Level;

/// How an API server begins every event.
const OPENING: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#;
static FIND_OPENING: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(OPENING));
static FIND_TIME: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br#""stageTimestamp":""#));

#[allow(
    clippy::large_enum_variant,
    reason = "one exists at a time, and a box would cost an allocation a line"
)]
pub enum Line<'a> {
    Blank,
    NotAnEvent,
    /// A read, or a stage of a request that is not its last, with the time when it was logged.
    Other(Timestamp),
    /// The last stage of a write.
    Write(Event<'a>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    pub level: Level,
    #[serde(borrow, rename = "auditID")]
    pub audit_id: Cow<'a, str>,
    #[serde(borrow)]
    stage: Cow<'a, str>,
    #[serde(borrow, default, rename = "requestURI")]
    pub request_uri: Cow<'a, str>,
    #[serde(borrow)]
    pub verb: Cow<'a, str>,
    #[serde(borrow)]
    pub user: User<'a>,
    #[serde(borrow)]
    pub impersonated_user: Option<User<'a>>,
    #[serde(borrow, default)]
    pub user_agent: Cow<'a, str>,
    #[serde(borrow)]
    pub object_ref: Option<ObjectRef<'a>>,
    #[serde(borrow)]
    pub response_status: Option<Status<'a>>,
    #[serde(borrow)]
    pub request_object: Option<LazyValue<'a>>,
    #[serde(borrow)]
    pub response_object: Option<LazyValue<'a>>,
    pub request_received_timestamp: Timestamp,
    stage_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct User<'a> {
    #[serde(borrow, default)]
    pub username: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef<'a> {
    #[serde(borrow)]
    pub api_group: Cow<'a, str>,
    #[serde(borrow)]
    pub resource: Cow<'a, str>,
    #[serde(borrow)]
    pub subresource: Cow<'a, str>,
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status<'a> {
    pub code: u16,
    #[serde(borrow)]
    pub reason: Cow<'a, str>,
    /// Of a DELETE, it names the uid that went.
    #[serde(borrow)]
    pub details: Option<ObjectRef<'a>>,
}

impl Event<'_> {
    pub fn logged(&self) -> Timestamp {
        self.stage_timestamp
            .unwrap_or(self.request_received_timestamp)
    }
}

/// Reads one line. Whatever comes before the event, such as a node's name or a time, is passed over.
pub fn parse(line: &[u8]) -> Line<'_> {
    let line = line.trim_ascii();
    let Some(brace) = memchr(b'{', line) else {
        return if line.is_empty() {
            Line::Blank
        } else {
            Line::NotAnEvent
        };
    };
    let text = &line[brace..];
    // A server that died in mid-line starts its next event on that same line.
    let last_opening = || {
        let at = FIND_OPENING.find_iter(&text[1..]).last()?;
        event(&text[1 + at..])
    };
    event(text)
        .or_else(last_opening)
        .unwrap_or(Line::NotAnEvent)
}

fn event(text: &[u8]) -> Option<Line<'_>> {
    if let Some(logged) = skim(text) {
        return Some(Line::Other(logged));
    }
    let event: Event<'_> = sonic_rs::from_slice(text).ok()?;
    Some(
        if ends_write(event.stage.as_bytes(), event.verb.as_bytes()) {
            Line::Write(event)
        } else {
            Line::Other(event.logged())
        },
    )
}

fn ends_write(stage: &[u8], verb: &[u8]) -> bool {
    stage == b"ResponseComplete"
        && matches!(
            verb,
            b"create" | b"update" | b"patch" | b"delete" | b"deletecollection"
        )
}

/// Recognises, without parsing it, an event that is laid out as the server writes it and that ends
/// no write. Most of a log is such events.
fn skim(text: &[u8]) -> Option<Timestamp> {
    let mut rest = text.strip_prefix(OPENING)?;
    let mut member = |opening: &[u8]| {
        let (value, after) = up_to_quote(rest.strip_prefix(opening)?)?;
        rest = after;
        Some(value)
    };
    member(br#","level":""#)?;
    member(br#","auditID":""#)?;
    let stage = member(br#","stage":""#)?;
    member(br#","requestURI":""#)?;
    let verb = member(br#","verb":""#)?;
    if ends_write(stage, verb) || !rest.ends_with(b"}") || FIND_OPENING.find(rest).is_some() {
        return None;
    }
    let at = FIND_TIME.find(rest)? + FIND_TIME.needle().len();
    let (time, _) = up_to_quote(&rest[at..])?;
    std::str::from_utf8(time).ok()?.parse().ok()
}

fn up_to_quote(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr(b'"', text)?;
    Some((&text[..at], &text[at + 1..]))
}
