//! Objects for tests to write, as JSON with no namespace, and the custom kinds among them.

use serde_json::{Value, json};

const CLUSTER_SCOPED: &[&str] = &[
    "APIService",
    "CSIDriver",
    "CSINode",
    "ChurnReport",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];

pub(super) fn is_cluster_scoped(kind: &str) -> bool {
    CLUSTER_SCOPED.contains(&kind)
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("the object should have a name")
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().expect("the object should be a stored one")
}

pub fn resource_version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().expect("the object should be a stored one")
}

/// A copy of `object` with a JSON merge patch applied.
#[allow(clippy::needless_pass_by_value, reason = "callers write the patch in place")]
pub fn with(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

/// Just enough of an object to address it.
pub fn named(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn config_map(name: &str, value: &str) -> Value {
    with(&named("v1", "ConfigMap", name), json!({"data": {"key": value}}))
}

pub fn secret(name: &str, password: &str) -> Value {
    with(&named("v1", "Secret", name), json!({"stringData": {"password": password}}))
}

pub fn service(name: &str) -> Value {
    with(
        &named("v1", "Service", name),
        json!({"spec": {"selector": {"app": name}, "ports": [{"port": 443}]}}),
    )
}

/// A pod template whose one container, `app`, leaves out all that the API server defaults.
pub fn template(name: &str) -> Value {
    let container = json!({"name": "app", "image": "example.test/app:1", "ports": [{"containerPort": 8443}]});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

/// A Deployment, StatefulSet, DaemonSet or ReplicaSet.
pub fn workload(kind: &str, name: &str) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template(name)});
    with(&named("apps/v1", kind, name), json!({"spec": spec}))
}

pub fn deployment(name: &str) -> Value {
    workload("Deployment", name)
}

/// A copy of a workload with a merge patch applied to its first container.
pub fn with_container(workload: &Value, patch: Value) -> Value {
    let mut workload = workload.clone();
    let container = &mut workload["spec"]["template"]["spec"]["containers"][0];
    *container = with(container, patch);
    workload
}

/// A Job with no labels, to which the API server adds its own.
pub fn job(name: &str) -> Value {
    let template = with(&template(name), json!({"metadata": null, "spec": {"restartPolicy": "Never"}}));
    with(&named("batch/v1", "Job", name), json!({"spec": {"template": template}}))
}

/// An OpenShift Route.
pub fn route(name: &str) -> Value {
    let spec = json!({
        "host": format!("{name}.apps.example.test"),
        "to": {"kind": "Service", "name": name, "weight": 100},
        "tls": {"termination": "passthrough"},
        "wildcardPolicy": "None",
    });
    with(&named("route.openshift.io/v1", "Route", name), json!({"spec": spec}))
}

/// An OpenShift DeploymentConfig.
pub fn deployment_config(name: &str) -> Value {
    with(
        &named("apps.openshift.io/v1", "DeploymentConfig", name),
        json!({"spec": {"template": template(name)}}),
    )
}

/// A custom resource that takes any `spec` and `status`.
pub fn widget(name: &str) -> Value {
    with(&named("example.test/v1", "Widget", name), json!({"spec": {"size": 1}}))
}

/// The definition of each custom kind, with an object of that kind.
pub(super) fn custom_kinds() -> [(Value, Value); 3] {
    [route("any"), deployment_config("any"), widget("any")].map(|sample| (definition(&sample), sample))
}

/// The definition of a namespaced kind like `sample`, with a `status` subresource and no schema to speak of.
pub fn definition(sample: &Value) -> Value {
    let (group, version) = sample["apiVersion"].as_str().unwrap().split_once('/').unwrap();
    let kind = sample["kind"].as_str().unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything, "status": anything}}},
            }],
        },
    })
}

/// A copy of `child` that `owner`, a stored object, controls.
pub fn owned_by(child: &Value, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner), "uid": uid(owner),
        "controller": true, "blockOwnerDeletion": true,
    });
    with(child, json!({"metadata": {"ownerReferences": [reference]}}))
}
