//! The field numbers and JSON names of Kubernetes' messages, from the table that `scripts/protobuf-schema` makes.
//!
//! A line is a message: `API_VERSION/NAME`, then `NUMBER:JSON_NAME:TYPE` for each field. A type may start with
//! `[]` for a list or `{}` for a map, and ends in `?` if JSON leaves out its zero value. A field with no name
//! has its members written in place, and one named `=` stands for its whole message.

use std::sync::{LazyLock, OnceLock};

use foldhash::HashMap;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto};
use prost_reflect::{DescriptorPool, MessageDescriptor};

/// Each message's fields as text, and as parsed on first use. An operator touches few of them.
type Lines = HashMap<&'static str, (&'static str, OnceLock<Option<MessageSchema>>)>;

static LINES: LazyLock<Lines> = LazyLock::new(|| {
    let lines = include_str!("schema.txt").lines().filter(|line| !line.starts_with('#'));
    let lines = lines.map(|line| line.split_once(' ').unwrap_or((line, "")));
    lines.map(|(name, fields)| (name, (fields, OnceLock::new()))).collect()
});

pub struct MessageSchema {
    /// Declares nested messages as bytes, so that a large list is decoded one item at a time.
    pub descriptor: MessageDescriptor,
    pub fields: Vec<FieldSchema>,
}

pub struct FieldSchema {
    pub number: u32,
    pub name: JsonName,
    pub cardinality: Cardinality,
    pub value: ValueType,
    pub omits_zero: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JsonName {
    Member(&'static str),
    Inline,
    WholeMessage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cardinality {
    Single,
    List,
    Map,
}

pub enum ValueType {
    /// A number or a boolean.
    Scalar(Type),
    String,
    Bytes,
    Json,
    Time,
    MicroTime,
    IntOrString,
    /// With its full name.
    Message(String),
}

impl MessageSchema {
    /// By its full name, such as `apps/v1/Deployment`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let (line, parsed) = LINES.get(name)?;
        parsed.get_or_init(|| Self::parse(name.rsplit_once('/')?.0, line)).as_ref()
    }

    fn parse(api_version: &str, line: &'static str) -> Option<Self> {
        let fields = line.split_whitespace().map(|field| FieldSchema::parse(api_version, field));
        let fields: Vec<_> = fields.collect::<Option<_>>()?;
        let message = DescriptorProto {
            name: Some("Message".into()),
            field: fields.iter().map(FieldSchema::descriptor).collect(),
            ..DescriptorProto::default()
        };
        let mut pool = DescriptorPool::new();
        let file = FileDescriptorProto { message_type: vec![message], ..FileDescriptorProto::default() };
        pool.add_file_descriptor_proto(file).ok()?;
        Some(Self { descriptor: pool.get_message_by_name("Message")?, fields })
    }
}

impl FieldSchema {
    fn parse(api_version: &str, text: &'static str) -> Option<Self> {
        let (number, rest) = text.split_once(':')?;
        let (name, kind) = rest.split_once(':')?;
        let (cardinality, kind) = match kind.split_at_checked(2) {
            Some(("[]", item)) => (Cardinality::List, item),
            Some(("{}", item)) => (Cardinality::Map, item),
            _ => (Cardinality::Single, kind),
        };
        let value = match kind.trim_end_matches('?') {
            "bool" => ValueType::Scalar(Type::Bool),
            "int32" => ValueType::Scalar(Type::Int32),
            "int64" => ValueType::Scalar(Type::Int64),
            "double" => ValueType::Scalar(Type::Double),
            "string" => ValueType::String,
            "bytes" => ValueType::Bytes,
            "json" => ValueType::Json,
            "time" => ValueType::Time,
            "microtime" => ValueType::MicroTime,
            "intorstring" => ValueType::IntOrString,
            full if full.contains('/') => ValueType::Message(full.into()),
            local => ValueType::Message(format!("{api_version}/{local}")),
        };
        let name = match name {
            "" => JsonName::Inline,
            "=" => JsonName::WholeMessage,
            member => JsonName::Member(member),
        };
        Some(Self { number: number.parse().ok()?, name, cardinality, value, omits_zero: kind.ends_with('?') })
    }

    fn descriptor(&self) -> FieldDescriptorProto {
        let on_the_wire = match self.value {
            ValueType::Scalar(scalar) if self.cardinality != Cardinality::Map => scalar,
            _ => Type::Bytes,
        };
        let label = if self.cardinality == Cardinality::Single { Label::Optional } else { Label::Repeated };
        FieldDescriptorProto {
            name: Some(format!("field{}", self.number)),
            number: self.number.try_into().ok(),
            label: Some(label.into()),
            r#type: Some(on_the_wire.into()),
            ..FieldDescriptorProto::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_parses_and_refers_only_to_known_ones() {
        assert!(LINES.len() > 1000);
        for name in LINES.keys() {
            for field in &MessageSchema::named(name).unwrap_or_else(|| panic!("{name}")).fields {
                match &field.value {
                    ValueType::Message(inner) => assert!(LINES.contains_key(&**inner), "{name}: {inner}"),
                    ValueType::Scalar(_) => assert!(field.cardinality != Cardinality::Map, "{name}"),
                    _ => {}
                }
            }
        }
    }
}
