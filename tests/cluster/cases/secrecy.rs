//! Marked values are planted wherever secrets live and churned in every way. No output may hold one.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::harness::{
    Actor, Plane, eventually, faults,
    objects::{self, named, with, with_container},
};

const MARK: &str = "PLANTEDSECRET";
/// Secrets that look like a quantity and like a time.
const PIN: &str = "73914682055";
const BIRTHDAY: &str = "1987-06-05T04:03:02Z";

/// One object for each hiding place. All the planted values differ between variants.
fn planted(name: &str, variant: u64) -> Vec<Value> {
    let value = format!("{MARK}-{variant}");
    let applied = json!({"stringData": {"password": value}}).to_string();
    let annotations = json!({"token": value, "kubectl.kubernetes.io/last-applied-configuration": applied});
    let data = json!({"password": value, "pin": format!("{PIN}{variant}"), "born": BIRTHDAY.replace("02Z", &format!("0{}Z", variant % 10))});
    let container =
        json!({"env": [{"name": "PASSWORD", "value": value}], "args": [format!("--token={value}")]});
    let spec = json!({"password": value, "tokens": [value], "users": [{"name": "root", "password": value}], "nested": data});
    [
        with(&named("v1", "Secret", name), json!({"stringData": data})),
        with(&named("v1", "ConfigMap", name), json!({"data": data})),
        with_container(&objects::deployment(name), container),
        with(&objects::widget(name), json!({"spec": spec})),
    ]
    .map(|object| with(&object, json!({"metadata": {"annotations": annotations}})))
    .into()
}

async fn churn(operator: &Actor, rival: &Actor) {
    for index in 0..4 {
        let object = |name, variant| planted(name, variant).swap_remove(index);
        for name in ["same", "fought", "flipped"] {
            operator.create(&object(name, 0)).await.unwrap();
        }
        for turn in 1..=8 {
            // Rejections are output too, and the actor records them.
            let _ = faults::recreate(operator, &object("recreated", 0)).await;
            let _ = faults::overwrite(operator, &object("same", 0)).await;
            faults::overwrite([operator, rival][usize::from(turn % 2 == 1)], &object("fought", turn % 2))
                .await
                .unwrap();
            faults::overwrite(operator, &object("flipped", turn % 2)).await.unwrap();
        }
    }
    let shuffled = |tick| {
        let env =
            faults::shuffled(["A", "B", "C", "D"], tick).map(|name| json!({"name": name, "value": MARK}));
        with_container(&objects::deployment("shuffled"), json!({"env": env}))
    };
    operator.create(&shuffled(0)).await.unwrap();
    for tick in 1..=8 {
        faults::overwrite(operator, &shuffled(tick)).await.unwrap();
    }
}

#[tokio::test]
async fn planted_values_appear_in_no_output() {
    // At this level the audit log holds no bodies, but it does hold the guard's annotations and messages.
    let plane = Plane::builder().audit("Metadata").start().await;
    plane.install_custom_kinds().await;
    let guard = plane.guard().start().await;
    guard.extend_timeouts().await;
    let namespace = plane.namespace("planted", "strict").await;
    namespace.wait_for_guard().await;
    let (operator, rival) = (namespace.controller("operator").await, namespace.controller("rival").await);
    churn(&operator, &rival).await;

    let report = guard.current_report().await;
    for kind in ["recreate", "no_op", "cosmetic", "fight", "hot"] {
        assert!(
            report.findings.iter().any(|finding| finding.kind == kind),
            "the churn should raise a {kind} finding"
        );
    }
    let events = eventually("Events", async || {
        let events = operator.get_text("/api/v1/events").await.unwrap();
        events.contains("churnguard").then_some(events)
    });
    let mut outputs = vec![
        ("Events", events.await),
        ("ChurnReports", plane.kubectl(&["get", "churnreports", "-o", "json"]).await.ok()),
        ("top", plane.churnguard(&["top", "-o", "wide"]).await.ok()),
        ("metrics", guard.metrics().await.0),
        ("warnings and rejections", format!("{:?}{:?}", operator.sent(), rival.sent())),
    ];
    for format in ["text", "json", "yaml", "markdown", "html", "junit"] {
        outputs.push((format, plane.churnguard(&["report", "-o", format]).await.ok()));
    }
    guard.stop().await;
    outputs.push(("the log", guard.log()));
    outputs.push(("--report", std::fs::read_to_string(guard.dir.join("report.json")).unwrap()));
    outputs.push(("the audit log", std::fs::read_to_string(plane.audit_log()).unwrap()));

    // Whole groups of three bytes encode the same whatever follows them.
    let encoded = [&MARK[..12], &PIN[..9]].map(|value| BASE64_STANDARD.encode(value));
    for (name, output) in outputs {
        for value in [MARK, PIN, &BIRTHDAY[..10], &encoded[0], &encoded[1]] {
            let leak = output.lines().find(|line| line.contains(value));
            assert_eq!(leak, None, "{value} is in {name}");
        }
    }
}
