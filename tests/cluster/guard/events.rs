//! `kubectl describe` tells the story of a churning object.

use crate::harness::*;

async fn description(namespace: &Namespace<'_>, object: &str, reason: &str) -> String {
    eventually("the Event in kubectl describe", async || {
        let args = ["describe", object];
        let text = namespace.kubectl(&namespace.admin, &args).await.ok();
        let line = text.lines().find(|line| line.contains(reason))?;
        Some(line.to_owned())
    })
    .await
}

#[tokio::test]
async fn an_updated_object_has_an_event() {
    let namespace = Namespace::shared("event-no-op", "").await;
    super::no_ops(&namespace.controller("operator").await, "settings", 8).await;
    let line = description(&namespace, "configmap/settings", "NoOpUpdates").await;
    assert!(line.contains("Warning") && line.contains("event-no-op:operator"), "{line}");
}

#[tokio::test]
async fn a_recreated_object_has_one_event_that_follows_its_uid() {
    let namespace = Namespace::shared("event-recreate", "").await;
    let operator = namespace.controller("operator").await;
    for _ in 0..2 {
        faults::recreate_route(&operator, 4).await;
        description(&namespace, "route/ignition-server", "RecreateLoop").await;
    }
    let events = objects::named("v1", "Event", "");
    assert_eq!(namespace.admin.list(&events).await.unwrap().len(), 1);
}
