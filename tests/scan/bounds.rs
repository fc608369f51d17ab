//! The bounds on memory. The command reaches them only after gigabytes, so this includes the parts.

#![allow(dead_code, reason = "the command uses the rest of each part")]

#[path = "../../src/audit_log/body.rs"]
mod body;
#[path = "../../src/audit_log/objects.rs"]
mod objects;
#[path = "../../src/audit_log/record.rs"]
mod record;
#[path = "../../src/audit_log/sort.rs"]
mod sort;
#[path = "../../src/audit_log/spill.rs"]
mod spill;

use objects::{Known, Objects};
use sort::{Key, Merge, Sorter};

#[test]
fn overlapping_runs_are_merged_into_few_and_others_are_left_alone() {
    const COUNT: i64 = 5003;
    for (stride, runs_left) in [(1999, 1..=32), (1, 1000..=5003)] {
        let spill = spill::Spill::new().unwrap();
        let mut sorter = Sorter::new(&spill, 400);
        for step in 0..COUNT {
            let microsecond = step * stride % COUNT;
            let key = Key { microsecond, input: 0, line: 0 };
            sorter.push(key, &format!("{microsecond:100}")).unwrap();
        }
        let runs = sort::narrow::<String>(&spill, sorter.finish().unwrap()).unwrap();
        assert!(runs_left.contains(&runs.len()), "{}", runs.len());
        let mut merge = Merge::new(&spill, runs);
        for expected in 0..COUNT {
            assert_eq!(merge.pop().unwrap(), Some(format!("{expected:100}")));
        }
        assert_eq!(merge.pop::<String>().unwrap(), None);
    }
}

#[test]
fn objects_that_lost_their_contents_count_against_the_same_budget() {
    const COUNT: u64 = 60_000;
    let object = record::Object {
        body: body::Body::try_from(format!("\"{}\"", "x".repeat(10_000))).unwrap(),
        api_version: "v1".into(),
        version: None,
        generation: None,
        terminating: false,
        partial: false,
    };
    let mut objects = Objects::new();
    for key in 0..COUNT {
        let known = Known {
            uid: String::new(),
            microsecond: 0,
            version: Some(key),
            object: Some(object.clone()),
            scaled_to: None,
        };
        objects.put(key, known);
    }
    let kept: Vec<_> = (0..COUNT).filter_map(|key| objects.take(key)).collect();
    let whole = kept.iter().filter(|it| it.object.is_some()).count();
    assert!(kept.len() > 50_000 && whole > 3000);
    assert!(size_of_val(kept.as_slice()) + whole * 10_000 <= 48 << 20);
}
