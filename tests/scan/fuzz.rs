//! Damages recorded lines at random. Every line must be accounted for, and no good one lost.

use std::sync::LazyLock;

use churnguard::policy::Config;
use churnguard::sources::audit_log::{InputCounts, Scan};
use churnguard_harness::exports::Export;
use indicatif::ProgressBar;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::{Folder, both_logs, joined};

const PIECES: &[&[u8]] = &[
    b"\"",
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"\0",
    b"\xff",
    b"\r",
    b"null",
    b"-",
    b"1e999",
    b"99999999999999999999",
    b"\\ud800",
    b"\\u0041",
    br#","verb":"get""#,
    br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#,
];
const VALUES: &[&str] = &[
    "null",
    "0",
    "-1",
    "\"\"",
    "[]",
    "{}",
    "true",
    "18446744073709551615",
    "\"18446744073709551615\"",
    "\"scale\"",
    "\"deletecollection\"",
    "\"namespaces\"",
    "\"9999-12-30T00:00:00Z\"",
    "\"0000-01-01T00:00:00Z\"",
];

#[derive(Clone, Debug)]
enum Damage {
    None,
    Cut,
    Remove(usize),
    Insert(&'static [u8]),
    /// Replaces the next string value, and so leaves valid JSON.
    Swap(&'static str),
}

fn damage() -> impl Strategy<Value = Damage> {
    prop_oneof![
        2 => Just(Damage::None),
        1 => Just(Damage::Cut),
        1 => (1..40_usize).prop_map(Damage::Remove),
        2 => select(PIECES).prop_map(Damage::Insert),
        4 => select(VALUES).prop_map(Damage::Swap),
    ]
}

fn damaged(line: &str, at: usize, damage: &Damage) -> Vec<u8> {
    let (head, tail) = line.as_bytes().split_at(at);
    let next_string = || {
        let start = at + line[at..].find("\":\"")? + 2;
        Some(start..start + line[start + 1..].find('"')? + 2)
    };
    match damage {
        Damage::None => line.into(),
        Damage::Cut => head.into(),
        Damage::Remove(count) => [head, tail.get(*count..).unwrap_or_default()].concat(),
        Damage::Insert(piece) => [head, piece, tail].concat(),
        Damage::Swap(value) => next_string()
            .map_or(line.into(), |old| [&line[..old.start], value, &line[old.end..]].concat())
            .into(),
    }
}

/// What a scan makes of `text`, beside a sound log, so that it has no cause to refuse.
fn counts_of(text: &[u8]) -> InputCounts {
    let sound = both_logs().lines().next().unwrap().to_owned();
    let folder = Folder::new().with("audit.log", text).with("sound.log", sound);
    let scan = Scan { paths: &[folder.0.path().into()], ..Scan::default() };
    let contents = scan.run(&Config::default(), [0; 16], &ProgressBar::hidden()).unwrap().contents;
    let mut inputs = contents.logs.into_iter().chain(contents.foreign);
    inputs.find(|(name, _)| name.ends_with("audit.log")).unwrap().1
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_lines_are_counted_and_spoil_no_others(
        damages in proptest::collection::vec((any::<Index>(), damage()), both_logs().lines().count()),
    ) {
        let log = both_logs();
        let (mut text, mut lines, mut whole_writes) = (Vec::new(), 0, 0);
        for (line, (at, damage)) in log.lines().zip(&damages) {
            let left = damaged(line, at.index(line.len()), damage);
            lines += u64::from(!left.is_empty());
            whole_writes += u64::from(left == line.as_bytes() && line.contains("responseObject"));
            text.extend(left.into_iter().chain([b'\n']));
        }
        // A last line that is cut off is not counted.
        text.extend(log.lines().next().unwrap().bytes());
        let counts = counts_of(&text);
        let skipped = counts.skipped.not_events.count + counts.skipped.damaged.count;
        // A line that was cut off at a comma or a bracket may be taken for the start of a document.
        let opening = text.split(|byte| *byte == b'\n').filter(|line| matches!(line.last(), Some(b',' | b'{' | b'[')));
        prop_assert!(counts.events + skipped + opening.count() as u64 > lines);
        prop_assert!(counts.writes >= whole_writes);
    }
}

/// Each export of the recorded log's first events.
static EXPORTS: LazyLock<[String; Export::ALL.len()]> =
    LazyLock::new(|| Export::ALL.map(|export| export.of(&joined(both_logs().lines().take(EVENTS)), "one")));
const EVENTS: usize = 40;

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn one_fault_in_an_export_costs_few_events(
        export in 0..Export::ALL.len(), at in any::<Index>(), damage in damage(),
    ) {
        let whole = &EXPORTS[export];
        let text = damaged(whole, at.index(whole.len()), &damage);
        let counts = counts_of(&text);
        prop_assert!(counts.events <= EVENTS as u64);
        if !matches!(damage, Damage::Cut) {
            prop_assert!(counts.events + 2 >= EVENTS as u64, "{:?}: {counts:?}", Export::ALL[export]);
        }
    }
}
