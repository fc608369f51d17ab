//! Borrowed JSON text that is known to be valid, and is taken apart only where needed.

use std::borrow::Cow;

use sonic_rs::LazyValue;

/// A JSON value, borrowed from the request that carried it. Cloning copies no text.
#[derive(Clone)]
pub struct Json<'a> {
    text: &'a str,
    value: LazyValue<'a>,
}

impl<'a> Json<'a> {
    /// Validates `text`. No error is given, since a parser's message would quote the input.
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::new(sonic_rs::from_str(text).ok()?)
    }

    /// Wraps a value that borrows from a `&str` or `&[u8]`. One that owns its text gives `None`.
    pub fn new(value: LazyValue<'a>) -> Option<Self> {
        match value.as_raw_cow() {
            Cow::Borrowed(text) => Some(Self { text, value }),
            Cow::Owned(_) => None,
        }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// The members of an object, in the order written. Anything else has none.
    pub fn members(&self) -> impl Iterator<Item = (Cow<'a, str>, Self)> + use<'a> {
        let members = self.value.clone().into_object_iter().into_iter().flatten();
        members.map_while(|member| member.ok().and_then(|(key, value)| Some((key, Self::new(value)?))))
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let items = self.value.clone().into_array_iter().into_iter().flatten();
        items.map_while(|item| Self::new(item.ok()?))
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        self.members().find(|(name, _)| name == key).map(|(_, value)| value)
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
    use super::*;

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
