//! Takes the indentation out of an event, which is then half the size and has the bytes that the server wrote.

use memchr::{memchr_iter, memchr2};

/// JSON strings hold no line breaks, so white space at either end of a line lies outside them.
pub fn compact(text: &[u8]) -> Vec<u8> {
    let (mut compact, mut start) = (Vec::with_capacity(text.len()), 0);
    for end in memchr_iter(b'\n', text).chain([text.len()]) {
        let line = text[std::mem::replace(&mut start, end)..end].trim_ascii();
        let (key, value) = line.split_at(key_length(line).unwrap_or(0));
        compact.extend_from_slice(key);
        compact.extend_from_slice(value.trim_ascii_start());
    }
    compact
}

/// Of the key that the line begins with, including its colon.
fn key_length(line: &[u8]) -> Option<usize> {
    let mut at = line.starts_with(b"\"").then_some(1)?;
    loop {
        at += memchr2(b'"', b'\\', line.get(at..)?)? + 2;
        if line[at - 2] == b'"' {
            return (line.get(at - 1) == Some(&b':')).then_some(at);
        }
    }
}
