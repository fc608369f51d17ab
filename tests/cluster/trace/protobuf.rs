//! The decoder against the API server's own JSON, and on damaged input.

use bytes::Bytes;
use churnguard::sources::trace::protobuf::to_json;
use serde_json::{Value, json};

use super::{PROTOBUF, body_of, send};
use crate::harness::*;

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            let kept = members.into_iter().filter(|(_, value)| !value.is_null());
            kept.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// It has an inlined struct, both sorts of IntOrString, a quantity, and pointers to zero.
fn deployment() -> Value {
    let container = json!({
        "readinessProbe": {"httpGet": {"port": "http"}}, "livenessProbe": {"tcpSocket": {"port": 0x7fff}},
        "resources": {"limits": {"memory": "2048Mi"}}, "securityContext": {"runAsUser": 0, "privileged": false},
        "env": [{"name": "A", "value": "<\"é\n>"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
    });
    let spec = json!({"replicas": 0, "template": {"spec": {"volumes": [{"name": "v", "emptyDir": {}}]}}});
    objects::with(&objects::with_container(&objects::deployment("varied"), container), json!({"spec": spec}))
}

#[tokio::test]
async fn protobuf_reads_as_the_json_that_the_server_gives() {
    let namespace = Namespace::shared("trace-protobuf", "").await;
    let admin = &namespace.admin;
    let lease = json!({"spec": {"renewTime": "2025-01-02T03:04:05.000670Z"}});
    let revision = json!({"revision": 0, "data": {"any": [1.5, {"b": true}]}});
    for object in [
        deployment(),
        objects::secret("binary", "\u{0}ÿ"),
        objects::service("service"),
        objects::with(&objects::named("coordination.k8s.io/v1", "Lease", "lease"), lease),
        objects::with(&objects::named("apps/v1", "ControllerRevision", "raw"), revision),
    ] {
        admin.create(&object).await.unwrap();
    }
    for path in [
        "/apis/apps/v1/namespaces/trace-protobuf/deployments/varied",
        "/apis/apps/v1/namespaces/trace-protobuf/deployments/varied/scale",
        "/apis/apps/v1/namespaces/trace-protobuf/controllerrevisions/raw",
        "/api/v1/namespaces/trace-protobuf/secrets/binary",
        "/api/v1/namespaces/trace-protobuf/services/service",
        "/apis/coordination.k8s.io/v1/namespaces/trace-protobuf/leases/lease",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/churnreports.churnguard.dev",
        "/apis/apiregistration.k8s.io/v1/apiservices/v1.apps",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:discovery",
        "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/catch-all",
    ] {
        let get = async |accept| {
            body_of(send(admin, &format!("GET {path}"), &[("accept", accept)], "").await).await
        };
        // A controller may write the object between the two reads.
        let (decoded, expected) = eventually("two reads of one version", async || {
            let decoded: Value = serde_json::from_str(&to_json(&get(PROTOBUF).await).expect(path)).unwrap();
            let expected: Value = serde_json::from_slice(&get("application/json").await).unwrap();
            (objects::resource_version(&decoded) == objects::resource_version(&expected))
                .then_some((decoded, expected))
        })
        .await;
        assert_eq!(decoded, without_nulls(expected), "{path}");
    }
}

#[tokio::test]
async fn a_message_that_is_cut_short_or_damaged_never_panics() {
    let namespace = Namespace::shared("trace-damaged", "").await;
    let post = "POST /apis/apps/v1/namespaces/trace-damaged/deployments?dryRun=All";
    let whole =
        body_of(send(&namespace.admin, post, &[("accept", PROTOBUF)], deployment().to_string()).await).await;
    assert!(to_json(&whole).is_some());
    assert_eq!(to_json(&whole.slice(..whole.len() / 2)), None);
    let damaged = (0..whole.len()).step_by(3).map(|at| {
        let mut bytes = whole.to_vec();
        bytes[at] ^= 0x8a;
        to_json(&Bytes::from(bytes))
    });
    let (read, unread): (Vec<_>, Vec<_>) = damaged.partition(Option::is_some);
    assert!(!read.is_empty() && !unread.is_empty());
}
