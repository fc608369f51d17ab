//! CPU and latency per review. Floor and guard take turns, so that other load falls on both.

use churnguard_harness::{
    table::{self, Target, micros, percentile},
    webhook::{Kind, Server, Traffic},
};

use crate::{
    floor,
    load::{self, Load},
};

/// The first round warms up, and the figure is the median of the others.
const ROUNDS: u64 = 12;

const CONNECTIONS: u64 = 4;

pub async fn cpu() {
    table::heading("CPU per review", "floor");
    for (size, batch) in [(2_000, 4000), (17_000, 3000), (600_000, 96)] {
        let traffic = Traffic::new(size);
        for kind in Kind::ALL {
            let most = if (size, kind) == (17_000, Kind::NoOp) { 1.5 } else { 2.0 };
            let what = format!("{} KB, {kind:?}", size / 1000);
            let guard = cpu_row(&what, most, batch, |n| traffic.review(kind, n)).await;
            load::assert_counted(&guard, (0..ROUNDS * batch).map(|_| kind)).await;
        }
        // Both halves of a recreation go over one connection, which keeps them in order.
        let half = |n| {
            let (turn, connection) = (n / CONNECTIONS, n % CONNECTIONS);
            traffic.recreation(turn / 2 * CONNECTIONS + connection, turn % 2 == 1)
        };
        let guard = cpu_row(&format!("{} KB, Recreate", size / 1000), 2.0, batch, half).await;
        let counted = guard.metric("requests_total", &[("verdict", "recreate")]).await;
        assert_eq!(counted, ROUNDS * batch / 2);

        // A few objects go round and round, and each gains a field between its CREATE and its DELETE.
        let looping = |n| {
            let (turn, connection) = (n / CONNECTIONS, n % CONNECTIONS);
            let review = traffic.recreation(turn / 2 % 3 * CONNECTIONS + connection, turn % 2 == 1);
            review.replacen(r#""oldObject":{"#, r#""oldObject":{"added":1,"#, 1)
        };
        let guard = cpu_row(&format!("{} KB, Loop with an addition", size / 1000), 2.0, batch, looping).await;
        let counted = guard.metric("requests_total", &[("verdict", "recreate")]).await;
        assert_eq!(counted, ROUNDS * batch / 2 - 3 * CONNECTIONS);

        // Each CREATE differs in one field from the object that was deleted.
        let replaced = |n| {
            let review = half(n);
            if n / CONNECTIONS % 2 == 1 { review.replace("000000000000\"", "000000000001\"") } else { review }
        };
        let guard = cpu_row(&format!("{} KB, Replace", size / 1000), 2.0, batch, replaced).await;
        assert!(guard.metric("requests_total", &[("verdict", "recreate")]).await < ROUNDS * batch / 100);
    }
}

/// Measures one sort of review on a new guard, which it gives back for its counts to be checked.
async fn cpu_row(what: &str, most: f64, batch: u64, review: impl Fn(u64) -> String + Sync) -> Server {
    let servers = [Server::start(&[]).await, floor::start().await];
    let connections = CONNECTIONS.try_into().unwrap();
    let [guard, floor] = take_turns(&servers, connections, |server, load, round| {
        let before = server.cpu();
        load.send(&(round * batch..(round + 1) * batch), None, &review);
        micros(server.cpu().saturating_sub(before)) / batch as f64
    });
    table::row(what, "µs", guard, Some(floor), Target::TimesBaseline(most));
    let [guard, _] = servers;
    guard
}

pub async fn latency() {
    const RATE: u32 = 5000;
    table::heading("Latency at 5,000 mixed reviews a second", "floor");
    let (mixed, small) = (load::mixed(load::SIZES), load::mixed([2_000, 17_000, 17_000]));
    for (percent, which, review, target) in [
        (50, "", &mixed, Target::None),
        (99, "", &mixed, Target::TimesBaseline(2.0)),
        (99, ", with none of 600 KB", &small, Target::None),
    ] {
        let servers = [Server::start(&[]).await, floor::start().await];
        let [guard, floor] = take_turns(&servers, 16, |_, load, round| {
            let numbers = round * u64::from(RATE)..(round + 1) * u64::from(RATE);
            percentile(&mut load.send(&numbers, Some(RATE), review), percent)
        });
        table::row(&format!("p{percent}{which}"), "µs", guard, Some(floor), target);
    }
}

fn take_turns(
    servers: &[Server; 2],
    connections: usize,
    measure: impl Fn(&Server, &mut Load, u64) -> f64,
) -> [f64; 2] {
    let mut sides = (servers.each_ref()).map(|server| (server, Load::new(server, connections), vec![]));
    for round in 0..ROUNDS {
        for (server, load, figures) in &mut sides {
            figures.push(measure(server, load, round));
        }
    }
    sides.map(|(_, _, mut figures)| percentile(&mut figures[1..], 50))
}
