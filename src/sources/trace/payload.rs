//! A body as it crossed the wire, and reading it as JSON whatever its encoding.

use std::io::Read as _;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::protobuf;
use crate::compare::{Json, SentFormat};
use crate::replay::ObjectText;

/// The most of one body that is read, before and after gzip. An API server stores no object over 3 MiB.
pub const LARGEST_READ: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
    Protobuf,
    Unknown,
}

/// What the headers say of a body.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub syntax: Syntax,
    pub gzip: bool,
    pub format: SentFormat,
}

impl Encoding {
    pub fn of(headers: &HeaderMap) -> Self {
        let content_type =
            headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let (syntax, format) = match media_type.trim_start_matches("application/") {
            "" | "json" => (Syntax::Json, SentFormat::Object),
            "yaml" => (Syntax::Yaml, SentFormat::Object),
            "vnd.kubernetes.protobuf" => (Syntax::Protobuf, SentFormat::Object),
            "merge-patch+json" => (Syntax::Json, SentFormat::MergePatch),
            "strategic-merge-patch+json" => (Syntax::Json, SentFormat::StrategicMergePatch),
            "json-patch+json" => (Syntax::Json, SentFormat::JsonPatch),
            "apply-patch+yaml" => (Syntax::Yaml, SentFormat::Apply),
            _ => (Syntax::Unknown, SentFormat::Object),
        };
        Self { syntax, format, gzip: headers.get(CONTENT_ENCODING).is_some_and(|value| value == "gzip") }
    }
}

/// It has no `Debug`, since it may be a Secret.
pub struct Payload {
    pub encoding: Encoding,
    /// `None` if it was larger than [`LARGEST_READ`].
    pub bytes: Option<Bytes>,
}

impl Payload {
    pub fn len(&self) -> usize {
        self.bytes.as_ref().map_or(0, Bytes::len)
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.as_ref().is_some_and(Bytes::is_empty)
    }

    /// `None` if it cannot be read.
    pub fn json(&self) -> Option<ObjectText> {
        let mut bytes = self.bytes.clone()?;
        if self.encoding.gzip {
            let mut inflated = Vec::new();
            MultiGzDecoder::new(&*bytes).take(LARGEST_READ as u64).read_to_end(&mut inflated).ok()?;
            bytes = Some(inflated).filter(|it| it.len() < LARGEST_READ)?.into();
        }
        let text = || str::from_utf8(&bytes).ok().map(|text| text.trim_start_matches('\u{feff}'));
        let json = |text: String| ObjectText::try_from(text).ok();
        match self.encoding.syntax {
            Syntax::Json => json(text()?.into()),
            // Most clients send JSON, which is YAML too and far quicker to read.
            Syntax::Yaml => json(text()?.into()).or_else(|| json(yaml_to_json(text()?)?)),
            Syntax::Protobuf => json(protobuf::to_json(&bytes)?),
            Syntax::Unknown => None,
        }
    }

    /// The type of the watch event that this is, and its object.
    pub fn watch_event(&self) -> Option<(String, ObjectText)> {
        let bytes = self.bytes.as_ref()?;
        let (change, object) = if self.encoding.syntax == Syntax::Protobuf {
            protobuf::watch_event(bytes.clone())?
        } else {
            let event = Json::parse(str::from_utf8(bytes).ok()?)?;
            (event.word("type").into(), event.get("object")?.text().into())
        };
        Some((change, object.try_into().ok()?))
    }
}

fn yaml_to_json(text: &str) -> Option<String> {
    serde_saphyr::from_str::<serde_json::Value>(text).ok().map(|value| value.to_string())
}
