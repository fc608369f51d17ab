//! A policy that runs after the guard may refuse its annotation. No object must be lost to that.

use serde_json::{Value, json};

use super::expect::recreated;
use crate::harness::{
    Actor, Namespace, Plane, eventually, faults,
    objects::{self, config_map, named, with},
    scratch,
};

/// Has the API server refuse any annotation but kubectl's own on a new object of the resource.
async fn allow_only_listed_annotations(admin: &Actor, resource: &str, sample: &Value) {
    const API: &str = "admissionregistration.k8s.io/v1";
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
    let listed = "!has(object.metadata.annotations) || \
                  object.metadata.annotations.all(key, key.startsWith('kubectl.kubernetes.io/'))";
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": listed}]});
    let binding = json!({"policyName": resource, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        admin.create(&with(&named(API, kind, resource), json!({"spec": spec}))).await.unwrap();
    }
    let trial = admin.clone().dry_running();
    let annotated = with(sample, json!({"metadata": {"name": "trial", "annotations": {"unlisted": ""}}}));
    eventually("the policy to apply", async || trial.create(&annotated).await.err()).await;
}

async fn replace_by_force(namespace: &Namespace<'_>, actor: &Actor, object: &Value) {
    let file = scratch("replace").join("object.json");
    std::fs::write(&file, object.to_string()).unwrap();
    let replace = ["replace", "--force", "--validate=false", "--filename", file.to_str().unwrap()];
    namespace.kubectl(actor, &replace).await.ok();
}

#[tokio::test]
async fn a_policy_allows_only_listed_annotations() {
    let plane = Plane::start().await;
    let namespace = plane.namespace("shop", "").await;
    let (service, settings) = (objects::service("web"), config_map("settings", "same"));
    allow_only_listed_annotations(&namespace.admin, "services", &service).await;
    let guard = plane.guard().start().await;
    guard.extend_timeouts().await;

    // kubectl does not try again, be it a person's or a pipeline's.
    let (person, pipeline) = (namespace.user("alice").await, namespace.controller("pipeline").await);
    person.create(&service).await.unwrap();
    for actor in [&person, &pipeline] {
        for _ in 0..5 {
            replace_by_force(&namespace, actor, &service).await;
        }
    }
    assert_eq!(guard.metrics().await.verdicts(&pipeline.name, "recreate"), 5);

    // A looping controller does try again, and is refused once at most.
    let operator = namespace.controller("operator").await;
    for _ in 0..12 {
        if faults::recreate(&operator, &service).await.is_err() {
            operator.create(&service).await.unwrap();
        }
    }
    assert!(operator.failures().len() <= 1, "{:?}", operator.failures());

    // What no policy covers is annotated, until one does.
    person.create(&settings).await.unwrap();
    assert_eq!(recreated(&faults::recreate(&person, &settings).await.unwrap()), Some("1"));
    allow_only_listed_annotations(&namespace.admin, "configmaps", &settings).await;
    replace_by_force(&namespace, &person, &settings).await;
}
