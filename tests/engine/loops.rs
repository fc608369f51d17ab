//! Whole controllers under `enforce`: real work waits about a minute at most, and loops still end.

use proptest::prelude::*;

use crate::clients::{BackOff, Runtime};
use crate::sim::seeded;

const SHOP: &[Option<&str>] = &[Some("shop")];

/// A controller whose keys all loop.
#[derive(Clone, Debug)]
struct Shape {
    back_off: BackOff,
    keys: usize,
    objects: usize,
    batch: usize,
    namespaces: &'static [Option<&'static str>],
    workers: usize,
    requeue_after: f64,
}

fn shapes() -> impl Strategy<Value = Shape> {
    use prop::sample::select;
    let sizes = prop_oneof![3 => (1..4_usize, 1..6_usize), 1 => (Just(1), 1..=200_usize), 1 => (1..=60_usize, Just(1))];
    let namespaces = select(&[SHOP, &[Some("far")], &[Some("far"), None, Some("shop")]][..]);
    let back_off = select(&[BackOff::ClientGo, BackOff::ClientGo, BackOff::Capped, BackOff::Kopf][..]);
    (back_off, sizes, 0..4_usize, namespaces, select(&[1, 1, 4][..]), select(&[0.0, 0.2, 4.0][..])).prop_map(
        |(back_off, (keys, objects), batch, namespaces, workers, requeue_after)| Shape {
            back_off,
            keys,
            objects,
            batch,
            namespaces,
            workers,
            requeue_after,
        },
    )
}

fn started(shape: &Shape) -> Runtime {
    let mut runtime = Runtime::new(shape.back_off);
    (runtime.workers, runtime.requeue_after) = (shape.workers, shape.requeue_after);
    // A whole reconcile of all keys takes from a tenth of a second to four seconds.
    runtime.latency = (0.1 / (shape.keys * shape.objects) as f64).max(0.01);
    for key in 0..shape.keys {
        // Every third key of some controllers is a slow one.
        runtime.requeue_after =
            if key % 3 == 2 && shape.objects % 2 == 1 { 12.0 } else { shape.requeue_after };
        runtime.add_key(shape.objects, shape.batch, shape.namespaces);
    }
    // Until its loops have been found.
    runtime.run(if shape.batch == 0 { 31.0 } else { 20.0 });
    runtime
}

/// Bursts of watch events: a pause, a key, how many events, and the time between them.
fn events() -> impl Strategy<Value = Vec<(f64, usize, u32, f64)>> {
    prop::collection::vec(
        (0.0..25.0, 0..60_usize, 1..16_u32, prop::sample::select(&[0.05, 0.3, 1.5][..])),
        1..5,
    )
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn real_work_behind_a_loop_waits_about_a_minute_at_most(shape in shapes(), before in events(), after in events(), key in 0..60_usize) {
        let mut runtime = started(&shape);
        let play = |runtime: &mut Runtime, events: &[(f64, usize, u32, f64)], until_done: bool| {
            for &(pause, key, count, gap) in events {
                for n in 0..count {
                    if !until_done || runtime.has_work_due() {
                        runtime.run(if n == 0 { pause } else { gap });
                        runtime.send_event(key % shape.keys);
                    }
                }
            }
        };
        play(&mut runtime, &before, false);
        runtime.make_work_due(key % shape.keys);
        runtime.send_event(key % shape.keys);
        play(&mut runtime, &after, true);
        while runtime.has_work_due() && runtime.longest_wait < 100.0 {
            runtime.run(1.0);
        }
        let bound = if shape.back_off == BackOff::Kopf { 75.0 } else { 60.0 };
        prop_assert!(runtime.longest_wait <= bound, "it waited {} s", runtime.longest_wait);
        prop_assert!(!runtime.left_missing);
    }

    #[test]
    fn after_a_change_to_the_owners_spec_nothing_is_rejected_until_its_work_is_done(shape in shapes(), pause in 0.0..50.0, key in 0..60_usize) {
        let (mut runtime, key) = (started(&shape), key % shape.keys);
        runtime.run(pause);
        runtime.change_owners_spec(key);
        let failures = runtime.failures(key);
        while runtime.has_work_due() {
            runtime.run(0.1);
            prop_assert!(!runtime.has_work_due() || runtime.failures(key) <= failures);
        }
    }
}

/// The share of recreations, or of no-op requests, that is saved over an hour.
fn saving(back_off: BackOff, (keys, workers): (usize, usize), batch: usize, requeue_after: f64) -> f64 {
    const LATENCY: f64 = 0.1;
    let mut runtime = Runtime::new(back_off);
    (runtime.workers, runtime.requeue_after, runtime.latency) =
        (workers, requeue_after, if batch == 0 { 0.05 } else { LATENCY });
    for _ in 0..keys {
        runtime.add_key(1, batch, SHOP);
    }
    runtime.run(3600.0);
    let (count, reconcile) =
        if batch == 0 { (runtime.requests, runtime.latency) } else { (runtime.recreations, 2.0 * LATENCY) };
    let unhindered = 3600.0 * (keys as f64 / (reconcile + requeue_after)).min(workers as f64 / reconcile);
    1.0 - f64::from(count) / unhindered
}

#[test]
fn loops_end() {
    for back_off in [BackOff::ClientGo, BackOff::Kopf] {
        for (what, size, batch, requeue_after, least) in [
            ("a hot recreate loop", (1, 1), 1, 0.0, 0.90),
            ("many on one worker", (10, 1), 1, 0.0, 0.85),
            ("many on as many workers", (6, 6), 1, 0.0, 0.85),
            ("a recreation every four seconds", (1, 1), 1, 4.0, 0.80),
            ("many of those", (10, 1), 1, 4.0, 0.80),
            ("a hot no-op loop", (1, 1), 0, 0.0, 0.85),
        ] {
            let saving = saving(back_off, size, batch, requeue_after);
            println!("{what}, {back_off:?}: {:.1}% fewer", saving * 100.0);
            assert!(saving >= least, "{what}, {back_off:?}: {saving}");
        }
    }
}

#[test]
fn a_hot_loop_among_slow_ones_ends_too() {
    for slow_pace in [12.0, 50.0] {
        let mut runtime = Runtime::new(BackOff::ClientGo);
        (runtime.workers, runtime.latency) = (2, 0.1);
        for key in 0..9 {
            runtime.add_key(1, 1, SHOP);
            runtime.requeue_after = slow_pace + f64::from(key) * 0.3;
        }
        runtime.run(3600.0);
        let saving =
            1.0 - f64::from(runtime.recreations) / (3600.0 / 0.2 + 8.0 * 3600.0 / (slow_pace + 1.25));
        println!("among loops every {slow_pace} s: {:.1}% fewer", saving * 100.0);
        assert!(saving >= 0.85, "{saving}");
    }
}
