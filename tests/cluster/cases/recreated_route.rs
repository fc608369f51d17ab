//! An operator deletes the Route `ignition-server` and creates it again with the same spec, without end.

use serde_json::{Value, json};

use super::expect::{self, metrics, only_finding, recreated, rejected};
use crate::harness::{
    Actor, Controller, Namespace, Running, eventually, faults,
    objects::{config_map, route, uid},
    step_aside,
};

const SIBLINGS: [&str; 3] = ["konnectivity-server", "kube-apiserver", "oauth"];

fn ignition() -> Value {
    route("ignition-server")
}

/// Admits each new Route by writing its status.
fn start_router(router: &Actor) -> Running {
    Controller::new(router).watching(&ignition()).run(async |router, tick| {
        for route in router.list(&ignition()).await? {
            if route["status"].is_null() {
                let admitted =
                    json!({"type": "Admitted", "status": "True", "lastTransitionTime": faults::time(tick)});
                let status =
                    json!({"status": {"ingress": [{"routerName": "default", "conditions": [admitted]}]}});
                router.patch(&route, "status", status).await?;
            }
        }
        Ok(())
    })
}

#[tokio::test]
async fn audit_counts_and_annotates_that_route_alone() {
    let namespace = Namespace::shared("route-audit", "").await;
    let operator = namespace.controller("operator").await;
    let _router = start_router(&namespace.controller("router").await);
    let mut siblings = Vec::new();
    for name in SIBLINGS {
        siblings.push(operator.create(&route(name)).await.unwrap());
    }

    let mut marks = Vec::new();
    for _ in 0..=6 {
        let created = faults::recreate(&operator, &ignition()).await.unwrap();
        marks.push(recreated(&created).map(|count| count.parse::<u64>().unwrap()));
        let admitted = async || operator.get(&ignition()).await.unwrap().get("status").map(drop);
        eventually("the router to admit the Route", admitted).await;
    }

    // The first is no recreation, and the fifth is left bare in case the mark itself feeds the loop.
    assert_eq!(marks, [None, Some(1), Some(2), Some(3), Some(4), None, Some(6)]);
    for sibling in &siblings {
        let now = operator.get(sibling).await.unwrap();
        assert_eq!((uid(&now), recreated(&now)), (uid(sibling), None));
    }
    let metrics = metrics().await;
    assert_eq!(metrics.verdicts(&operator.name, "recreate"), 6);
    assert_eq!(metrics.actions(&operator.name, "annotated"), 5);
    assert!(operator.warnings().iter().any(|warning| warning.contains("churnguard")));
    only_finding(&namespace, "recreate x6 by operator on routes.route.openshift.io ignition-server").await;
    expect::untouched(&namespace).await;
}

#[tokio::test]
async fn enforce_keeps_the_route_while_the_breaker_is_open_and_then_lets_go() {
    let namespace = Namespace::shared("route-enforce", "enforce").await;
    let operator = namespace.controller("operator").await;
    let _router = start_router(&namespace.controller("router").await);
    let controller = Controller::new(&operator).watching(&ignition()).every_ms(200).times(5);
    let controller =
        controller.run(async |operator, _| faults::recreate(&operator, &ignition()).await.map(drop));

    expect::rejections(&operator, 1).await;
    assert_eq!(operator.succeeded("DELETE"), 3);
    step_aside();
    let kept = namespace.admin.get(&ignition()).await.unwrap();
    // Ten rejections take 2.5 s of back-off, well within the breaker's 30.
    eventually("ten rejections", async || {
        assert_eq!(uid(&namespace.admin.get(&ignition()).await.unwrap()), uid(&kept));
        (operator.rejections() >= 10).then_some(())
    })
    .await;
    let message = &operator.failures()[0].message;
    for part in ["ignition-server", "for up to 30s", "churnguard.dev/mode"] {
        assert!(message.contains(part), "the rejection should say {part:?}: {message}");
    }

    controller.reach(5).await;
    let metrics = metrics().await;
    // A DELETE that races with the router's write is reviewed twice.
    let refused = metrics.actions(&operator.name, "rejected");
    assert!(refused >= operator.rejections());
    assert_eq!(metrics.verdicts(&operator.name, "recreate"), 4 + refused);
    only_finding(&namespace, "recreate x4 by operator on routes.route.openshift.io ignition-server").await;
}

#[tokio::test]
async fn strict_opens_the_breaker_at_the_first_recreation() {
    let namespace = Namespace::shared("route-strict", "strict").await;
    let operator = namespace.controller("operator").await;
    faults::recreate_route(&operator, 1).await;
    rejected(operator.delete(&ignition()).await);
}

#[tokio::test]
async fn the_annotation_that_the_rejection_names_lifts_it_at_once() {
    let namespace = Namespace::shared("route-lifted", "enforce").await;
    let operator = namespace.controller("operator").await;
    faults::recreate_route(&operator, 3).await;
    rejected(operator.delete(&ignition()).await);

    let weaken = json!({"metadata": {"annotations": {"churnguard.dev/mode": "audit"}}});
    namespace.admin.patch(&ignition(), "", weaken).await.unwrap();
    operator.delete(&ignition()).await.unwrap();
}

#[tokio::test]
async fn deleting_two_and_then_creating_both_never_leaves_one_missing() {
    let namespace = Namespace::shared("route-pair", "enforce").await;
    let operator = namespace.controller("operator").await;
    let pair = [config_map("ignition-config", "a"), ignition()];
    operator.create(&pair[0]).await.unwrap();
    // The worst order: the second object's breaker is open, and the first one's is not.
    faults::recreate_route(&operator, 3).await;

    let reconcile = async || {
        for object in &pair {
            operator.delete(object).await?;
        }
        operator.create(&pair[0]).await?;
        operator.create(&pair[1]).await
    };
    for _ in 0..10 {
        let outcome = reconcile().await;
        for object in &pair {
            assert!(
                operator.find(object).await.unwrap().is_some(),
                "{} is missing after {outcome:?}",
                object["kind"]
            );
        }
    }
    assert_eq!(operator.rejections(), 7, "the loop should stop once the first object's breaker opens too");
}

#[tokio::test]
async fn a_controller_that_recreates_on_any_foreign_annotation_settles_within_five_cycles() {
    let namespace = Namespace::shared("route-purist", "").await;
    let operator = namespace.controller("operator").await;
    operator.create(&ignition()).await.unwrap();
    namespace.admin.delete(&ignition()).await.unwrap();

    let controller =
        Controller::new(&operator).watching(&ignition()).every_ms(100).run(async |operator, _| {
            let stored = operator.find(&ignition()).await?;
            if stored.is_none_or(|stored| stored["metadata"]["annotations"].is_object()) {
                faults::recreate(&operator, &ignition()).await?;
            }
            Ok(())
        });
    controller.reach(20).await;

    assert_eq!(metrics().await.verdicts(&operator.name, "recreate"), 5);
    assert_eq!(recreated(&operator.get(&ignition()).await.unwrap()), None);
}
