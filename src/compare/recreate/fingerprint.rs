//! One quick digest of an object's content as written, which settles most recreations.

use crate::compare::json::digest::Digester;
use crate::compare::json::path::Path;
use crate::compare::json::path::Step;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::assigned::is_assigned;
use crate::compare::kubernetes::kinds::Kind;

/// Equal fingerprints mean equal content. Unequal ones mean nothing: an `Outline` must decide.
pub fn fingerprint(object: &Json<'_>, kind: Kind, digester: &Digester) -> u64 {
    members(object, &mut Path::default(), kind, digester)
}

fn members<'a>(object: &Json<'a>, path: &mut Path<'a>, kind: Kind, digester: &Digester) -> u64 {
    let parts = object.members().map(|(key, value)| {
        path.0.push(Step::Key(key));
        let part = if is_assigned(kind, path, true) {
            0
        } else if value.is_object() && (path.is(&["metadata"]) || path.is(&["metadata", "annotations"])) {
            members(&value, path, kind, digester)
        } else if path.records_time() && path.holds_time(&value) {
            digester.fast(&*path)
        } else {
            digester.fast((&*path, value.text()))
        };
        path.0.pop();
        part
    });
    parts.fold(0, u64::wrapping_add)
}
