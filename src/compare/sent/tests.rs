use serde_json::{Value, json};

use super::SentFormat::{Apply, DefaultedObject, JsonPatch, MergePatch, Object, StrategicMergePatch};
use super::*;
use crate::compare::{Digester, Kind};

fn stored() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": "a", "uid": "1", "resourceVersion": "7", "finalizers": ["x", "y"], "labels": {"a/b": "<c>"},
        },
        "spec": {"containers": [
            {
                "name": "app", "resources": {"limits": {"memory": "2Gi"}},
                "ports": [{"name": "http", "protocol": "TCP"}, {"name": "https", "protocol": "TCP"}],
            },
            {"name": "sidecar", "resources": {}, "targetPort": 80},
        ]},
        "status": {"phase": "Running"},
    })
}

fn edited(patch: Value) -> Value {
    let mut object = stored();
    json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
    object
}

fn lines_of(
    format: SentFormat,
    body: &Value,
    subresource: &str,
    webhook: Option<&str>,
) -> Option<Vec<String>> {
    // Go escapes what other encoders do not.
    let (body, stored) = (body.to_string(), stored().to_string().replace('<', "\\u003c"));
    let webhooks = Vec::from_iter(webhook.map(|patch| ("inject.example.com", Json::parse(patch).unwrap())));
    let sent = Sent { format, body: Json::parse(&body).unwrap(), webhooks };
    let display =
        ValueDisplay { kind: Kind::Pod, digester: &Digester::new([0; 16]), identity: 0, show_values: true };
    let suspects = sent.suspects(&Json::parse(&stored).unwrap(), subresource, &display)?;
    Some(suspects.iter().map(ToString::to_string).collect())
}

fn lines(format: SentFormat, body: &Value) -> Vec<String> {
    lines_of(format, body, "", None).unwrap()
}

const PROTOCOL: &str =
    "spec.containers[name=app].ports[name=http].protocol: left out, and the server fills it in as TCP";
const MEMORY: &str = "spec.containers[name=app].resources.limits.memory: sent as 2048Mi, stored as 2Gi";

#[test]
fn every_format_names_a_default_and_a_quantity() {
    let patch = json!([
        {"op": "remove", "path": "/spec/containers/0/ports/0/protocol"},
        {"op": "replace", "path": "/spec/containers/0/resources/limits/memory", "value": "2048Mi"},
    ]);
    let object = edited(patch.clone());
    let container = |port| {
        let app = json!({"name": "app", "ports": [port], "resources": {"limits": {"memory": "2048Mi"}}});
        json!({"spec": {"$setElementOrder/containers": [{"name": "app"}], "containers": [app]}})
    };
    assert_eq!(lines(Object, &object), [MEMORY, PROTOCOL]);
    assert_eq!(lines(JsonPatch, &patch), [MEMORY, PROTOCOL]);
    assert_eq!(lines(MergePatch, &json!({"spec": object["spec"]})), [MEMORY, PROTOCOL]);
    assert_eq!(
        lines(StrategicMergePatch, &container(json!({"name": "http", "protocol": null}))),
        [MEMORY, PROTOCOL]
    );
    // An apply leaves out on purpose what it has no opinion on.
    assert_eq!(lines(Apply, &container(json!({"name": "http"}))), [MEMORY]);
}

#[test]
fn a_request_that_says_only_what_is_stored_has_no_suspects() {
    let bare = edited(json!([
        {"op": "remove", "path": "/status"},
        {"op": "remove", "path": "/metadata/uid"},
        {"op": "remove", "path": "/spec/containers/1/resources"},
        {"op": "add", "path": "/metadata/creationTimestamp", "value": null},
    ]));
    for (format, body) in [
        (Object, bare),
        (MergePatch, json!({})),
        (
            MergePatch,
            json!({"metadata": {"labels": {"a/b": "<c>", "gone": null}, "annotations": {"gone": null}}}),
        ),
        (StrategicMergePatch, json!({"metadata": {"finalizers": ["y"]}})),
        (StrategicMergePatch, json!({"spec": {"containers": [{"name": "gone", "$patch": "delete"}]}})),
        (JsonPatch, json!([{"op": "replace", "path": "/spec/containers/1/targetPort", "value": 80.0}])),
    ] {
        assert_eq!(lines(format, &body), [""; 0], "{body}");
    }
}

#[test]
fn what_cannot_be_told_is_not_called_unconditional() {
    assert_eq!(lines_of(DefaultedObject, &stored(), "", None), None);
    assert_eq!(lines_of(JsonPatch, &json!([{"op": "remove", "path": "/none"}]), "", None), None);
    assert_eq!(lines_of(MergePatch, &json!([]), "", None), None);
}

#[test]
fn repeats_are_folded_and_each_mismatch_has_its_words() {
    let sent = edited(json!([
        {"op": "remove", "path": "/spec/containers/0/ports/0/protocol"},
        {"op": "replace", "path": "/spec/containers/0/ports/1/protocol", "value": ""},
        {"op": "replace", "path": "/spec/containers/1/targetPort", "value": 0},
        {"op": "replace", "path": "/metadata/finalizers", "value": ["y", "x"]},
        {"op": "add", "path": "/spec/volumes", "value": []},
    ]));
    assert_eq!(
        lines(Object, &sent),
        [
            "metadata.finalizers: sent in one order, and the server stores another",
            "spec.volumes: sent as [], and the server drops it",
            "spec.containers[name=app].ports[*].protocol: left out, and the server fills it in as TCP",
            "spec.containers[name=sidecar].targetPort: left out, and the server fills it in as 80",
        ]
    );
}

#[test]
fn a_write_to_status_is_compared_in_status_alone() {
    let sent = json!({"spec": {}, "status": {"phase": "Running", "unknown": "x"}});
    let expected = ["status.unknown: sent as x, and the server drops it"];
    assert_eq!(lines_of(Object, &sent, "status", None).unwrap(), expected);
}

#[test]
fn a_webhook_is_named_only_for_what_it_wrote() {
    let sent = edited(json!([
        {"op": "remove", "path": "/metadata/labels/a~1b"},
        {"op": "remove", "path": "/spec/containers/0/ports/0/protocol"},
    ]));
    let patch = r#"[{"op": "add", "path": "/metadata/labels/a~1b", "value": "<c>"}]"#;
    let label =
        r#"metadata.labels["a/b"]: left out, and the webhook inject.example.com fills it in as \u003cc>"#;
    assert_eq!(lines_of(DefaultedObject, &sent, "", Some(patch)).unwrap(), [PROTOCOL, label]);
}
