//! Which differences between two values are overlooked when whole objects are compared.

use crate::compare::json::digest::{Digester, ItemOrder};
use crate::compare::json::path::Path;
use crate::compare::json::value::Json;
use crate::compare::kubernetes::fields::is_time;

/// Each level also overlooks what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlook {
    /// What would be cosmetic in an UPDATE.
    Cosmetic,
    /// Values that a program makes anew each time: random strings and times.
    FreshValues,
    /// Every value, so that only the fields count.
    AllValues,
}

/// A digest of a string, number or boolean that is equal for values that differ only in what is overlooked.
pub fn value_digest(path: &Path<'_>, value: &Json<'_>, overlook: Overlook, digester: &Digester) -> u64 {
    let text = value.raw_str().unwrap_or_default();
    let records_time = path.records_time();
    if overlook == Overlook::AllValues
        || records_time && path.holds_time(value)
        || overlook == Overlook::FreshValues && (is_time(value) || looks_random(text))
    {
        return 0;
    }
    let document = || {
        let text = text.starts_with(['{', '[']).then(|| value.as_str())??;
        let scalar =
            |inner: &Json<'_>| if records_time && is_time(inner) { 0 } else { digester.fast(inner.text()) };
        Some(digester.meaning_by(&Json::parse(&text)?, ItemOrder::Kept, &scalar))
    };
    (path.quantity(value).map(|quantity| digester.fast(quantity)))
        .or_else(document)
        .unwrap_or_else(|| digester.fast(value.text()))
}

/// Whether it reads like a key, a hash or a UUID: one word in which digits and letters keep alternating.
fn looks_random(text: &str) -> bool {
    let kinds = text.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.is_ascii_digit());
    let turns = kinds.clone().zip(kinds.skip(1)).filter(|(one, next)| one != next).count();
    text.len() >= 8 && turns >= 2.max(text.len() / 16) && !text.contains([' ', ':'])
}
