//! Recognises, without parsing it, an event that is laid out as the server writes it and that ends
//! no write of any concern. Most of a log is such events.

use std::sync::LazyLock;

use memchr::memchr;
use memchr::memmem::FinderRev;

use super::event::{Parsed, ends_write};
use crate::policy::Watch;

/// How an API server begins every event.
const OPENING: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#;
/// From the end, since an object's body comes before the time and may hold the same key.
static FIND_TIME: LazyLock<FinderRev<'_>> = LazyLock::new(|| FinderRev::new(br#""stageTimestamp":""#));
/// No configuration watches a resource that this one does not.
static WIDEST: LazyLock<Watch> = LazyLock::new(Watch::default);

pub fn skim(text: &[u8]) -> Option<Parsed<'static, 'static>> {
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
        Parsed::Other
    } else if is_noise(uri)? {
        Parsed::Noise
    } else {
        return None;
    };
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
