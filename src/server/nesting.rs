//! Spots JSON that is nested absurdly deep, at a small fraction of the cost of parsing it.

/// Far beyond real objects: the deepest CRD schemas have some 60 levels.
const MAX_DEPTH: usize = 256;
const BLOCK: usize = 128;

/// Whether `json` has more than [`MAX_DEPTH`] levels.
///
/// Closing brackets inside strings can hide depth from the quick pass. That is harmless: the parser
/// does not recurse, and the comparison has a limit of its own.
pub fn too_deep(json: &str) -> bool {
    json.len() > MAX_DEPTH * 2 && brackets_pile_up(json.as_bytes()) && exceeds_limit(json)
}

/// Counts brackets a block at a time, with no regard for strings, which the compiler vectorises.
fn brackets_pile_up(json: &[u8]) -> bool {
    let mut depth = 0usize;
    let (blocks, _) = json.as_chunks::<BLOCK>();
    for block in blocks {
        // Setting this bit turns square brackets into braces.
        let count = |brace| {
            let is_brace = |byte: &u8| u8::from(byte | 0x20 == brace);
            usize::from(block.iter().map(is_brace).fold(0, u8::wrapping_add))
        };
        depth += count(b'{');
        if depth > MAX_DEPTH {
            return true;
        }
        depth = depth.saturating_sub(count(b'}'));
    }
    false
}

fn exceeds_limit(json: &str) -> bool {
    let (mut depth, mut in_string) = (0usize, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_exact_and_text_does_not_count() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(!too_deep(&nested(MAX_DEPTH)));
        assert!(too_deep(&nested(MAX_DEPTH + 1)));
        assert!(!too_deep(&format!(r#"["\"{}"]"#, "{".repeat(5000))));
        assert!(!too_deep(&format!("[{}0]", "{},".repeat(5000))));
    }
}
