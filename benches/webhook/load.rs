//! Sends numbered reviews over several keep-alive connections.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use churnguard_harness::{
    table::micros,
    webhook::{Client, Kind, Server, Traffic},
};

pub struct Load(Vec<Client>);

impl Load {
    pub fn new(server: &Server, connections: usize) -> Self {
        Self((0..connections).map(|_| server.connect()).collect())
    }

    /// Sends the reviews, as fast as they are answered or at `rate` a second, and gives each one's
    /// latency in microseconds. A review that leaves late, behind a slow one, is charged the wait.
    pub fn send(
        &mut self,
        numbers: &Range<u64>,
        rate: Option<u32>,
        review: &(impl Fn(u64) -> String + Sync),
    ) -> Vec<f64> {
        let (start, stride) = (Instant::now(), self.0.len());
        let due = |n: u64| {
            let offset = |rate| (n - numbers.start) as f64 / f64::from(rate);
            rate.map(|rate| start + Duration::from_secs_f64(offset(rate)))
        };
        let send = |client: &mut Client, n| {
            let body = review(n);
            let now = Instant::now();
            let sent = match due(n) {
                Some(due) if due > now => {
                    thread::sleep(due - now);
                    Instant::now()
                }
                late => late.unwrap_or(now),
            };
            let answer = client.validate(body);
            let latency = micros(sent.elapsed());
            assert!(answer.body.contains(r#""allowed":true"#), "{answer:?}");
            latency
        };
        thread::scope(|scope| {
            let threads = self.0.iter_mut().enumerate().map(|(index, client)| {
                let share = numbers.clone().skip(index).step_by(stride);
                scope.spawn(move || share.map(|n| send(client, n)).collect::<Vec<_>>())
            });
            let threads: Vec<_> = threads.collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        })
    }
}

pub const SIZES: [usize; 3] = [2_000, 17_000, 600_000];

/// Every sort of write; half are of the first size and half of the second, but one in a thousand is of the third.
pub fn mixed(sizes: [usize; 3]) -> impl Fn(u64) -> String + Sync {
    let sizes = sizes.map(Traffic::new);
    move |n| {
        let size = if n % 1009 == 1008 { 2 } else { usize::from(n % 23 < 12) };
        sizes[size].review(Kind::mixed(n), n)
    }
}

/// Stops the run unless the guard counted exactly the verdicts of these writes.
pub async fn assert_counted(guard: &Server, writes: impl Iterator<Item = Kind> + Clone) {
    for verdict in ["changed", "no_op", "cosmetic", "unexamined"] {
        let sent = writes.clone().filter(|kind| kind.verdict() == verdict);
        let counted = guard.metric("requests_total", &[("verdict", verdict)]).await;
        assert_eq!(counted, sent.count() as u64, "{verdict}");
    }
}
