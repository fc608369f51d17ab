//! `churnguard watch` on a cluster with 500 CRDs and 100,000 idle objects, beside `kubectl get` on everything.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken benchmark should stop")]

use std::process::Command;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use churnguard_harness::objects::{self, named, with};
use churnguard_harness::table::{self, Target};
use churnguard_harness::{Actor, Controller, Metrics, Plane, Process, eventually, scratch, tools};
use serde_json::{Value, json};

const CRDS: usize = 500;
const OBJECTS_EACH: usize = 200;
const WATCH_FOR: Duration = Duration::from_mins(1);
const SLOW: Duration = Duration::from_mins(15);
const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let plane = Plane::start().await;
    let admin = plane.admin().await;
    fill_etcd(&plane).await;
    for crd in 0..CRDS {
        admin.create(&objects::definition(&sample(crd, "any"))).await.unwrap();
    }
    let viewer = viewer(&plane).await;
    // The API server fills a CRD's cache on its first request, which in a real cluster is long past.
    for crd in 0..CRDS {
        let cached =
            format!("/apis/group{}.test/v1/kind{crd}s?resourceVersion=0&labelSelector=none", crd / 10);
        eventually("a CRD's cache to be filled", async || viewer.get_text(&cached).await.ok()).await;
    }

    let before = Cost::so_far(&plane).await;
    tokio::time::sleep(WATCH_FOR).await;
    let idle = Cost::so_far(&plane).await.minus(&before);

    let before = Cost::so_far(&plane).await;
    let mut command = plane.command(tools::churnguard());
    let seconds = format!("{}s", WATCH_FOR.as_secs());
    let watch = Finished::run(command.args(["watch", "--check", "--for", &seconds]), &viewer).await;
    let of_watch = Cost::so_far(&plane).await.minus(&before);
    let resources = watch.printed.split("churnguard: watching ").nth(1).unwrap().split(' ').next().unwrap();
    assert!(resources.parse::<usize>().unwrap() > CRDS, "{}", watch.printed);

    let kinds: Vec<_> = (0..CRDS).map(|crd| format!("kind{crd}s")).collect();
    let before = Cost::so_far(&plane).await;
    let mut command = plane.command(tools::kubernetes("kubectl"));
    let kubectl = Finished::run(command.args(["get", &kinds.join(","), "-A", "-o", "name"]), &viewer).await;
    let of_kubectl = Cost::so_far(&plane).await.minus(&before);
    assert_eq!(kubectl.printed.lines().filter(|line| line.contains("/idle-")).count(), CRDS * OBJECTS_EACH);

    table::heading(&format!("A minute's watch of {resources} resources"), "kubectl get");
    table::row("peak memory", "MiB", watch.peak_mib, Some(kubectl.peak_mib), Target::Absolute(60.0));
    table::row("its own CPU", "s", watch.cpu_seconds, Some(kubectl.cpu_seconds), Target::None);
    let beyond_idle = |cost: &Cost| cost.cpu_seconds - idle.cpu_seconds * cost.seconds / idle.seconds;
    let (ours, theirs) = (beyond_idle(&of_watch), beyond_idle(&of_kubectl));
    table::row("CPU of the API server and etcd, beyond idle", "s", ours, Some(theirs), Target::None);
    table::row("their CPU in an idle minute", "s", idle.cpu_seconds, None, Target::None);
    table::row("sent by the API server", "MiB", of_watch.sent_mib, Some(of_kubectl.sent_mib), Target::None);
    let first = first_finding(&plane, &viewer).await.as_secs_f64();
    table::row("from the start to a hot loop's finding", "s", first, None, Target::Absolute(15.0));
}

fn sample(crd: usize, name: &str) -> Value {
    named(&format!("group{}.test/v1", crd / 10), &format!("Kind{crd}"), name)
}

fn etcd(plane: &Plane) -> kube::Client {
    kube::Config::new(plane.etcd_url().parse().unwrap()).try_into().unwrap()
}

/// Stores the objects, of about 1 KB each, straight in etcd: through the API server that takes many minutes.
async fn fill_etcd(plane: &Plane) {
    /// etcd takes up to 128 operations in a transaction.
    const BATCH: usize = 100;
    let etcd = etcd(plane);
    for crd in 0..CRDS {
        let put = |index: usize| {
            let metadata = json!({
                "namespace": "default", "uid": format!("00000000-0000-4000-8000-{crd:06}{index:06}"),
                "generation": 1, "creationTimestamp": "2025-01-01T00:00:00Z",
            });
            let spec: serde_json::Map<_, _> =
                (0..20).map(|key| (format!("setting{key}"), json!("x".repeat(24)))).collect();
            let object =
                with(&sample(crd, &format!("idle-{index}")), json!({"metadata": metadata, "spec": spec}));
            let key = format!("/registry/group{}.test/kind{crd}s/default/idle-{index}", crd / 10);
            json!({"requestPut": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())}})
        };
        for batch in (0..OBJECTS_EACH).map(put).collect::<Vec<_>>().chunks(BATCH) {
            let body = json!({"success": batch}).to_string().into_bytes();
            etcd.request_text(hyper::Request::post("/v3/kv/txn").body(body).unwrap()).await.unwrap();
        }
    }
}

