//! Checks that a text is JSON, and notes in the same pass where each of its long values ends.
//!
//! Comparing two objects steps over the same members many times, once for each level that it descends. With this
//! index each such step is a lookup. JSON libraries give either a tree, which is too slow to build for every review,
//! or no positions, and equal bytes are what makes comparing quick.

use smallvec::SmallVec;
use wide::u8x16;

/// The limit on nesting, which bounds every recursion over JSON. It is well past the deepest real objects, which
/// are CRDs that embed pod schemas.
pub const MAX_DEPTH: usize = 128;
/// The API server's own limit. A deeper text is refused at once.
const MAX_PARSED_DEPTH: usize = 10_000;
/// A shorter value is stepped over as quickly as it is looked up.
const LONG: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonError {
    Truncated,
    Syntax,
    TooDeep,
}

/// One long value.
#[derive(Clone, Copy)]
pub struct IndexEntry {
    pub start: u32,
    pub end: u32,
    /// The place of the first entry that is not inside this one.
    pub next: u32,
}

/// The long values of a text, in the order in which they start.
#[derive(Default)]
pub struct Index {
    pub entries: Vec<IndexEntry>,
    pub is_too_deep: bool,
    /// The most entries to keep, so that no text can make the index larger than itself.
    most: usize,
}

impl Index {
    /// Indexes the value that `text` starts with, and gives its length.
    pub fn of(text: &[u8]) -> Result<(usize, Self), JsonError> {
        let most = if u32::try_from(text.len()).is_ok() { text.len() / size_of::<IndexEntry>() } else { 0 };
        let mut index =
            Self { entries: Vec::with_capacity((text.len() / 64).min(1024)), is_too_deep: false, most };
        Ok((scan::<true>(text, 0, &mut index)?, index))
    }

    #[expect(clippy::cast_possible_truncation, reason = "a text of over 4 GiB gets no entries")]
    fn open(&mut self, start: usize) -> u32 {
        let place = self.entries.len();
        if place < self.most {
            self.entries.push(IndexEntry { start: start as u32, end: 0, next: 0 });
        }
        place as u32
    }

    #[expect(clippy::cast_possible_truncation, reason = "a text of over 4 GiB gets no entries")]
    fn close(&mut self, place: u32, end: usize) {
        let next = self.entries.len() as u32;
        match self.entries.get_mut(place as usize) {
            Some(entry) if end - entry.start as usize >= LONG => (entry.end, entry.next) = (end as u32, next),
            _ => self.entries.truncate(place as usize),
        }
    }
}

/// Where the value at `start` ends.
pub fn value_end(text: &[u8], start: usize) -> Result<usize, JsonError> {
    match text.get(start) {
        Some(b'"') => string_end(text, start + 1).map(|(end, _)| end),
        _ => scan::<false>(text, start, &mut Index::default()),
    }
}

fn scan<const INDEXES: bool>(text: &[u8], mut at: usize, index: &mut Index) -> Result<usize, JsonError> {
    // The bracket that closes each open object or list, and its place in the index.
    let mut open: SmallVec<[(u8, u32); 24]> = SmallVec::new();
    let mut innermost = (0, 0);
    loop {
        let (start, first) = token(text, at)?;
        at = match first {
            b'"' => {
                let (end, _) = string_end(text, start + 1)?;
                if INDEXES && end - start >= LONG {
                    let place = index.open(start);
                    index.close(place, end);
                }
                end
            }
            b'{' | b'[' => {
                let (closing, (inside, next)) = (first + 2, token(text, start + 1)?);
                if open.len() >= MAX_DEPTH {
                    index.is_too_deep = true;
                    if open.len() >= MAX_PARSED_DEPTH {
                        return Err(JsonError::TooDeep);
                    }
                }
                if next != closing {
                    open.push(innermost);
                    innermost = (closing, if INDEXES { index.open(start) } else { 0 });
                    at = if first == b'{' { after_key(text, inside)? } else { inside };
                    continue;
                }
                inside + 1
            }
            b't' => literal_end(text, start, b"true")?,
            b'f' => literal_end(text, start, b"false")?,
            b'n' => literal_end(text, start, b"null")?,
            _ => number_end(text, start)?,
        };
        loop {
            let (closing, place) = innermost;
            if closing == 0 {
                return Ok(at);
            }
            let (position, byte) = token(text, at)?;
            at = position + 1;
            if byte == b',' {
                if closing == b'}' {
                    at = after_key(text, at)?;
                }
                break;
            } else if byte != closing {
                return Err(JsonError::Syntax);
            }
            if INDEXES {
                index.close(place, at);
            }
            innermost = open.pop().unwrap_or_default();
        }
    }
}

