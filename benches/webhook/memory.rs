//! Memory when idle, with every cap reached, and over a long run; and the cost of a scrape.

use std::time::Instant;

use churnguard_harness::{
    http_get,
    table::{self, Target, micros, percentile},
    webhook::{Fill, Kind, Server, Template, Traffic, review},
};

use crate::{
    floor,
    load::{self, Load},
};

const MILLION: u64 = 1_000_000;

pub async fn at_the_caps() {
    table::heading("Resident memory", "floor");
    let (guard, floor) = (Server::start(&[]).await, floor::start().await);
    let row = |what, most| {
        let (figure, baseline) = (guard.process.peak_mib(), Some(floor.process.peak_mib()));
        table::row(what, "MiB", figure, baseline, Target::Absolute(most));
    };
    row("idle", 15.0);

    let mut traffic = Traffic::new(4_000);
    (traffic.objects, traffic.users) = (MILLION, 10_000);
    // Eleven does not divide the number of users, so each of them makes every sort of write.
    let kind = |n| Kind::mixed(n % 11);
    for server in [&guard, &floor] {
        Load::new(server, 4).send(&(0..MILLION), None, &|n| traffic.review(kind(n), n));
    }
    load::assert_counted(&guard, (0..MILLION).map(kind)).await;
    row("peak, a million objects and 10,000 users", 64.0);

    // Five no-ops on one object from each of them raise more findings than are kept.
    let repeats = |n| traffic.review(Kind::NoOp, n / 5);
    Load::new(&guard, 1).send(&(0..50_000), None, &repeats);
    row("peak, then a finding for each user", 64.0);

    scrape(&guard, &traffic).await;
    flood().await;
    resync().await;
}

/// Each of 100,000 objects gets six no-ops, in turn.
async fn resync() {
    const OBJECTS: u64 = 100_000;
    let (guard, mut traffic) = (Server::start(&[]).await, Traffic::new(2_000));
    (traffic.objects, traffic.users) = (OBJECTS, 5);
    Load::new(&guard, 4).send(&(0..6 * OBJECTS), None, &|n| traffic.review(Kind::NoOp, n));
    assert_eq!(guard.metric("memory_dropped_total", &[]).await, 0);
    table::heading("A resync of 100,000 objects, with nothing dropped", "");
    table::row("peak memory", "MiB", guard.process.peak_mib(), None, Target::Absolute(80.0));
}

async fn scrape(guard: &Server, traffic: &Traffic) {
    table::heading("Scrapes with every cap reached", "no scrapes");
    let (mut scrapes, mut during, mut without) = (vec![], vec![], vec![]);
    let mut load = Load::new(guard, 2);
    let review = |n| traffic.review(Kind::Changed, n);
    let address = guard.metrics;
    for round in 0..40 {
        without.extend(load.send(&(round * 40..round * 40 + 20), Some(5000), &review));
        let scrape = tokio::spawn(async move {
            let start = Instant::now();
            http_get(address, "/metrics").await.unwrap();
            micros(start.elapsed()) / 1000.0
        });
        during.extend(load.send(&(round * 40 + 20..round * 40 + 40), Some(5000), &review));
        scrapes.push(scrape.await.unwrap());
    }
    let page = guard.metrics().await.0;
    let series = page.lines().filter(|line| !line.starts_with('#')).count();
    let what = format!("median scrape, {series} series");
    table::row(&what, "ms", percentile(&mut scrapes, 50), None, Target::Absolute(50.0));
    for percent in [50, 99] {
        let [during, without] = [&mut during, &mut without].map(|all| percentile(all, percent));
        let what = format!("p{percent} of reviews during a scrape");
        table::row(&what, "µs", during, Some(without), Target::None);
    }
}

/// A loop runs through a million unrelated deletes, 5,000 of them between each DELETE and its CREATE.
async fn flood() {
    const GAP: u64 = 5000;
    let guard = Server::start(&[]).await;
    let (traffic, route) = (Traffic::new(2_000), Template::widget(1000));
    let (mut load, mut looping) = (Load::new(&guard, 4), guard.connect());
    let incarnation = |uid| Some(Fill { uid, ..Fill::default() });
    let cycles = MILLION / GAP;
    for cycle in 0..cycles {
        looping.validate(review(&route, "system:loop", incarnation(cycle), None));
        let numbers = cycle * GAP..(cycle + 1) * GAP;
        load.send(&numbers, None, &|n| traffic.review(Kind::Delete, n));
        looping.validate(review(&route, "system:loop", None, incarnation(cycle + 1)));
    }
    table::heading("A loop among a million unrelated deletes", "sent");
    let counted = guard.metrics().await.verdicts("system:loop", "recreate");
    table::row("recreations counted", "", counted as f64, Some(cycles as f64), Target::None);
    table::row("peak memory", "MiB", guard.process.peak_mib(), None, Target::Absolute(64.0));
}

pub async fn soak() {
    const RATE: u32 = 500;
    const MINUTES: u64 = 20;
    table::heading("Soak: 500 mixed reviews a second", "");
    let guard = Server::start(&[]).await;
    let (mut load, review) = (Load::new(&guard, 8), load::mixed(load::SIZES));
    let each_minute = u64::from(RATE) * 60;
    for minute in 1..=MINUTES {
        load.send(&((minute - 1) * each_minute..minute * each_minute), Some(RATE), &review);
        load::assert_counted(&guard, (0..minute * each_minute).map(Kind::mixed)).await;
        let what = format!("minute {minute}, counts exact");
        table::row(&what, "MiB", guard.process.resident_mib(), None, Target::Absolute(64.0));
    }
}
