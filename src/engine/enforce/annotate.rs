//! The patch that marks a recreated object. A patch that does not apply would fail the CREATE.

use crate::compare::{Kind, RECREATED_KEY};
use crate::engine::context::Object;
use crate::engine::decision::Patch;

/// The API server allows 256 KiB of annotations, and later webhooks may add some of their own.
const MOST_ANNOTATION_BYTES: usize = 240 << 10;
/// etcd refuses objects from 1.5 MiB.
const MOST_OBJECT_BYTES: usize = 1 << 20;

pub fn fits(object: &Object<'_>, kind: Kind) -> bool {
    let annotations = object.meta.annotations.as_ref().map_or(0, |annotations| annotations.text().len());
    kind != Kind::Pod && annotations <= MOST_ANNOTATION_BYTES && object.json.text().len() <= MOST_OBJECT_BYTES
}

pub fn patch(object: &Object<'_>, recreation: u64) -> Option<Patch> {
    // Some controllers re-create on seeing any foreign annotation. A cycle without ours lets them settle.
    if recreation % 10 == 5 && object.meta.annotation(RECREATED_KEY).is_none() {
        return None;
    }
    let (path, value) = if object.meta.annotations.is_some() {
        (format!("/{}", RECREATED_KEY.replace('/', "~1")), format!(r#""{recreation}""#))
    } else {
        (String::new(), format!(r#"{{"{RECREATED_KEY}":"{recreation}"}}"#))
    };
    Some(Patch(format!(r#"[{{"op":"add","path":"/metadata/annotations{path}","value":{value}}}]"#)))
}
