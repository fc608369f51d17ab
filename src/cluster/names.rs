//! The names of the guard's own objects: fixed ones, and valid ones for things whose own names may be anything.

use siphasher::sip::SipHasher13;

/// The name of both webhook configurations, and of the Lease.
pub const NAME: &str = "churnguard";
/// The field manager of all that the guard writes.
pub const FIELD_MANAGER: &str = "churnguard";

/// Leaves room for the digest within the 63 characters that tables show comfortably.
const LONGEST_STEM: usize = 52;

/// Ten hex digits that stay the same across processes and releases. Not for secrets: it has no key.
pub fn digest(text: &str) -> String {
    format!("{:010x}", SipHasher13::new().hash(text.as_bytes()) >> 24)
}

/// A DNS label that recalls `readable`, and is unique to `identity`.
pub fn object_name(readable: &str, identity: &str) -> String {
    let words = readable.split(|c: char| !c.is_ascii_alphanumeric());
    let mut stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    stem.truncate(LONGEST_STEM);
    let name = format!("{}-{}", stem.trim_end_matches('-'), digest(identity));
    name.trim_start_matches('-').to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_gives_a_dns_label(text in "[a-zA-Z0-9:@/é. -]{0,90}") {
            let name = object_name(&text, &text);
            prop_assert!(name.len() <= 63 && !name.starts_with('-') && !name.ends_with('-'));
            prop_assert!(name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-')));
            prop_assert_ne!(name, object_name(&text, &format!("{text}:")));
        }
    }
}
