//! A hosted control plane comes up as 35 workloads in dependency order. The guard must never be why it stops half way.

use futures::future::try_join_all;
use serde_json::Value;

use super::expect;
use crate::harness::{
    Actor, Controller, Namespace, Outcome, Plane, eventually_eq, faults, objects, step_aside,
};

const WORKLOADS: usize = 35;

fn component(index: usize) -> Value {
    objects::deployment(&format!("component-{index}"))
}

/// Creates the first tier that is not there. Like many operators, it rewrites its status before each step.
async fn reconcile(operator: &Actor, tier: usize) -> Outcome<()> {
    let components: Vec<_> = (0..WORKLOADS).map(component).collect();
    for tier in components.chunks(tier) {
        operator.apply(&objects::config_map("status", "progressing")).await?;
        if operator.find(&tier[0]).await?.is_none() {
            return try_join_all(tier.iter().map(|component| operator.create(component))).await.map(drop);
        }
    }
    Ok(())
}

async fn assert_all_appear(namespace: &Namespace<'_>, like: &Value) {
    eventually_eq("the number that appear", WORKLOADS, async || {
        namespace.admin.list(like).await.unwrap().len()
    })
    .await;
}

#[tokio::test]
async fn all_pods_appear_with_the_guard_healthy() {
    let namespace = Namespace::shared("bring-up", "enforce").await;
    let operator = namespace.controller("operator").await;
    // Twelve tiers make 77 no-ops in quick succession, far more than open a breaker.
    let controller = Controller::new(&operator).every_ms(0).times(12);
    let controller = controller.run(async |operator, _| reconcile(&operator, 3).await);
    step_aside();
    controller.reach(12).await;
    assert_all_appear(&namespace, &objects::named("v1", "Pod", "any")).await;
}

#[tokio::test]
async fn all_pods_appear_when_each_reconcile_first_recreates_a_route() {
    let namespace = Namespace::shared("bring-up-looping", "enforce").await;
    let operator = namespace.controller("operator").await;
    let route = objects::route("ignition-server");
    // The loop is already being stopped when the bring-up begins.
    faults::recreate_route(&operator, 3).await;
    expect::rejected(operator.delete(&route).await);

    let controller = Controller::new(&operator).every_ms(0).times(7).run(async |operator, _| {
        faults::recreate(&operator, &objects::route("ignition-server")).await?;
        reconcile(&operator, 5).await
    });
    step_aside();
    controller.reach(7).await;
    assert_all_appear(&namespace, &objects::named("v1", "Pod", "any")).await;
    operator.get(&route).await.unwrap();
}

#[tokio::test]
async fn all_workloads_appear_with_the_guard_hung_or_killed_and_a_restart_forgets_breakers() {
    let plane = Plane::start().await;
    let guard = plane.guard().args(&["--mode=enforce"]).start().await;
    let mut stages = Vec::new();
    for name in ["hung", "killed"] {
        let namespace = plane.namespace(name, "").await;
        stages.push((namespace.controller("operator").await, namespace));
    }
    let bring_up = async |(operator, namespace): &(Actor, Namespace<'_>)| {
        // Two tiers, since each write waits out a timeout while the guard hangs.
        for _ in 0..2 {
            reconcile(operator, 18).await.unwrap();
        }
        assert_all_appear(namespace, &component(0)).await;
    };
    let (operator, namespace) = &stages[0];
    let looping = objects::config_map("looping", "same");
    namespace.wait_for_guard().await;
    for _ in 0..=3 {
        faults::recreate(operator, &looping).await.unwrap();
    }
    expect::rejected(operator.delete(&looping).await);

    guard.freeze();
    bring_up(&stages[0]).await;
    guard.kill();
    bring_up(&stages[1]).await;

    let guard = plane.guard().args(&["--mode=enforce"]).start().await;
    operator.delete(&looping).await.unwrap();
    assert_eq!(guard.metrics().await.verdicts(&operator.name, "changed"), 1);
}
