//! The only way that a value leaves the process.

use crate::compare::json::digest::Digester;
use crate::compare::json::path::Path;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::fields::is_time;
use crate::compare::kubernetes::kinds::Kind;

const IMAGES: &[&[&str]] =
    &[&["containers", "image"], &["initContainers", "image"], &["ephemeralContainers", "image"]];
const LONGEST_SHOWN: usize = 300;

/// The value itself where it cannot be secret, else a short digest.
///
/// A string is judged by its path and never by its look alone, since a PIN looks like a quantity.
/// The digest is mixed with `identity`, so that one cannot test a guess on an object of one's own.
pub fn shown(
    path: &Path<'_>,
    value: Option<&Json<'_>>,
    kind: Kind,
    digester: &Digester,
    identity: u64,
) -> String {
    let Some(value) = value else {
        return "absent".to_owned();
    };
    let harmless = if value.is_string() {
        IMAGES.iter().any(|keys| path.ends_with(keys))
            || path.quantity(value).is_some()
            || path.in_status()
                && path.keys().rev().nth(1) == Some("conditions")
                && path.last_key().ends_with("Time")
                && is_time(value)
    } else {
        value.is_blank() || !value.is_object() && !value.is_list()
    };
    if harmless && kind != Kind::Secret && value.text().len() <= LONGEST_SHOWN {
        value.raw_str().unwrap_or(value.text()).to_owned()
    } else {
        format!("digest:{:08x}", digester.keyed((identity, digester.fast(value.text()))) >> 32)
    }
}
