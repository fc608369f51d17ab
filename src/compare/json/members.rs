//! Lining up the members of two objects.

use std::borrow::Cow;

use foldhash::HashMap;

use super::value::Json;

/// A member's name, and its value on each side.
pub type DifferingMember<'a> = (Cow<'a, str>, Option<Json<'a>>, Option<Json<'a>>);

/// The members whose text differs. One encoder wrote both sides, so they are mostly in step.
pub fn differing_members<'a>(old: Option<&Json<'a>>, new: Option<&Json<'a>>) -> Vec<DifferingMember<'a>> {
    let mut olds = old.map(Json::members).into_iter().flatten();
    let mut news = new.map(Json::members).into_iter().flatten();
    let mut members: Vec<DifferingMember<'a>> = Vec::new();
    let mut lone_old: HashMap<Cow<'a, str>, usize> = HashMap::default();
    let mut lone_new: HashMap<Cow<'a, str>, usize> = HashMap::default();
    loop {
        match (olds.next(), news.next()) {
            (None, None) => break,
            (Some((key, old)), Some((other, new))) if key == other => {
                if old.text() != new.text() {
                    members.push((key, Some(old), Some(new)));
                }
            }
            (old, new) => {
                if let Some((key, old)) = old {
                    if let Some(place) = lone_new.remove(&key) {
                        members[place].1 = Some(old);
                    } else {
                        lone_old.insert(key.clone(), members.len());
                        members.push((key, Some(old), None));
                    }
                }
                if let Some((key, new)) = new {
                    if let Some(place) = lone_old.remove(&key) {
                        members[place].2 = Some(new);
                    } else {
                        lone_new.insert(key.clone(), members.len());
                        members.push((key, None, Some(new)));
                    }
                }
            }
        }
    }
    members.retain(|(_, old, new)| old.as_ref().map(Json::text) != new.as_ref().map(Json::text));
    members
}