/// An account with the role `view`, which covers the CRDs too.
///
/// The controller manager would list every object for its garbage collector, so the role is aggregated here instead.
async fn viewer(plane: &Plane) -> Actor {
    let (admin, viewer) = (plane.admin().await, plane.powerless("default", "viewer").await);
    let mut rules =
        admin.get(&named(RBAC, "ClusterRole", "system:aggregate-to-view")).await.unwrap()["rules"].take();
    let groups: Vec<_> = (0..CRDS / 10).map(|group| format!("group{group}.test")).collect();
    let custom = json!({"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]});
    rules.as_array_mut().unwrap().push(custom);
    admin.patch(&named(RBAC, "ClusterRole", "view"), "", json!({"rules": rules})).await.unwrap();
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": viewer.name}]});
    admin.create(&with(&named(RBAC, "ClusterRoleBinding", "viewer"), binding)).await.unwrap();
    viewer
}

/// A loop that rewrites a value 20 times a second, in the resource whose watch is among the last to open.
async fn first_finding(plane: &Plane, viewer: &Actor) -> Duration {
    let operator = plane.user("operator").await;
    let _loop = Controller::new(&operator).every_ms(50).run(async |operator, tick| {
        operator
            .patch(&sample(99, "idle-0"), "", json!({"spec": {"salt": format!("{tick}")}}))
            .await
            .map(drop)
    });
    let (started, mut command) = (Instant::now(), plane.command(tools::churnguard()));
    command.arg("watch").env("KUBECONFIG", &viewer.kubeconfig);
    let watch = Process::spawn(&mut command, &scratch("watch").join("log"));
    while !watch.log().contains("FINDING hot") {
        watch.assert_running();
        assert!(started.elapsed() < SLOW, "{}", watch.log());
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    started.elapsed()
}

/// What the control plane has spent.
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    sent_mib: f64,
}

impl Cost {
    async fn so_far(plane: &Plane) -> Self {
        let metrics = Metrics(plane.admin().await.get_text("/metrics").await.unwrap());
        let request = hyper::Request::get("/metrics").body(Vec::new()).unwrap();
        let of_etcd = Metrics(etcd(plane).request_text(request).await.unwrap());
        let sent =
            ["LIST", "WATCH"].map(|verb| metrics.sum("apiserver_response_sizes_sum", &[("verb", verb)]));
        Self {
            seconds: jiff::Timestamp::now().as_duration().as_secs_f64(),
            cpu_seconds: [&metrics, &of_etcd].iter().map(|of| of.sum("process_cpu_seconds_total", &[])).sum(),
            sent_mib: sent.iter().sum::<f64>() / f64::from(1 << 20),
        }
    }

    fn minus(&self, earlier: &Self) -> Self {
        Self {
            seconds: self.seconds - earlier.seconds,
            cpu_seconds: self.cpu_seconds - earlier.cpu_seconds,
            sent_mib: self.sent_mib - earlier.sent_mib,
        }
    }
}

struct Finished {
    printed: String,
    peak_mib: f64,
    cpu_seconds: f64,
}

impl Finished {
    /// The kernel forgets a process's memory when it ends, so that is read every 50 ms until then.
    async fn run(command: &mut Command, user: &Actor) -> Self {
        let process =
            Process::spawn(command.env("KUBECONFIG", &user.kubeconfig), &scratch("watch").join("log"));
        let (mut peak_mib, mut cpu_seconds) = (0.0, 0.0);
        let status = loop {
            (peak_mib, cpu_seconds) = usage(&process).unwrap_or((peak_mib, cpu_seconds));
            if let Some(status) = process.exited() {
                break status;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        assert!(status.success(), "{}", process.log());
        Self { printed: process.log(), peak_mib, cpu_seconds }
    }
}

/// Its peak memory in MiB and its CPU time in seconds, unless it has ended.
fn usage(process: &Process) -> Option<(f64, f64)> {
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", process.pid())).ok();
    let kib: f64 = read("status")?.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    let ticks: f64 = read("stat")?.split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum();
    Some((kib / 1024.0, ticks / rustix::param::clock_ticks_per_second() as f64))
}
