//! Turns differences into suspects: one for each field, however many items of a list repeat it.

use hashlink::LinkedHashMap;
use json_patch::jsonptr::Pointer;

use super::walk::SentDifference;
use crate::compare::json::path::{Path, Step};
use crate::compare::json::value::Json;
use crate::compare::shown::ValueDisplay;
use crate::report::{Mismatch, Suspect};

/// A Deployment that leaves out every default has about 15.
const MOST_SUSPECTS: usize = 32;

/// The likeliest come first. Those are values that the controller chose and the server does not keep, and
/// then defaults inside lists, since controllers often compare a list's items whole.
pub fn suspects(
    found: &[SentDifference<'_>],
    webhooks: &[(&str, Json<'_>)],
    display: &ValueDisplay<'_>,
) -> Vec<Suspect> {
    let mut fields: LinkedHashMap<_, Vec<_>> = LinkedHashMap::new();
    for difference in found {
        let steps = difference.path.0.iter();
        let keys: Vec<_> =
            steps.map(|step| if let Step::Key(key) = step { Some(key) } else { None }).collect();
        fields.entry((keys, difference.mismatch)).or_insert_with(Vec::new).push(difference);
    }
    let mut fields: Vec<_> = fields.into_iter().collect();
    fields.sort_by_key(|((keys, mismatch), _)| {
        let lists = keys.iter().filter(|key| key.is_none()).count();
        (*mismatch == Mismatch::LeftOut, std::cmp::Reverse(lists), keys.clone())
    });
    fields.iter().take(MOST_SUSPECTS).filter_map(|(_, repeats)| suspect(repeats, webhooks, display)).collect()
}

fn suspect<'a>(
    repeats: &[&SentDifference<'a>],
    webhooks: &[(&str, Json<'_>)],
    display: &ValueDisplay<'_>,
) -> Option<Suspect> {
    let first = repeats.first()?;
    let mut path = first.path.clone();
    for other in repeats {
        for (step, _) in path.0.iter_mut().zip(&other.path.0).filter(|(step, other)| step != other) {
            *step = Step::Each;
        }
    }
    let shared = |side: for<'d> fn(&'d SentDifference<'a>) -> Option<&'d Json<'a>>| {
        let value = side(first)?;
        let is_shared = repeats.iter().all(|other| side(other).map(Json::text) == Some(value.text()));
        is_shared.then(|| display.plain(&first.path, value))?
    };
    let webhook = webhooks.iter().rev().find(|(_, patch)| touches(patch, &first.path));
    Some(Suspect {
        field: path.to_string(),
        mismatch: first.mismatch,
        sent: shared(|it| it.sent.as_ref()),
        stored: shared(|it| it.stored.as_ref()),
        webhook: webhook.map(|(name, _)| name[..name.floor_char_boundary(253)].to_owned()),
    })
}

/// Whether a JSON Patch writes at, above or below `path`. Any item of a list counts as every item.
fn touches(operations: &Json<'_>, path: &Path<'_>) -> bool {
    operations.items().filter(|operation| operation.word("op") != "test").any(|operation| {
        let pointer = operation.get("path").and_then(|it| it.as_str()).unwrap_or_default();
        Pointer::parse(&*pointer).is_ok_and(|pointer| {
            let mut pairs = pointer.tokens().zip(&path.0);
            pairs.all(|(token, step)| !matches!(step, Step::Key(key) if *key != token.decoded()))
        })
    })
}
