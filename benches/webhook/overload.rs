//! Peak memory under abuse, on top of full caches, against the chart's limit.

use std::{env, fs, net::TcpStream, path::Path, sync::Barrier, thread};

use churnguard_harness::{
    table::{self, Target},
    webhook::{Client, Kind, Server, Traffic},
};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::{Map, Value, json};

use crate::load::{self, Load};

const CHART_LIMIT_MIB: f64 = 128.0;
const AT_ONCE: u64 = 200;

pub async fn run() {
    table::heading("Peak memory under abuse, each on top of the last", "");
    let guard = Server::start(&[]).await;
    // With a cgroup that has the chart's limit, going over it kills the guard, and so fails the run.
    if let Some(cgroup) = env::var_os("CHURNGUARD_BENCH_CGROUP") {
        fs::write(Path::new(&cgroup).join("cgroup.procs"), guard.process.pid().to_string()).unwrap();
    }
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    let mixed = load::mixed(load::SIZES);
    let row = |what: &str| {
        // Whatever is going on, a new connection gets its review examined.
        let answer = guard.connect().validate(mixed(0)).response();
        assert_eq!(answer["auditAnnotations"]["verdict"], "no_op");
        table::row(what, "MiB", guard.process.peak_mib(), None, Target::Absolute(CHART_LIMIT_MIB));
    };
    Load::new(&guard, 4).send(&(0..200_000), None, &mixed);
    row("caches full");

    let large = Traffic::new(3_000_000);
    let barrier = Barrier::new(AT_ONCE.try_into().unwrap());
    thread::scope(|scope| {
        for client in 0..AT_ONCE {
            let (guard, large, barrier) = (&guard, &large, &barrier);
            scope.spawn(move || {
                let mut connection = guard.connect();
                for (n, kind) in (client * 5..).zip(Kind::ALL) {
                    let body = large.review(kind, n);
                    barrier.wait();
                    assert_eq!(connection.validate(body).response()["allowed"], true);
                }
            });
        }
    });
    let shed = guard.metric("unexamined_total", &[]).await;
    row(&format!("200 of 3 MB at once, 5 times ({shed} shed)"));

    let keys = |value: &str| {
        (0..45_000).map(|key| (format!("k{key}"), json!(value.repeat(20)))).collect::<Map<_, _>>()
    };
    let mut rewrite: Value = serde_json::from_str(&mixed(0)).unwrap();
    for (side, value) in [("object", "a"), ("oldObject", "b")] {
        rewrite["request"][side]["spec"] = keys(value).into();
    }
    let rewrite = rewrite.to_string();
    Load::new(&guard, 5).send(&(0..300), None, &|_| rewrite.clone());
    row("5 at once of 3 MB that change 45,000 keys");

    let body = large.review(Kind::NoOp, 0);
    let stall = |_| {
        let mut client = guard.connect();
        client.send(Client::head("/validate", body.len()) + &body[..200_000]).unwrap();
        client
    };
    let stalled: Vec<_> = (0..1000).map(stall).collect();
    row("1,000 clients stalled in a 3 MB body");

    let in_tcp = (0..5000).map(|_| TcpStream::connect(guard.endpoint.address).unwrap());
    let idle: (Vec<_>, Vec<_>) = in_tcp.map(|socket| (socket, guard.connect())).collect();
    row("10,000 idle connections, half past TLS");
    drop((stalled, idle));
}
