//! Steps through the members of JSON objects, borrowing each value and reading it at most once.

use std::borrow::Cow;

use super::fault::Fault;
use crate::compare::{Json, JsonError};

/// A position in a JSON text.
pub struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        Self { rest }
    }

    /// Calls `member` with each key of the object here, which must take that key's value.
    /// `null` counts as an empty object. `name` is for the error.
    pub fn members(
        &mut self,
        name: &'static str,
        mut member: impl FnMut(&mut Self, &str) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if !self.eat(b"{") {
            let is_null = self.value()?.is_null();
            return is_null.then_some(()).ok_or(Fault::Shape(name));
        }
        if self.eat(b"}") {
            return Ok(());
        }
        loop {
            let key = match self.plain_string() {
                Some(key) => Cow::Borrowed(key),
                None => self.value()?.as_str().ok_or(Fault::Syntax)?,
            };
            self.require(b":")?;
            member(self, &key)?;
            if !self.eat(b",") {
                return self.require(b"}");
            }
        }
    }

    pub fn value(&mut self) -> Result<Json<'a>, Fault> {
        self.rest = self.rest.trim_ascii_start();
        let value = Json::parse_first(self.rest).map_err(|error| match error {
            JsonError::Truncated => Fault::Truncated,
            JsonError::Syntax => Fault::Syntax,
            JsonError::TooDeep => Fault::Unfit,
        })?;
        self.rest = self.rest.get(value.text().len()..).ok_or(Fault::Truncated)?;
        Ok(value)
    }

    pub fn skip(&mut self) -> Result<(), Fault> {
        if self.plain_string().is_none() {
            self.value()?;
        }
        Ok(())
    }

    /// A string, with `null` as the empty one.
    pub fn string(&mut self, name: &'static str) -> Result<Cow<'a, str>, Fault> {
        if let Some(text) = self.plain_string() {
            return Ok(Cow::Borrowed(text));
        }
        let value = self.value()?;
        value.as_str().or(value.is_null().then(Cow::default)).ok_or(Fault::Shape(name))
    }

    /// Takes a string that needs no unescaping. An envelope has dozens, too short to repay a parser.
    fn plain_string(&mut self) -> Option<&'a str> {
        let inner = self.rest.trim_ascii_start().strip_prefix(b"\"")?;
        let is_special = |byte: &u8| matches!(byte, b'"' | b'\\' | ..0x20);
        let (text, rest) = inner.split_at(inner.iter().position(is_special)?);
        let (text, rest) = (str::from_utf8(text).ok()?, rest.strip_prefix(b"\"")?);
        self.rest = rest;
        Some(text)
    }

    /// The strings under `keys` in the object here.
    pub fn strings<const N: usize>(
        &mut self,
        name: &'static str,
        keys: [&str; N],
    ) -> Result<[Cow<'a, str>; N], Fault> {
        let mut found = [const { Cow::Borrowed("") }; N];
        self.members(name, |cursor, key| {
            match keys.iter().zip(&mut found).find(|(wanted, _)| **wanted == key) {
                Some((_, slot)) => *slot = cursor.string(name)?,
                None => cursor.skip()?,
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Steps over `text` if it comes next.
    pub fn eat(&mut self, text: &[u8]) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let after = self.rest.strip_prefix(text);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    /// Only white space may be left.
    pub fn finish(self) -> Result<(), Fault> {
        let is_done = self.rest.trim_ascii_start().is_empty();
        is_done.then_some(()).ok_or(Fault::Syntax)
    }

    fn require(&mut self, text: &[u8]) -> Result<(), Fault> {
        if self.eat(text) {
            Ok(())
        } else if self.rest.is_empty() {
            Err(Fault::Truncated)
        } else {
            Err(Fault::Syntax)
        }
    }
}
