//! Borrowed JSON text that is known to be valid, and is taken apart only where needed.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::index::{self, Index, JsonError};

/// A JSON value, borrowed from the request that carried it. Cloning copies no text.
#[derive(Clone)]
pub struct Json<'a> {
    text: &'a str,
    /// For a long object or list: the index of the text that it is part of, and its own place in that.
    index: Option<(Arc<Index>, usize)>,
}

/// The members of an object, or the items of a list with empty keys.
struct ChildValues<'a> {
    parent: Json<'a>,
    is_object: bool,
    /// The position of the bracket or comma before the next child.
    at: usize,
    /// The place in the index of the next long child.
    next_entry: usize,
}

impl<'a> ChildValues<'a> {
    fn of(parent: &Json<'a>, opening: char) -> Self {
        let parent =
            if parent.text.starts_with(opening) { parent.clone() } else { Json { text: "", index: None } };
        let next_entry = parent.index.as_ref().map_or(0, |(_, place)| place + 1);
        Self { parent, is_object: opening == '{', at: 0, next_entry }
    }

    /// The key as written, whether it has escapes, and the value's range and place in the index.
    fn step(&mut self) -> Option<(&'a str, bool, Range<usize>, Option<usize>)> {
        let (text, bytes) = (self.parent.text, self.parent.text.as_bytes());
        let token = |at| index::token(bytes, at).ok();
        let (mut start, first) = token(token(self.at)?.0 + 1)?;
        if matches!(first, b'}' | b']') {
            return None;
        }
        let (mut key, mut has_escapes) = ("", false);
        if self.is_object {
            let end;
            (end, has_escapes) = index::string_end(bytes, start + 1).ok()?;
            key = text.get(start..end)?;
            start = token(token(end)?.0 + 1)?.0;
        }
        let indexed = self.parent.index.as_ref().and_then(|(index, place)| {
            let (offset, entry) =
                (index.entries.get(*place)?.start as usize, index.entries.get(self.next_entry)?);
            (entry.start as usize == offset + start)
                .then(|| (entry.end as usize - offset, entry.next as usize))
        });
        let place = indexed.map(|(_, next)| std::mem::replace(&mut self.next_entry, next));
        self.at = indexed.map(|(end, _)| end).or_else(|| index::value_end(bytes, start).ok())?;
        Some((key, has_escapes, start..self.at, place))
    }

    fn value(&self, range: Range<usize>, place: Option<usize>) -> Option<Json<'a>> {
        let text = self.parent.text.get(range)?;
        let place = place.filter(|_| !text.starts_with('"'));
        Some(Json {
            text,
            index: place.and_then(|place| Some((self.parent.index.as_ref()?.0.clone(), place))),
        })
    }
}

impl<'a> Iterator for ChildValues<'a> {
    type Item = (Cow<'a, str>, Json<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (key, has_escapes, range, place) = self.step()?;
        Some((unquoted(key, has_escapes), self.value(range, place)?))
    }
}

/// A key that does not decode, as with half a surrogate pair, stays as it is written.
fn unquoted(key: &str, has_escapes: bool) -> Cow<'_, str> {
    let decoded = has_escapes.then(|| sonic_rs::from_str(key).ok()).flatten();
    decoded.map_or_else(|| key.get(1..key.len().saturating_sub(1)).unwrap_or_default().into(), Cow::Owned)
}

impl<'a> Json<'a> {
    /// Validates `text`. No error is given, since a parser's message would quote the input.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim_matches([' ', '\t', '\n', '\r']);
        let (length, index) = Index::of(text.as_bytes()).ok()?;
        (length == text.len()).then(|| Self::indexed(text, index))
    }

    /// Validates the value that `bytes` starts with, and leaves what follows it.
    pub fn parse_first(bytes: &'a [u8]) -> Result<Self, JsonError> {
        let bytes = &bytes[index::token(bytes, 0)?.0..];
        let (length, index) = Index::of(bytes)?;
        Ok(Self::indexed(str::from_utf8(&bytes[..length]).map_err(|_| JsonError::Syntax)?, index))
    }

    fn indexed(text: &'a str, index: Index) -> Self {
        Self { text, index: (!index.entries.is_empty()).then(|| (Arc::new(index), 0)) }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Whether the text that it was parsed from nests deeper than [`index::MAX_DEPTH`].
    pub fn is_too_deep(&self) -> bool {
        self.index.as_ref().is_some_and(|(index, _)| index.is_too_deep)
    }

    /// The members of an object, in the order written. Anything else has none.
    pub fn members(&self) -> impl Iterator<Item = (Cow<'a, str>, Self)> + use<'a> {
        ChildValues::of(self, '{')
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        ChildValues::of(self, '[').map(|(_, item)| item)
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        let mut members = ChildValues::of(self, '{');
        loop {
            let (name, has_escapes, range, place) = members.step()?;
            if unquoted(name, has_escapes) == key {
                return members.value(range, place);
            }
        }
    }

    pub fn at(&self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self.clone(), |value, key| value.get(key))
    }

    pub fn as_str(&self) -> Option<Cow<'a, str>> {
        let inner = self.raw_str()?;
        if inner.contains('\\') {
            sonic_rs::from_str(self.text).ok().map(Cow::Owned)
        } else {
            Some(inner.into())
        }
    }

    pub fn is_object(&self) -> bool {
        self.text.starts_with('{')
    }

    pub fn is_list(&self) -> bool {
        self.text.starts_with('[')
    }

    pub fn is_string(&self) -> bool {
        self.text.starts_with('"')
    }

    pub fn is_null(&self) -> bool {
        self.text == "null"
    }

    /// Null and the empty list, which say the same as leaving the field out. `{}` does not.
    pub fn is_blank(&self) -> bool {
        self.is_null() || self.text.strip_prefix('[').is_some_and(|rest| rest.trim_start() == "]")
    }

    /// A string as written, escapes and all. Names, uids and keys of the API have no escapes.
    pub fn raw_str(&self) -> Option<&'a str> {
        self.text.strip_prefix('"')?.strip_suffix('"')
    }

    /// The member `key` if it is a string, else the empty string.
    pub fn word(&self, key: &str) -> &'a str {
        self.get(key).and_then(|value| value.raw_str()).unwrap_or_default()
    }
}

