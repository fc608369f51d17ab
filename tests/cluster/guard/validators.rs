//! The guard follows which resources other webhooks and policies validate, and holds its annotation back there.

use churnguard::engine::RECREATED_KEY;
use serde_json::{Value, json};

use super::configuration;
use crate::harness::*;

#[tokio::test]
async fn the_annotation_follows_webhooks_policies_and_their_bindings() {
    let plane = Plane::start().await;
    let guard = plane.guard().start().await;
    guard.extend_timeouts().await;
    let (admin, person) = (plane.admin().await, plane.user("alice").await);
    let mut names = (0..).map(|number| format!("object-{number}"));
    let mut expect = async |why, config_map: bool, secret: bool| {
        eventually_eq(why, [config_map, secret], async || {
            let name = names.next().unwrap();
            [
                is_annotated(&person, &objects::config_map(&name, "")).await,
                is_annotated(&person, &objects::secret(&name, "")).await,
            ]
        })
        .await;
    };
    let rules = |operation, resource| json!([{"operations": [operation], "apiGroups": [""], "apiVersions": ["*"], "resources": [resource]}]);
    let admission = |kind, spec| {
        objects::with(
            &objects::named("admissionregistration.k8s.io/v1", kind, "other"),
            json!({"spec": spec}),
        )
    };
    let nobody = Port::reserve();
    let webhook = |operation| {
        let webhook = json!({
            "name": "other.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "failurePolicy": "Ignore", "timeoutSeconds": 1, "rules": rules(operation, "secrets"),
            "clientConfig": {"url": format!("https://{}", nobody.addr())},
        });
        objects::with(&configuration("Validating", "other"), json!({"webhooks": [webhook]}))
    };
    expect("only our own webhook", true, true).await;

    let policy = json!({"matchConstraints": {"resourceRules": rules("*", "configmaps")}, "validations": [{"expression": "true"}]});
    admin.create(&admission("ValidatingAdmissionPolicy", policy)).await.unwrap();
    admin.apply(&webhook("CREATE")).await.unwrap();
    expect("a webhook, and a policy that is not bound", true, false).await;

    let binding = admission(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": "other", "validationActions": ["Deny"]}),
    );
    admin.create(&binding).await.unwrap();
    admin.apply(&webhook("UPDATE")).await.unwrap();
    expect("a bound policy, and a webhook for updates", false, true).await;

    admin.delete(&binding).await.unwrap();
    expect("the binding gone", true, true).await;
}

async fn is_annotated(person: &Actor, object: &Value) -> bool {
    person.create(object).await.unwrap();
    person.delete(object).await.unwrap();
    person.create(object).await.unwrap()["metadata"]["annotations"][RECREATED_KEY].is_string()
}
