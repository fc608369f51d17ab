//! Finds where a JSON string or object ends, 64 bytes at a time and without checking what it holds.
//!
//! Each comparison gives a mask with one bit for each byte. The arithmetic on those masks is that of
//! Langdale and Lemire, "Parsing Gigabytes of JSON per Second".

use wide::u8x16;

const BLOCK_BYTES: usize = u64::BITS as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Just after the closing quote or brace.
    At(usize),
    /// At a line break where there can be none.
    Broken(usize),
    /// The text ran out first.
    Missing,
}

/// `text` starts just after the opening quote.
pub fn of_string(text: &[u8]) -> End {
    let mut escapes = Escapes::default();
    for (offset, block) in blocks(text) {
        let stops = escapes.quotes(&block) | block.mask(b'\n');
        if stops != 0 {
            let at = offset + stops.trailing_zeros() as usize;
            return if text[at] == b'"' { End::At(at + 1) } else { End::Broken(at) };
        }
    }
    End::Missing
}

/// `text` starts among the object's own members, outside a string. With `one_line`, any line break is a fault.
pub fn of_object(text: &[u8], one_line: bool) -> End {
    let (mut escapes, mut in_string, mut depth) = (Escapes::default(), 0_u64, 1_u64);
    for (offset, block) in blocks(text) {
        let quoted = prefix_xor(escapes.quotes(&block)) ^ in_string;
        in_string = (quoted.cast_signed() >> 63).cast_unsigned();
        let breaks = block.mask(b'\n') & if one_line { u64::MAX } else { quoted };
        let (opens, closes) = (block.mask(b'{') & !quoted, block.mask(b'}') & !quoted);
        let fall = u64::from(closes.count_ones());
        if breaks == 0 && fall < depth {
            depth = depth + u64::from(opens.count_ones()) - fall;
            continue;
        }
        let mut stops = opens | closes | breaks;
        while stops != 0 {
            let at = offset + stops.trailing_zeros() as usize;
            match text[at] {
                b'{' => depth += 1,
                b'}' if depth == 1 => return End::At(at + 1),
                b'}' => depth -= 1,
                _ => return End::Broken(at),
            }
            stops &= stops - 1;
        }
    }
    End::Missing
}

struct Block([u8x16; 4]);

impl Block {
    #[inline]
    fn new(bytes: &[u8; BLOCK_BYTES]) -> Self {
        let (parts, _) = bytes.as_chunks::<16>();
        Self([parts[0].into(), parts[1].into(), parts[2].into(), parts[3].into()])
    }

    #[inline]
    fn mask(&self, byte: u8) -> u64 {
        let wanted = u8x16::splat(byte);
        let part = |index: usize| u64::from(self.0[index].simd_eq(wanted).to_bitmask()) << (16 * index);
        part(0) | part(1) | part(2) | part(3)
    }
}

/// Each block with its offset. The last is padded with zeros.
#[inline]
fn blocks(text: &[u8]) -> impl Iterator<Item = (usize, Block)> {
    (0..text.len()).step_by(BLOCK_BYTES).map(|offset| {
        let rest = &text[offset..];
        let padded = || {
            let mut bytes = [0; BLOCK_BYTES];
            bytes[..rest.len()].copy_from_slice(rest);
            Block::new(&bytes)
        };
        (offset, rest.first_chunk().map_or_else(padded, Block::new))
    })
}

#[derive(Default)]
struct Escapes {
    /// 1 if the block before ended in a backslash that escapes the first byte of this one.
    carried: u64,
}

impl Escapes {
    /// The quotes that do not follow an odd number of backslashes.
    #[inline]
    fn quotes(&mut self, block: &Block) -> u64 {
        const EVEN_BITS: u64 = 0x5555_5555_5555_5555;
        let backslashes = block.mask(b'\\') & !self.carried;
        let after_backslash = backslashes << 1 | self.carried;
        let odd_starts = backslashes & !EVEN_BITS & !after_backslash;
        // The addition clears each run of backslashes that starts at an odd bit.
        let (even_runs, carried) = odd_starts.overflowing_add(backslashes);
        self.carried = carried.into();
        block.mask(b'"') & !((EVEN_BITS ^ (even_runs << 1)) & after_backslash)
    }
}

/// Sets each bit that has an odd number of set bits at or below it.
#[inline]
fn prefix_xor(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_end_is_where_serde_json_puts_it(key in r#"[\\"{}a]{0,150}"#, value in r#"[\\\\"{}\n]{0,150}"#) {
            let string = json!(value).to_string();
            prop_assert_eq!(of_string(&format!("{string}\"\"").as_bytes()[1..]), End::At(string.len() - 1));
            prop_assert_eq!(of_string(&string.as_bytes()[1..string.len() - 1]), End::Missing);

            let object = format!("{:#}", json!({key: [{"a": value}, {}]}));
            let followed = format!("{object}}}\n");
            prop_assert_eq!(of_object(&followed.as_bytes()[1..], false), End::At(object.len() - 1));
            prop_assert_eq!(of_object(&followed.as_bytes()[1..], true), End::Broken(0));
            prop_assert_eq!(of_object(&object.as_bytes()[1..object.len() - 1], false), End::Missing);
        }
    }
}
