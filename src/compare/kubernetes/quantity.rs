//! Resource quantities, compared exactly.

/// `rest × 2^twos × 5^fives`, where `rest` has neither factor, so that each value has one form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quantity {
    rest: i128,
    twos: i64,
    fives: i64,
}

/// Each suffix with its powers of two and of five.
const SUFFIXES: &[(&str, i64, i64)] = &[
    ("", 0, 0),
    ("n", -9, -9),
    ("u", -6, -6),
    ("m", -3, -3),
    ("k", 3, 3),
    ("M", 6, 6),
    ("G", 9, 9),
    ("T", 12, 12),
    ("P", 15, 15),
    ("E", 18, 18),
    ("Ki", 10, 0),
    ("Mi", 20, 0),
    ("Gi", 30, 0),
    ("Ti", 40, 0),
    ("Pi", 50, 0),
    ("Ei", 60, 0),
];

impl Quantity {
    /// `None` for anything that is no quantity, or has more than 38 digits.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > 64 {
            return None;
        }
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (twos, fives) =
            if let Some(&(_, twos, fives)) = SUFFIXES.iter().find(|(name, ..)| *name == suffix) {
                (twos, fives)
            } else {
                let power = i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?);
                (power, power)
            };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let places = i64::try_from(fraction.len()).ok()?;
        let mut exact = Self {
            rest: [whole, fraction].concat().parse().ok()?,
            twos: twos - places,
            fives: fives - places,
        };
        if exact.rest == 0 {
            return Some(Self::default());
        }
        for (factor, power) in [(2, &mut exact.twos), (5, &mut exact.fives)] {
            while exact.rest % factor == 0 {
                exact.rest /= factor;
                *power += 1;
            }
        }
        Some(exact)
    }
}

#[cfg(test)]
mod tests {
    use super::Quantity;

    #[test]
    fn equal_exactly_when_the_values_are() {
        let parse = |text| Quantity::parse(text).unwrap();
        for (a, b) in [
            ("1000m", "1"),
            ("2048Mi", "2Gi"),
            ("0.5Gi", "536870912"),
            ("1e3", "1k"),
            (".1", "100m"),
            ("0", "-0Ki"),
            ("1E", "1E18"),
        ] {
            assert_eq!(parse(a), parse(b), "{a} {b}");
        }
        for (a, b) in [
            ("9007199254740993", "9007199254740992"),
            ("1G", "1Gi"),
            ("1m", "1M"),
            ("-1", "1"),
            ("1Ei", "1152921504606846977"),
        ] {
            assert_ne!(parse(a), parse(b), "{a} {b}");
        }
        for text in ["", ".", "Gi", "1gi", "1.2.3", ".-5", "1e", "1 Gi", "1e99999999999"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
