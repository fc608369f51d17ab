//! The guard stays out of the way while it or the API server is in trouble, says that it was blind, and recovers.

use std::net::TcpListener;

use base64::{Engine, prelude::BASE64_STANDARD};
use churnguard::cluster::{self, Error, Heartbeat};
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{edit_validating, lists, no_ops, observe, rules, wait_for_count, wait_until_called, webhook};
use crate::harness::*;

#[tokio::test]
async fn the_guard_lives_through_outages() {
    let plane = Plane::start().await;
    let admin = plane.admin().await;
    let account = plane.powerless("default", "guard").await;
    let refused = GuardBuilder::new(&account.kubeconfig).spawn();
    let status = eventually("the refusal", async || refused.process.exited()).await;
    assert!(!status.success() && refused.log().contains("no permission to"), "{}", refused.log());

    grant(&plane, &account, true).await;
    let guard = GuardBuilder::new(&account.kubeconfig).start().await;
    let operator = plane.user("operator").await;

    behind_a_firewall_only_the_probe_is_registered(&plane, &admin, &guard).await;

    guard.extend_timeouts().await;
    grant(&plane, &account, false).await;
    no_ops(&operator, "settings", 6).await;
    let churned = Timestamp::now();
    let heartbeat = eventually("the refusal to be told", async || {
        let heartbeat = Heartbeat::fetch(&admin.client(), "default").await.unwrap();
        let told = heartbeat.problem.as_ref()?.contains("no permission to write a ChurnReport");
        told.then_some(heartbeat)
    });
    assert!(heartbeat.await.reported_until < Some(churned));
    assert!(guard.metrics().await.sum("churnguard_cluster_write_errors_total", &[]) > 0.0);
    no_ops(&operator, "settings", 2).await;
    assert_eq!(guard.metrics().await.verdicts("operator", "no_op"), 8);

    // These eight are stored nowhere, and must outlast the loss of the Lease.
    let mut observation = observe(&admin).await;
    let registered = webhook(&admin, "validate").await;
    let api_server = Pid::from_raw(plane.api_server_pid().cast_signed()).unwrap();
    kill_process(api_server, Signal::STOP).unwrap();
    answers_a_review(&registered).await;
    let fenced = async || guard.log().contains("lost the Lease");
    eventually_eq("the guard to step down", true, fenced).await;
    plane.kill_api_server();
    answers_a_review(&registered).await;
    plane.restart_api_server().await;
    grant(&plane, &account, true).await;
    wait_until_called(&guard, true).await;
    no_ops(&operator, "settings", 2).await;
    wait_for_count(&admin, &operator, 10).await;
    assert!(matches!(observation.catch_up().await, Err(Error::Blind(_))));
}

/// Sends a review straight to the guard, as the API server would to this webhook.
async fn answers_a_review(webhook: &Value) {
    let setting = |key: &str| webhook["clientConfig"][key].as_str().unwrap();
    let url: hyper::Uri = setting("url").parse().unwrap();
    let origin = format!("https://{}", url.authority().unwrap());
    let mut config = kube::Config::new(origin.parse().unwrap());
    let bundle = BASE64_STANDARD.decode(setting("caBundle")).unwrap();
    config.root_cert = Some(vec![pem::parse(bundle).unwrap().into_contents()]);
    let review = include_bytes!("../../../examples/reviews/create.json");
    let request = hyper::Request::post(url.path()).header("content-type", "application/json");
    let client = kube::Client::try_from(config).unwrap();
    let answer = client.request::<Value>(request.body(review.into()).unwrap());
    let answer = tokio::time::timeout(PATIENCE, answer).await.unwrap();
    assert_eq!(answer.unwrap()["response"]["allowed"], true);
}

/// Lets the guard's account do anything, or anything but store reports.
async fn grant(plane: &Plane, account: &Actor, reports: bool) {
    let admin = plane.admin().await;
    let allow =
        |groups: &[&str], verbs: &[&str]| json!({"apiGroups": groups, "resources": ["*"], "verbs": verbs});
    let mut patched = vec!["", "admissionregistration.k8s.io", "apiextensions.k8s.io"];
    patched.extend(reports.then_some("churnguard.dev"));
    let others = ["get", "list", "watch", "create", "update", "delete"];
    let rbac = |kind| objects::named("rbac.authorization.k8s.io/v1", kind, "guard");
    let role = json!({"rules": [allow(&["*"], &others), allow(&patched, &["patch"])]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "guard"},
        "subjects": [{"kind": "User", "name": account.name}],
    });
    for (kind, content) in [("ClusterRole", role), ("ClusterRoleBinding", binding)] {
        admin.apply(&objects::with(&rbac(kind), content)).await.unwrap();
    }
    let may = async |verb, resource| {
        let args = ["auth", "can-i", verb, resource, "--as", &account.name];
        plane.kubectl(&args).await.code == Some(0)
    };
    eventually_eq("the new rights", (true, reports), async || {
        (may("list", "namespaces").await, may("patch", "churnreports.churnguard.dev").await)
    })
    .await;
}

async fn behind_a_firewall_only_the_probe_is_registered(plane: &Plane, admin: &Actor, guard: &Guard) {
    let point_at = async |url: &Value| {
        let edit = |index| json!({"op": "replace", "path": format!("/webhooks/{index}/clientConfig/url"), "value": url});
        edit_validating(plane, &json!([edit(0), edit(1)])).await;
    };
    let mut observation = observe(admin).await;
    let url = webhook(admin, "validate").await["clientConfig"]["url"].take();
    // It takes connections and never answers, so each call waits for the timeout.
    let firewall = TcpListener::bind("127.0.0.1:0").unwrap();
    point_at(&json!(format!("https://{}/", firewall.local_addr().unwrap()))).await;

    for name in ["validate", "annotate", "absorb-labelled"] {
        eventually_eq(name, [""; 0], async || rules(admin, name).await).await;
    }
    assert_eq!(rules(admin, "probe-validate").await, ["churnguard.dev/churnreports"]);
    wait_until_called(guard, false).await;
    let found = cluster::RegisteredGuard::find(&admin.client()).await.unwrap();
    assert_eq!(found.probe().await.unwrap(), None);
    assert!(found.coverage.problem.as_ref().unwrap().contains("only the probe's rule"));

    point_at(&url).await;
    wait_until_called(guard, true).await;
    assert!(lists(admin, "validate", "apps/*").await);
    let answer = eventually("the probe's answer", async || found.probe().await.unwrap());
    assert_eq!(answer.await.mode, "audit");
    let error = observation.catch_up().await.unwrap_err().to_string();
    assert!(error.contains("not being called throughout"), "{error}");
}
