//! Controllers that update objects to what they already are.

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::expect::{self, metrics, only_finding, rejected};
use crate::harness::{
    Actor, Controller, Namespace, Style, faults,
    objects::{self, resource_version, with, with_container},
    step_aside,
};

/// Its container port has no `protocol`, so the operator takes the server's `TCP` for drift.
fn console() -> Value {
    objects::deployment("console")
}

async fn deployed(name: &str, mode: &str, workload: &Value) -> (Namespace<'static>, Actor, Value) {
    let namespace = Namespace::shared(name, mode).await;
    let operator = namespace.controller("operator").await;
    operator.create(workload).await.unwrap();
    let stored = expect::settled(&operator, workload).await;
    (namespace, operator, stored)
}

/// Fast enough to be a loop once it has gone on for 30 s, which is mostly waiting.
fn updating(operator: &Actor) -> Controller {
    step_aside();
    Controller::new(operator).every_ms(400)
}

#[tokio::test]
async fn a_defaulted_protocol_is_counted_and_the_advice_points_at_defaulting() {
    let (namespace, operator, stored) = deployed("protocol-audit", "", &console()).await;
    for _ in 0..6 {
        let answer = faults::overwrite(&operator, &console()).await.unwrap();
        assert_eq!(resource_version(&answer), resource_version(&stored));
    }

    assert_eq!(metrics().await.verdicts(&operator.name, "no_op"), 6);
    let finding = only_finding(&namespace, "no_op x6 by operator on deployments.apps console").await;
    assert!(finding.advice.contains("default"), "{}", finding.advice);
}

#[tokio::test]
async fn a_hot_repeat_is_rejected_and_a_real_change_is_not() {
    let (namespace, operator, _) = deployed("protocol-hot", "enforce", &console()).await;
    let controller =
        updating(&operator).run(async |operator, _| faults::overwrite(&operator, &console()).await.map(drop));
    expect::rejections(&operator, 8).await;
    let sent = controller.stop().await + operator.rejections();

    let metrics = metrics().await;
    assert_eq!(metrics.verdicts(&operator.name, "no_op"), sent);
    assert_eq!(metrics.actions(&operator.name, "rejected"), operator.rejections());

    let upgraded = with_container(&console(), json!({"image": "example.test/app:2"}));
    faults::overwrite(&operator, &upgraded).await.unwrap();
    only_finding(&namespace, &format!("no_op x{sent} by operator on deployments.apps console")).await;
}

#[tokio::test]
async fn strict_rejects_the_first_no_op_however_it_is_sent() {
    let (_namespace, operator, _) = deployed("protocol-strict", "strict", &console()).await;
    for style in [Style::Put, Style::MergePatch, Style::StrategicPatch] {
        let message = rejected(faults::write(&operator, style, "", &console()).await);
        assert!(message.contains("console"), "{message}");
    }
    let scaled = with(&console(), json!({"spec": {"replicas": 2}}));
    operator.apply(&scaled).await.unwrap();
    expect::settled(&operator, &scaled).await;
    rejected(operator.apply(&scaled).await);
}

#[tokio::test]
async fn a_quantity_that_the_server_respells_is_slowed() {
    fn clickhouse() -> Value {
        let set = with(
            &objects::workload("StatefulSet", "clickhouse"),
            json!({"spec": {"serviceName": "clickhouse"}}),
        );
        with_container(&set, json!({"resources": {"limits": {"memory": "2048Mi"}}}))
    }
    let (namespace, operator, stored) = deployed("quantity", "enforce", &clickhouse()).await;
    assert_eq!(stored["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"], "2Gi");

    let controller = updating(&operator).watching(&stored);
    let controller =
        controller.run(async |operator, _| faults::overwrite(&operator, &clickhouse()).await.map(drop));
    // By the twelfth rejection the loop waits 10 s between tries.
    expect::rejections(&operator, 12).await;
    let sent = controller.stop().await + operator.rejections();

    assert_eq!(metrics().await.verdicts(&operator.name, "no_op"), sent);
    only_finding(&namespace, &format!("no_op x{sent} by operator on statefulsets.apps clickhouse")).await;
}

#[tokio::test]
async fn an_unchanged_status_on_a_hundred_objects_is_one_finding() {
    let namespace = Namespace::shared("hundred", "enforce").await;
    let operator = namespace.controller("operator").await;
    let mut workers = Vec::new();
    for index in 0..100 {
        let created = operator.create(&objects::widget(&format!("worker-{index}"))).await.unwrap();
        workers.push(operator.update(Style::Put, "status", &faults::ready_at(&created, 0)).await.unwrap());
    }
    for _ in 0..6 {
        for batch in workers.chunks(5) {
            try_join_all(batch.iter().map(|worker| operator.update(Style::Put, "status", worker)))
                .await
                .unwrap();
        }
    }

    assert_eq!(metrics().await.verdicts(&operator.name, "no_op"), 600);
    let findings = expect::findings(&namespace).await;
    let [finding] = &findings[..] else { panic!("expected one finding: {findings:#?}") };
    assert_eq!((&*finding.kind, &finding.controller, finding.count), ("no_op", &operator.name, 600));
    assert_eq!(finding.rest["objectCount"], 100);
    assert!(finding.objects.iter().all(|name| name.starts_with("worker-")));
}
