//! Turns Kubernetes' protobuf into the JSON that the API server would have written for the same object.
//!
//! Fields that the schema does not know are skipped. A field that JSON would give as `null` is left out.

#[cfg(test)]
mod fuzz;
mod schema;

use std::io::Write as _;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use prost_reflect::{DynamicMessage, Value};

use crate::compare::MAX_DEPTH;
use schema::{Cardinality, FieldSchema, JsonName, MessageSchema, ValueType};

const MAGIC: &[u8] = b"k8s\0";

/// What follows the magic number: `runtime.Unknown`.
#[derive(Message)]
struct TypedMessage {
    #[prost(message, required, tag = "1")]
    type_meta: TypeMeta,
    #[prost(bytes = "bytes", tag = "2")]
    raw: Bytes,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "1")]
    api_version: String,
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct MapEntry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

#[derive(Message)]
struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

#[derive(Message)]
struct IntOrString {
    #[prost(bool, tag = "1")]
    is_string: bool,
    #[prost(int32, tag = "2")]
    int: i32,
    #[prost(string, tag = "3")]
    string: String,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = "1")]
    r#type: String,
    #[prost(message, required, tag = "2")]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = "1")]
    raw: Bytes,
}

/// `None` if `body` is malformed, or of a kind that the schema does not have.
pub fn to_json(body: &Bytes) -> Option<String> {
    let TypedMessage { type_meta, raw } = Message::decode(body.slice_ref(body.strip_prefix(MAGIC)?)).ok()?;
    let TypeMeta { api_version, kind } = type_meta;
    // `Status` and `DeleteOptions` are sent under the API version of any group.
    let schema = MessageSchema::named(&format!("{api_version}/{kind}"))
        .or_else(|| MessageSchema::named(&format!("meta.k8s.io/v1/{kind}")))?;
    let mut json = JsonWriter { text: Vec::with_capacity(raw.len() * 3 / 2), depth: 0 };
    json.text.push(b'{');
    for (key, value) in [("kind", &kind), ("apiVersion", &api_version)] {
        json.key(key)?;
        json.plain(value)?;
    }
    json.members(schema, raw)?;
    json.text.push(b'}');
    String::from_utf8(json.text).ok()
}

/// The type of a watch event, and its object as JSON.
pub fn watch_event(frame: Bytes) -> Option<(String, String)> {
    let event = WatchEvent::decode(frame).ok()?;
    Some((event.r#type, to_json(&event.object.raw)?))
}

struct JsonWriter {
    text: Vec<u8>,
    depth: usize,
}

impl JsonWriter {
    fn plain(&mut self, value: &(impl serde::Serialize + ?Sized)) -> Option<()> {
        serde_json::to_writer(&mut self.text, value).ok()
    }

    fn separate(&mut self) {
        if !matches!(self.text.last(), Some(b'{' | b'[')) {
            self.text.push(b',');
        }
    }

    fn key(&mut self, key: &str) -> Option<()> {
        self.separate();
        self.plain(key)?;
        self.text.push(b':');
        Some(())
    }

    fn message(&mut self, schema: &MessageSchema, bytes: Bytes) -> Option<()> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        if schema.fields.first().is_some_and(|field| field.name == JsonName::WholeMessage) {
            let message = DynamicMessage::decode(schema.descriptor.clone(), bytes).ok()?;
            match schema.fields.iter().find(|field| message.has_field_by_number(field.number)) {
                Some(field) => self.field(field, &*message.get_field_by_number(field.number)?)?,
                None => self.text.extend(b"null"),
            }
        } else {
            self.text.push(b'{');
            self.members(schema, bytes)?;
            self.text.push(b'}');
        }
        self.depth -= 1;
        Some(())
    }

    fn members(&mut self, schema: &MessageSchema, bytes: Bytes) -> Option<()> {
        let mut message = DynamicMessage::decode(schema.descriptor.clone(), bytes).ok()?;
        for field in &schema.fields {
            // Go writes `""` and 0 for every unset field that is not a pointer.
            let value = message.take_field_by_number(field.number);
            let Some(value) = value.filter(|value| !(field.omits_zero && is_zero(value))) else {
                continue;
            };
            match (field.name, &field.value) {
                (JsonName::Inline, ValueType::Message(name)) => {
                    self.members(MessageSchema::named(name)?, value.as_bytes()?.clone())?;
                }
                (JsonName::Member(name), _) => {
                    let before = self.text.len();
                    self.key(name)?;
                    self.field(field, &value)?;
                    if self.text.ends_with(b":null") {
                        self.text.truncate(before);
                    }
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn field(&mut self, field: &FieldSchema, value: &Value) -> Option<()> {
        match field.cardinality {
            Cardinality::Single => self.value(&field.value, value)?,
            Cardinality::List => {
                self.text.push(b'[');
                for item in value.as_list()? {
                    self.separate();
                    self.value(&field.value, item)?;
                }
                self.text.push(b']');
            }
            Cardinality::Map => {
                self.text.push(b'{');
                for entry in value.as_list()? {
                    let entry = MapEntry::decode(entry.as_bytes()?.clone()).ok()?;
                    self.key(&entry.key)?;
                    self.value(&field.value, &Value::Bytes(entry.value))?;
                }
                self.text.push(b'}');
            }
        }
        Some(())
    }

    fn value(&mut self, of_type: &ValueType, value: &Value) -> Option<()> {
        let bytes = match value {
            Value::Bool(value) => return self.plain(value),
            Value::I32(value) => return self.plain(value),
            Value::I64(value) => return self.plain(value),
            Value::F64(value) => return write!(self.text, "{value}").ok(),
            other => other.as_bytes()?,
        };
        match of_type {
            ValueType::String => self.plain(&String::from_utf8_lossy(bytes)),
            ValueType::Bytes => self.plain(&STANDARD.encode(bytes)),
            ValueType::Json | ValueType::Time | ValueType::MicroTime if bytes.is_empty() => self.plain(&()),
            ValueType::Json => self.text.write_all(bytes).ok(),
            ValueType::Time => write!(self.text, "\"{:.0}\"", time(bytes)?).ok(),
            ValueType::MicroTime => write!(self.text, "\"{:.6}\"", time(bytes)?).ok(),
            ValueType::IntOrString => match IntOrString::decode(&**bytes).ok()? {
                IntOrString { is_string: true, string, .. } => self.plain(&string),
                IntOrString { int, .. } => self.plain(&int),
            },
            ValueType::Message(name) => self.message(MessageSchema::named(name)?, bytes.clone()),
            ValueType::Scalar(_) => None,
        }
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Bytes(bytes) => bytes.is_empty(),
        other => matches!(other, Value::Bool(false) | Value::I32(0) | Value::I64(0) | Value::F64(0.0)),
    }
}

fn time(bytes: &[u8]) -> Option<Timestamp> {
    let Time { seconds, nanos } = Time::decode(bytes).ok()?;
    Timestamp::new(seconds, nanos).ok()
}
