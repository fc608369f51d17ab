//! Kubernetes' own components, under the user names that they have in each distribution, write as they please.

use serde_json::json;

use super::expect::{self, line};
use crate::harness::{
    Namespace, Style, faults,
    objects::{self, config_map, widget, with},
};

const COMPONENTS: &[&str] = &[
    "system:apiserver",
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "system:node:worker-1",
    "system:serviceaccount:kube-system:attachdetach-controller",
    "system:serviceaccount:kube-system:endpointslice-controller",
    "system:serviceaccount:kube-system:statefulset-controller",
    "system:serviceaccount:openshift-infra:build-controller",
    "system:cloud-controller-manager",
    "eks:cloud-controller-manager",
    "aksService",
];

#[tokio::test]
async fn nothing_of_theirs_is_rejected_or_absorbed_even_under_strict() {
    let namespace = Namespace::shared("own-components", "strict").await;
    for (index, name) in COMPONENTS.iter().enumerate() {
        let component = namespace.user(name).await.managing_as("component");
        let own = format!("object-{index}");
        let role = |tick| {
            let grant = |resource| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]});
            let rules = faults::shuffled(["pods", "secrets", "services", "nodes"], tick).map(grant);
            with(&objects::named("rbac.authorization.k8s.io/v1", "Role", &own), json!({"rules": rules}))
        };
        component.create(&role(0)).await.unwrap();
        for tick in 1..=5 {
            assert_eq!(component.replace(&role(tick)).await.unwrap()["rules"], role(tick)["rules"], "{name}");
        }
        component.create(&widget(&own)).await.unwrap();
        for tick in 0..=12 {
            let ready = faults::ready_at(&widget(&own), tick);
            let answer = component.update(Style::MergePatch, "status", &ready).await.unwrap();
            assert_eq!(answer["status"], ready["status"], "{name}");
        }
        for _ in 0..=4 {
            let stored = faults::recreate(&component, &config_map(&own, "same")).await;
            component.replace(&stored.expect(name)).await.expect(name);
        }
    }
}

#[tokio::test]
async fn an_add_on_that_merely_lives_in_kube_system_is_reported() {
    let namespace = Namespace::shared("add-on", "").await;
    let add_on =
        namespace.plane.service_account("kube-system", "mesh-controller").await.within(&namespace.name);
    faults::recreate_route(&add_on, 3).await;
    let found: Vec<_> = expect::agreed(&namespace, &[&add_on]).await.live.iter().map(line).collect();
    assert_eq!(found, ["recreate x3 by mesh-controller on routes.route.openshift.io ignition-server"]);
}
