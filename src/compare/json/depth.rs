//! The limit on nesting, which bounds every recursion in this module.

/// Well past the deepest real objects, which are CRDs that embed pod schemas.
pub const MAX_DEPTH: usize = 128;

/// Whether valid JSON nests deeper than [`MAX_DEPTH`].
///
/// Closing brackets inside strings can hide nesting from the quick first pass, so recursive code
/// still counts its own depth.
pub fn too_deep(text: &str) -> bool {
    may_be_too_deep(text.as_bytes()) && is_too_deep(text.as_bytes())
}

/// Counts brackets a block at a time without regard to strings, which the compiler vectorises.
fn may_be_too_deep(bytes: &[u8]) -> bool {
    let (blocks, rest) = bytes.as_chunks::<128>();
    let mut depth = 0_usize;
    for block in blocks {
        // Setting bit 5 turns square brackets into curly ones.
        let count = |bracket| {
            usize::from(block.iter().map(|byte| u8::from(byte | 0x20 == bracket)).fold(0, u8::wrapping_add))
        };
        depth += count(b'{');
        if depth > MAX_DEPTH {
            return true;
        }
        depth = depth.saturating_sub(count(b'}'));
    }
    depth + rest.len() / 2 > MAX_DEPTH
}

fn is_too_deep(bytes: &[u8]) -> bool {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for byte in bytes {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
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
    fn the_limit_is_exact_and_ignores_strings() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(!too_deep(&nested(MAX_DEPTH)));
        assert!(too_deep(&nested(MAX_DEPTH + 1)));
        assert!(!too_deep(&format!(r#"["\"{}"]"#, "{".repeat(1000))));
    }
}