/// Shows only the size: the text may be a Secret.
impl std::fmt::Debug for Json<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Json({} bytes)", self.text.len())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde::de::IgnoredAny;
    use serde_json::Value;

    use super::*;

    fn tree(json: &Json<'_>) -> Value {
        match json.text().as_bytes()[0] {
            b'{' => json.members().map(|(key, value)| (key.into_owned(), tree(&value))).collect(),
            b'[' => json.items().map(|item| tree(&item)).collect(),
            _ => serde_json::from_str(json.text()).unwrap(),
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = r#"[a-c\\"\n\x01é{}\[\],: ]{0,70}"#;
        let number = prop_oneof![
            any::<i32>().prop_map(Value::from),
            (-8..8).prop_map(|it| Value::from(0.5_f64.powi(it * 9)))
        ];
        let scalar =
            prop_oneof![any::<Option<bool>>().prop_map(Value::from), number, text.prop_map(Value::from)];
        let container = move |inner: BoxedStrategy<Value>| {
            let object = prop::collection::btree_map(text, inner.clone(), 0..5).prop_map(Value::from_iter);
            prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Value::from), object]
        };
        scalar.prop_recursive(5, 60, 5, container)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_reads_and_refuses_what_serde_json_does(value in values(), pretty: bool, edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[\\"{}\[\],:0-9eE.+\-tnu \n]?"#), 20)) {
            let text = if pretty { format!("{value:#}") } else { value.to_string() };
            prop_assert_eq!(tree(&Json::parse(&text).unwrap()), serde_json::from_str::<Value>(&text).unwrap());
            for (place, replacement) in edits {
                let mut edited = text.clone();
                let start = text.floor_char_boundary(place.index(text.len()));
                edited.replace_range(start..text.ceil_char_boundary(start + 1), &replacement);
                prop_assert_eq!(Json::parse(&edited).is_some(), serde_json::from_str::<IgnoredAny>(&edited).is_ok(), "{}", edited);
                if value.is_object() {
                    prop_assert_eq!(Json::parse_first(&text.as_bytes()[..start]).err(), Some(JsonError::Truncated));
                }
            }
        }
    }

    #[test]
    fn the_limit_on_nesting_is_exact_and_ignores_strings() {
        let is_too_deep = |text: String| Json::parse(&text).map(|json| json.is_too_deep());
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!([128, 129, 10_001].map(nested).map(is_too_deep), [Some(false), Some(true), None]);
        assert_eq!(is_too_deep(format!(r#"["\"{}"]"#, "{".repeat(1000))), Some(false));
    }

    #[test]
    fn a_text_with_more_long_values_than_its_index_holds_is_read_whole() {
        let chain = "[".repeat(100) + &"]".repeat(100);
        let text = format!("[{}]", [chain.as_str(); 50].join(","));
        assert_eq!(tree(&Json::parse(&text).unwrap()).to_string(), text);
    }

    #[test]
    fn takes_spaced_and_escaped_text_apart() {
        let json =
            Json::parse(" { \"a\\u0062\" : [ 1 , \"x\\ny\" , null ] , \"c\" : { \"d\" : 2.5 } } ").unwrap();
        let items: Vec<_> = json.get("ab").unwrap().items().collect();
        assert_eq!(items.iter().map(Json::text).collect::<Vec<_>>(), ["1", "\"x\\ny\"", "null"]);
        assert_eq!(items[1].as_str().unwrap(), "x\ny");
        assert_eq!(json.at(&["c", "d"]).unwrap().text(), "2.5");
        assert!(Json::parse("{\"a\":").is_none());
    }
}