/// The first byte from `at` on that is not white space, with its position.
#[inline]
pub fn token(text: &[u8], mut at: usize) -> Result<(usize, u8), JsonError> {
    loop {
        let byte = *text.get(at).ok_or(JsonError::Truncated)?;
        if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
            return Ok((at, byte));
        }
        at += 1;
    }
}

#[inline]
fn after(text: &[u8], at: usize, wanted: u8) -> Result<usize, JsonError> {
    let (position, byte) = token(text, at)?;
    if byte == wanted { Ok(position + 1) } else { Err(JsonError::Syntax) }
}

#[expect(clippy::inline_always, reason = "it is most of the scanning loop")]
#[inline(always)]
fn after_key(text: &[u8], at: usize) -> Result<usize, JsonError> {
    after(text, string_end(text, after(text, at, b'"')?)?.0, b':')
}

/// `at` is just after the opening quote. Gives the position after the closing one, and whether there are escapes.
#[expect(clippy::inline_always, reason = "it is most of the scanning loop")]
#[inline(always)]
pub fn string_end(text: &[u8], mut at: usize) -> Result<(usize, bool), JsonError> {
    let mut has_escapes = false;
    loop {
        // Sixteen bytes at a time, with SSE2 or NEON, which every 64-bit processor has.
        while let Some(&block) = text.get(at..).and_then(<[u8]>::first_chunk::<16>) {
            let block = u8x16::from(block);
            let is_control = block.min(u8x16::splat(0x1f)).simd_eq(block);
            let special =
                (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | is_control)
                    .to_bitmask();
            if special != 0 {
                at += special.trailing_zeros() as usize;
                break;
            }
            at += 16;
        }
        at = match *text.get(at).ok_or(JsonError::Truncated)? {
            b'"' => return Ok((at + 1, has_escapes)),
            b'\\' => {
                has_escapes = true;
                escape_end(text, at + 1)?
            }
            ..0x20 => return Err(JsonError::Syntax),
            _ => at + 1,
        };
    }
}

#[inline]
fn escape_end(text: &[u8], at: usize) -> Result<usize, JsonError> {
    match text.get(at).ok_or(JsonError::Truncated)? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Ok(at + 1),
        b'u' if text.get(at + 1..at + 5).ok_or(JsonError::Truncated)?.iter().all(u8::is_ascii_hexdigit) => {
            Ok(at + 5)
        }
        _ => Err(JsonError::Syntax),
    }
}

fn literal_end(text: &[u8], at: usize, word: &[u8]) -> Result<usize, JsonError> {
    let found = text.get(at..at + word.len()).ok_or(JsonError::Truncated)?;
    if found == word { Ok(at + word.len()) } else { Err(JsonError::Syntax) }
}

fn number_end(text: &[u8], start: usize) -> Result<usize, JsonError> {
    let is = |at: usize, any_of: &[u8]| text.get(at).is_some_and(|byte| any_of.contains(byte));
    let digits_end = |at: usize| match text
        .get(at..)
        .unwrap_or_default()
        .iter()
        .take_while(|it| it.is_ascii_digit())
        .count()
    {
        0 if at >= text.len() => Err(JsonError::Truncated),
        0 => Err(JsonError::Syntax),
        count => Ok(at + count),
    };
    let mut at = start + usize::from(is(start, b"-"));
    at = if is(at, b"0") { at + 1 } else { digits_end(at)? };
    if is(at, b".") {
        at = digits_end(at + 1)?;
    }
    if is(at, b"eE") {
        at = digits_end(at + 1 + usize::from(is(at + 1, b"+-")))?;
    }
    Ok(at)
}
