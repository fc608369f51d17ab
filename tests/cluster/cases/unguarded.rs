//! What the API server does with no guard: the facts that the other cases measure against.

use serde_json::json;

use crate::harness::{Controller, Mutator, Plane, Style, faults, objects};

#[tokio::test]
async fn a_no_op_is_dropped_but_a_moved_timestamp_is_stored_and_feeds_its_own_loop() {
    let plane = Plane::builder().audit("Metadata").start().await;
    plane.install_custom_kinds().await;
    let namespace = plane.namespace("unguarded", "").await;
    let operator = namespace.controller("operator").await;
    let widget = objects::widget("kafka");
    let _mutator = Mutator::start(&namespace, &widget, |widget| {
        widget["spec"]["added"] = json!(true);
    })
    .await;

    let created = operator.create(&widget).await.unwrap();
    assert_eq!(created["spec"]["added"], true);
    plane.restart_api_server().await;
    assert_eq!(faults::overwrite(&operator, &widget).await.unwrap(), created);

    let controller = Controller::new(&operator).watching(&widget).run(async |operator, tick| {
        let status = faults::ready_at(&objects::widget("kafka"), tick);
        faults::write(&operator, Style::Put, "status", &status).await.map(drop)
    });
    controller.reach(20).await;
    assert!(std::fs::read_to_string(plane.audit_log()).unwrap().contains(&operator.name));
}
