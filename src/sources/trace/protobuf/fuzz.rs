//! Seeded tests of the decoder, on messages that follow the schema and on damaged copies of them.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRng};
use prost::encoding::{self, WireType};
use prost_reflect::prost_types::field_descriptor_proto::Type;

use super::*;

const KINDS: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("batch/v1", "CronJob"),
    ("v1", "Service"),
    ("v1", "Secret"),
    ("coordination.k8s.io/v1", "Lease"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

fn message(schema: &MessageSchema, depth: u32, rng: &mut TestRng) -> Vec<u8> {
    let mut wire = Vec::new();
    for field in &schema.fields {
        if rng.next_u32() % 9 < depth {
            continue;
        }
        let mut bytes = match &field.value {
            ValueType::Scalar(Type::Double) => {
                encoding::double::encode(field.number, &f64::from(rng.next_u32()), &mut wire);
                continue;
            }
            ValueType::Scalar(_) => {
                encoding::encode_key(field.number, WireType::Varint, &mut wire);
                encoding::encode_varint(rng.next_u64(), &mut wire);
                continue;
            }
            ValueType::String | ValueType::Bytes => rng.next_u64().to_le_bytes().to_vec(),
            ValueType::Json => br#"{"a":[null]}"#.to_vec(),
            ValueType::Time | ValueType::MicroTime => {
                Time { seconds: rng.next_u32().into(), nanos: 1000 }.encode_to_vec()
            }
            ValueType::IntOrString => {
                IntOrString { is_string: rng.next_u32() % 2 < 1, int: -1, string: "\"5%".into() }
                    .encode_to_vec()
            }
            ValueType::Message(name) => message(MessageSchema::named(name).unwrap(), depth + 1, rng),
        };
        if field.cardinality == Cardinality::Map {
            bytes = MapEntry { key: "\\\n".into(), value: bytes.into() }.encode_to_vec();
        }
        encoding::bytes::encode(field.number, &bytes, &mut wire);
    }
    wire
}

/// A kind, and a body of that kind.
fn bodies() -> impl Strategy<Value = (&'static str, Vec<u8>)> {
    proptest::sample::select(&KINDS).prop_perturb(|(api_version, kind), mut rng| {
        let raw =
            message(MessageSchema::named(&format!("{api_version}/{kind}")).unwrap(), 0, &mut rng).into();
        let type_meta = TypeMeta { api_version: api_version.into(), kind: kind.into() };
        (kind, [MAGIC, &TypedMessage { type_meta, raw }.encode_to_vec()].concat())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_message_that_follows_the_schema_becomes_json((kind, body) in bodies()) {
        let text = to_json(&body.clone().into()).unwrap();
        let object: serde_json::Value = serde_json::from_str(&text).unwrap();
        prop_assert_eq!(object["kind"].as_str(), Some(kind));

        let event = WatchEvent { r#type: "ADDED".into(), object: RawExtension { raw: body.into() } };
        prop_assert_eq!(watch_event(event.encode_to_vec().into()), Some(("ADDED".into(), text)));
    }

    #[test]
    fn a_damaged_message_is_refused_or_gives_text_of_bounded_size(
        (_, mut body) in bodies(),
        damage in proptest::collection::vec(any::<(Index, u8)>(), 1..12),
    ) {
        for (place, byte) in damage {
            *place.get_mut(&mut body) = byte;
            let text = to_json(&body.clone().into());
            prop_assert!(text.is_none_or(|text| text.len() < 50 * body.len()));
        }
    }

    #[test]
    fn a_message_that_is_cut_short_gives_none_of_its_fields((_, body) in bodies(), cut in any::<Index>()) {
        let text = to_json(&Bytes::copy_from_slice(&body[..cut.index(body.len())]));
        let object = text.map(|text| serde_json::from_str::<serde_json::Map<_, _>>(&text).unwrap());
        prop_assert!(object.is_none_or(|object| object.keys().all(|key| key == "kind" || key == "apiVersion")));
    }
}
