//! Finds the `audit.k8s.io` events on one line, which is nearly always one.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memchr;
use memchr::memmem::{Finder, FinderRev};
use serde::Deserialize;
use sonic_rs::LazyValue;

use crate::policy::Watch;
use crate::sources::audit_log::logged_write::AuditLevel;

/// How an API server begins every event.
const OPENING: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#;
static FIND_OPENING: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(OPENING));
/// From the end, since an object's body comes before the time and may hold the same key.
static FIND_TIME: LazyLock<FinderRev<'_>> = LazyLock::new(|| FinderRev::new(br#""stageTimestamp":""#));
/// No configuration watches a resource that this one does not.
static WIDEST: LazyLock<Watch> = LazyLock::new(Watch::default);

#[allow(
    clippy::large_enum_variant,
    reason = "one exists at a time, and a box would cost an allocation a line"
)]
pub enum Found<'a> {
    NotAnEvent,
    /// A read, or a stage of a request that is not its last, with the time when it was logged.
    Other(Timestamp),
    /// The last stage of a write to a resource that is never watched, such as a Lease.
    Noise(Timestamp),
    /// The last stage of a write.
    Write(AuditEvent<'a>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent<'a> {
    pub level: AuditLevel,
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
    pub object_ref: Option<LoggedRef<'a>>,
    #[serde(borrow)]
    pub response_status: Option<ResponseStatus<'a>>,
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
pub struct LoggedRef<'a> {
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
pub struct ResponseStatus<'a> {
    pub code: u16,
    #[serde(borrow)]
    pub reason: Cow<'a, str>,
    pub details: Option<Details>,
}

#[derive(Deserialize)]
pub struct Details {
    /// Of a DELETE, the uid that went.
    pub uid: Option<String>,
}

impl AuditEvent<'_> {
    pub fn logged(&self) -> Timestamp {
        self.stage_timestamp.unwrap_or(self.request_received_timestamp)
    }
}

/// Reads one line. Whatever comes before the event, such as a node's name or a time, is passed over.
pub fn parse(line: &[u8]) -> impl Iterator<Item = Found<'_>> {
    let line = line.trim_ascii();
    let whole = memchr(b'{', line).and_then(|brace| {
        let text = &line[brace..];
        skim(text).or_else(|| sonic_rs::from_slice(text).ok().map(classify))
    });
    let pieces = (whole.is_none() && !line.is_empty()).then(|| pieces(line));
    whole.into_iter().chain(pieces.into_iter().flatten())
}

/// Takes apart a line that is more than one event. A server that died in mid-line starts its next
/// event on that same line, and some exports wrap events, or separate them with tabs.
fn pieces(line: &[u8]) -> impl Iterator<Item = Found<'_>> {
    let mut starts = FIND_OPENING.find_iter(line).peekable();
    let none = starts.peek().is_none().then_some(Found::NotAnEvent);
    let events = std::iter::from_fn(move || {
        let text = &line[starts.next()?..starts.peek().copied().unwrap_or(line.len())];
        let event = sonic_rs::Deserializer::from_slice(text).deserialize();
        Some(event.map_or(Found::NotAnEvent, classify))
    });
    none.into_iter().chain(events)
}

fn classify(event: AuditEvent<'_>) -> Found<'_> {
    if ends_write(event.stage.as_bytes(), event.verb.as_bytes()) {
        Found::Write(event)
    } else {
        Found::Other(event.logged())
    }
}

fn ends_write(stage: &[u8], verb: &[u8]) -> bool {
    stage == b"ResponseComplete"
        && matches!(verb, b"create" | b"update" | b"patch" | b"delete" | b"deletecollection")
}

/// Recognises, without parsing it, an event that is laid out as the server writes it and that ends
/// no write of any concern. Most of a log is such events.
fn skim(text: &[u8]) -> Option<Found<'_>> {
    let mut rest = text.strip_prefix(OPENING)?;
    let mut member = |opening: &[u8]| {
        let (value, after) = up_to_quote(rest.strip_prefix(opening)?)?;
        rest = after;
        Some(value)
    };
    member(br#","level":""#)?;
    member(br#","auditID":""#)?;
    let stage = member(br#","stage":""#)?;
    let uri = member(br#","requestURI":""#)?;
    let verb = member(br#","verb":""#)?;
    let found = if !ends_write(stage, verb) {
        Found::Other
    } else if is_noise(uri)? {
        Found::Noise
    } else {
        return None;
    };
    if !rest.ends_with(b"}") || FIND_OPENING.find(rest).is_some() {
        return None;
    }
    let at = FIND_TIME.rfind(rest)? + FIND_TIME.needle().len();
    let (time, _) = up_to_quote(&rest[at..])?;
    Some(found(std::str::from_utf8(time).ok()?.parse().ok()?))
}

/// Whether the path is that of a resource that is never watched.
fn is_noise(uri: &[u8]) -> Option<bool> {
    let path = std::str::from_utf8(uri).ok()?.split('?').next()?;
    let (group, rest) = match path.strip_prefix("/apis/") {
        Some(rest) => rest.split_once('/')?,
        None => ("", path.strip_prefix("/api/")?),
    };
    let mut after_version = rest.split('/').skip(1);
    let resource = match after_version.next()? {
        "namespaces" => after_version.nth(1)?,
        resource => resource,
    };
    Some(!WIDEST.covers_resource(group, resource, ""))
}

fn up_to_quote(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr(b'"', text)?;
    Some((&text[..at], &text[at + 1..]))
}
