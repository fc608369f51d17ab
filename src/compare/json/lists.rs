//! Telling which items of two lists are the same item.

use foldhash::{HashMap, HashSet};

use crate::compare::json::digest::Digester;
use crate::compare::json::digest::ItemOrder;
use crate::compare::json::path::Step;
use crate::compare::json::value::Json;

/// Fields that name a list item, best first. Their values appear in paths, so none may be secret.
const NAMING_FIELDS: &[&str] = &["name", "type", "mountPath", "containerPort", "port"];

fn name<'a>(item: &Json<'a>, field: &'static str) -> Option<Step<'a>> {
    let value = item.get(field).filter(|value| !value.is_object() && !value.is_list())?;
    Some(Step::Named(field, value.raw_str().unwrap_or(value.text())))
}

fn names_by<'a>(items: &[Json<'a>], field: &'static str) -> Option<Vec<Step<'a>>> {
    let mut seen = HashSet::default();
    items.iter().map(|item| name(item, field).filter(|step| seen.insert(step.clone()))).collect()
}

/// A step for each item, if some field tells them all apart.
pub fn names<'a>(items: &[Json<'a>]) -> Option<Vec<Step<'a>>> {
    NAMING_FIELDS.iter().find_map(|field| names_by(items, field))
}

/// Whether `item`, which has the same index in another list, is the one that `step` names.
pub fn is_at(step: &Step<'_>, item: &Json<'_>) -> bool {
    match step {
        Step::Named(field, _) => name(item, field).as_ref() == Some(step),
        _ => true,
    }
}

/// One item, by its places in the old and the new list.
pub struct ItemPair<'a> {
    pub step: Step<'a>,
    pub old: Option<usize>,
    pub new: Option<usize>,
}

/// Pairs the items in linear time: new ones in their order, then removed ones.
///
/// `None` if the lists cannot be lined up. `offset` is the index of their first items in the whole.
pub fn pair<'a>(
    old: &[Json<'a>],
    new: &[Json<'a>],
    offset: usize,
    digester: &Digester,
) -> Option<Vec<ItemPair<'a>>> {
    let named = NAMING_FIELDS.iter().find_map(|field| Some((names_by(old, field)?, names_by(new, field)?)));
    match named {
        Some((old, new)) => Some(by_name(old, new)),
        None if old.len() == new.len() => by_content(old, new, offset, digester),
        None => None,
    }
}

fn by_name<'a>(old: Vec<Step<'a>>, new: Vec<Step<'a>>) -> Vec<ItemPair<'a>> {
    let mut places: HashMap<_, _> = old.iter().cloned().zip(0..).collect();
    let mut pairs: Vec<_> = new
        .into_iter()
        .zip(0..)
        .map(|(step, new)| ItemPair { old: places.remove(&step), new: Some(new), step })
        .collect();
    pairs.extend(
        old.into_iter()
            .filter_map(|step| Some(ItemPair { old: Some(places.remove(&step)?), new: None, step })),
    );
    pairs
}

/// Equal items pair up, and the rest pair in order. A wrong pairing can only overstate a change.
fn by_content<'a>(
    old: &[Json<'a>],
    new: &[Json<'a>],
    offset: usize,
    digester: &Digester,
) -> Option<Vec<ItemPair<'a>>> {
    let mut matched: Vec<Option<usize>> = vec![None; new.len()];
    let mut taken = vec![false; old.len()];
    if old.len() > 1 {
        let mut places: HashMap<u64, Vec<usize>> = HashMap::default();
        for (place, item) in old.iter().enumerate().rev() {
            places.entry(digester.meaning(item, ItemOrder::Ignored)).or_default().push(place);
        }
        for (item, matched) in new.iter().zip(&mut matched) {
            *matched = places.get_mut(&digester.meaning(item, ItemOrder::Ignored)).and_then(Vec::pop);
            if let Some(place) = *matched {
                taken[place] = true;
            }
        }
    }
    let mut rest = (0..old.len()).filter(|&place| !taken[place]);
    let pairs = matched.into_iter().enumerate().map(|(place, matched)| {
        // A changed word in a list of words is a change to the list: its index would not last.
        let old =
            matched.or_else(|| rest.next().filter(|_| new[place].is_object() || new[place].is_list()))?;
        Some(ItemPair { step: Step::Index(offset + place), old: Some(old), new: Some(place) })
    });
    pairs.collect()
}
