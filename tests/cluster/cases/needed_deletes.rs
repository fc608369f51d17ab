//! DELETEs that look like a loop's, and that somebody needs. Under `enforce` every one passes.

use std::time::Duration;

use serde_json::{Value, json};

use super::expect::{self, agreed, line, metrics};
use crate::harness::{
    Namespace, eventually, faults,
    objects::{self, config_map, named, with},
    step_aside,
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[tokio::test]
async fn access_is_granted_and_revoked_over_and_over() {
    let namespace = Namespace::shared("grants", "enforce").await;
    // The rule covers the kinds that have no namespace.
    let script = namespace.controller("enforced-by-rule").await;
    let role = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": "on-call"}],
    });
    for (kind, content) in
        [("Role", &role), ("ClusterRole", &role), ("RoleBinding", &binding), ("ClusterRoleBinding", &binding)]
    {
        let grant = with(&named(RBAC, kind, "on-call"), content.clone());
        for _ in 0..=6 {
            script.create(&grant).await.unwrap();
            script.delete(&grant).await.unwrap();
        }
    }
    assert_eq!(metrics().await.verdicts(&script.name, "recreate"), 4 * 6);
}

#[tokio::test]
async fn a_lock_is_taken_for_a_second_every_thirteen() {
    let namespace = Namespace::shared("lock", "enforce").await;
    let script = namespace.controller("script").await;
    step_aside();
    for turn in 0..=4 {
        tokio::time::sleep(Duration::from_secs(if turn == 0 { 0 } else { 12 })).await;
        script.create(&config_map("lock", "held")).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        script.delete(&config_map("lock", "held")).await.unwrap();
    }
    assert_eq!(metrics().await.verdicts(&script.name, "recreate"), 4);
}

/// Has a person delete `object` six times, and `heal` put it back. Any finding must be the person's, and low.
async fn a_person_deletes(namespace: &Namespace<'_>, object: &Value, heal: impl AsyncFn()) {
    let person = namespace.user("alice").await;
    heal().await;
    for _ in 0..6 {
        person.delete(object).await.unwrap();
        heal().await;
    }
    for finding in agreed(namespace, &[&person]).await.live {
        assert_eq!(
            (&*finding.controller, &finding.rest["severity"]),
            ("alice", &json!("low")),
            "{}",
            line(&finding)
        );
    }
    expect::untouched(namespace).await;
}

#[tokio::test]
async fn a_person_deletes_an_operators_deployment_and_it_is_put_back() {
    let namespace = Namespace::shared("healed", "enforce").await;
    let operator = namespace.controller("operator").await;
    let web = objects::deployment("web");
    a_person_deletes(&namespace, &web, async || {
        expect::settled(&operator, &faults::recreate(&operator, &web).await.unwrap()).await;
    })
    .await;
}

#[tokio::test]
async fn a_person_deletes_the_root_certificate_and_kubernetes_puts_it_back() {
    let namespace = Namespace::shared("root-ca", "enforce").await;
    let root = named("v1", "ConfigMap", "kube-root-ca.crt");
    a_person_deletes(&namespace, &root, async || {
        eventually("the root certificate", async || namespace.admin.find(&root).await.unwrap()).await;
    })
    .await;
}
