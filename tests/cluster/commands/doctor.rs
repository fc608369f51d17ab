//! `doctor`, on a healthy guard and on each kind of broken one.

use serde_json::json;

use super::{assert_one_sentence, assert_says};
use crate::harness::*;

#[tokio::test]
async fn a_healthy_guard_passes_and_says_what_it_covers() {
    let ns = Namespace::shared("doctor-healthy", "strict").await;
    let own = ["doctor", "-n", &ns.name];
    let (healthy, excluded) =
        tokio::join!(ns.plane.churnguard(&own), ns.plane.churnguard(&["doctor", "-n", "kube-system"]));
    let lines = ["ok webhooks", "ok replica", "ok probe", "ok scope", "ok reports", "is being called"];
    assert_says(&healthy, 0, &lines);
    assert_says(
        &healthy,
        0,
        &["apps", "configmaps", "every namespace but", "kube-system", "audit by default", "strict in"],
    );
    assert_says(&excluded, 1, &["FAIL scope", "not called for the namespace kube-system"]);
}

#[tokio::test]
async fn a_reader_who_may_not_write_can_still_check_the_guard() {
    let ns = Namespace::shared("doctor-reader", "").await;
    let reader = ns.plane.powerless(&ns.name, "reader").await;
    let role = "create clusterrole doctor-reader --verb=get,list \
                --resource=churnreports,leases,validatingwebhookconfigurations,mutatingwebhookconfigurations";
    let binding = "create clusterrolebinding doctor-reader --clusterrole=doctor-reader --serviceaccount=doctor-reader:reader";
    for line in [role, binding] {
        ns.plane.kubectl(&line.split(' ').collect::<Vec<_>>()).await.ok();
    }
    let reports = "/apis/churnguard.dev";
    eventually("the reader's rights", async || {
        reader.get_text(&format!("{reports}/v1alpha1/churnreports?limit=1")).await.ok()
    })
    .await;

    let kubeconfig = format!("--kubeconfig={}", reader.kubeconfig.display());
    let (doctor, check) = (["doctor", &kubeconfig], ["check", &kubeconfig, "--for=1s", "-n", &ns.name]);
    let (doctor, check) = tokio::join!(ns.plane.churnguard(&doctor), ns.plane.churnguard(&check));
    assert_says(&doctor, 0, &["relying on the guard's own probes", "ok reports"]);
    assert_says(&check, 0, &["No churn found"]);
}

#[tokio::test]
async fn each_broken_state_is_named() {
    let plane = Plane::start().await;
    let doctor = async || plane.churnguard(&["doctor"]).await;
    assert_says(&doctor().await, 1, &["FAIL webhooks", "no guard is watching", "Install the chart"]);
    for command in ["top", "report"] {
        assert_one_sentence(&plane.churnguard(&[command]).await, "churnguard is not installed");
    }

    let guard = plane.guard().start().await;
    assert_says(&plane.churnguard(&["top"]).await, 0, &["No churn found", "are not watched"]);

    // A port of our own on which nothing listens stands for a firewall.
    let (admin, closed) = (plane.admin().await, Port::reserve());
    let hooks =
        objects::named("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "churnguard");
    let mut webhooks = admin.get(&hooks).await.unwrap()["webhooks"].take();
    for webhook in webhooks.as_array_mut().unwrap() {
        webhook["clientConfig"]["url"] = json!(format!("https://{}/validate", closed.addr()));
    }
    admin.patch(&hooks, "", json!({"webhooks": webhooks})).await.unwrap();
    assert_says(&doctor().await, 1, &["ok replica", "FAIL probe", "never delivered", "firewall"]);
    eventually_eq("the metric", 0.0, async || guard.metrics().await.sum("churnguard_probe_success", &[]))
        .await;
    assert_says(&plane.churnguard(&["check", "--for=1s"]).await, 2, &["error: "]);
    assert_says(&plane.churnguard(&["report"]).await, 0, &["Could not tell", "churnguard doctor"]);

    admin.delete(&hooks).await.unwrap();
    eventually_eq("the mended guard", Some(0), async || doctor().await.code).await;

    the_emergency_selector_is_named(&plane).await;

    let narrowed =
        json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchLabels", "value": {"team": "x"}}])
            .to_string();
    plane
        .kubectl(&["patch", "validatingwebhookconfiguration/churnguard", "--type=json", "-p", &narrowed])
        .await
        .ok();
    let left_out = plane.churnguard(&["check", "--for=1s", "-n", "default"]).await;
    assert_one_sentence(&left_out, "not called for the namespace default");

    guard.freeze();
    assert_says(&doctor().await, 1, &["FAIL replica", "kubectl delete"]);
    guard.thaw();

    let off = json!({"metadata": {"annotations": {"churnguard.dev/off": "true"}}});
    admin.patch(&hooks, "", off).await.unwrap();
    assert_says(&doctor().await, 1, &["FAIL webhooks", "churnguard.dev/off"]);

    plane.kill_api_server();
    for command in ["top", "report", "check", "doctor"] {
        assert_one_sentence(&plane.churnguard(&[command]).await, "cannot reach the API server");
    }
}

async fn the_emergency_selector_is_named(plane: &Plane) {
    let admin = plane.admin().await;
    let doctor = async || plane.churnguard(&["doctor"]).await;
    let both = ["Validating", "Mutating"].map(|stage| {
        objects::named(
            "admissionregistration.k8s.io/v1",
            &format!("{stage}WebhookConfiguration"),
            "churnguard",
        )
    });
    for hooks in &both {
        let mut webhooks = admin.get(hooks).await.unwrap()["webhooks"].take();
        for webhook in webhooks.as_array_mut().unwrap() {
            webhook["objectSelector"]["matchLabels"] = json!({"churnguard.dev/off": "true"});
        }
        admin.patch(hooks, "", json!({"webhooks": webhooks})).await.unwrap();
    }
    let advice = "validatingwebhookconfiguration,mutatingwebhookconfiguration";
    let ran = doctor().await;
    assert_says(&ran, 1, &["FAIL webhooks", advice]);
    assert!(!ran.stdout.contains("firewall"), "{ran:?}");

    admin.delete(&both[0]).await.unwrap();
    let ran = eventually("the mutating webhooks to be named", async || {
        Some(doctor().await).filter(|ran| ran.stdout.contains("annotate.churnguard.dev"))
    });
    assert_says(&ran.await, 1, &["FAIL webhooks", advice]);
    admin.delete(&both[1]).await.unwrap();
    eventually_eq("the mended guard", Some(0), async || doctor().await.code).await;
}
