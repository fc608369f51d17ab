//! Stored objects of any size, `managedFields` and all, as templates that are quick to fill in.

use std::fmt::Write;

use serde_json::{Map, Value, json};

/// What varies from one copy of a template to the next.
#[derive(Clone, Copy, Default)]
pub struct Fill {
    /// Gives the name and the namespace.
    pub key: u64,
    pub uid: u64,
    pub version: u64,
    /// One field of the content.
    pub value: u64,
    /// One timestamp, in `status` or in an annotation.
    pub second: u64,
}

impl Fill {
    pub fn name(&self) -> String {
        format!("app-{}", self.key)
    }

    pub fn namespace(&self) -> String {
        format!("team-{}", self.key % 97)
    }
}

/// An object's JSON with holes, written `~name~`.
pub struct Template {
    pub group: &'static str,
    pub kind: &'static str,
    pub resource: &'static str,
    pieces: Vec<String>,
}

impl Template {
    /// Each kind that can be made about `size` bytes long.
    pub fn all(size: usize) -> Vec<Self> {
        let mut all =
            vec![Self::deployment(size), Self::widget(size), Self::config_map(size), Self::secret(size)];
        all.retain(|template| template.fill(Fill::default()).len() < size * 5 / 4);
        all
    }

    pub fn deployment(size: usize) -> Self {
        Self::sized(("apps", "Deployment", "deployments"), size, |items| {
            let containers = (0..=items / 12).map(|index| container(index, items.min(12)));
            json!({
                "spec": {
                    "replicas": 3, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600,
                    "selector": {"matchLabels": {"app": "~name~"}},
                    "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}},
                    "template": {
                        "metadata": {"labels": {"app": "~name~"}},
                        "spec": {"containers": containers.collect::<Vec<_>>(), "dnsPolicy": "ClusterFirst"},
                    },
                },
                "status": {"replicas": 3, "readyReplicas": 3, "conditions": [condition()]},
            })
        })
    }

    pub fn widget(size: usize) -> Self {
        Self::sized(("example.com", "Widget", "widgets"), size, |items| {
            let rules = (0..items).map(|index| {
                let expr = format!("rate(errors_total{{job=\"~name~\",shard=\"{index}\"}}[5m]) > 1");
                json!({"alert": format!("Errors{index}"), "expr": expr, "for": "10m", "weight": index})
            });
            json!({
                "spec": {"revision": "~value~", "rules": rules.collect::<Vec<_>>()},
                "status": {"conditions": [condition()]},
            })
        })
    }

    pub fn config_map(size: usize) -> Self {
        let line = "upstream \"backend\" { server 10.0.0.1:8080; }\n";
        Self::sized(("", "ConfigMap", "configmaps"), size, |n| data(n, line))
    }

    pub fn secret(size: usize) -> Self {
        let line = "TUlJRGR6Q0NBbCtnQXdJQkFnSUVBZ0FBdVRBTkJna3Foa2lH";
        Self::sized(("", "Secret", "secrets"), size, |n| data(n, line))
    }

    pub fn fill(&self, fill: Fill) -> String {
        let (name, namespace) = (fill.name(), fill.namespace());
        let mut text = String::new();
        for piece in &self.pieces {
            match piece.as_str() {
                "name" => write!(text, "{name}"),
                "namespace" => write!(text, "{namespace}"),
                "uid" => write!(text, "5f1c2a9e-77b0-4c1d-9a42-{:012x}", fill.uid),
                "version" => write!(text, "{}", fill.version),
                "value" => write!(text, "{:012}", fill.value),
                "time" => {
                    let second = 1_700_000_000 + i64::try_from(fill.second).unwrap();
                    write!(text, "{}", jiff::Timestamp::from_second(second).unwrap())
                }
                literal => text.write_str(literal),
            }
            .unwrap();
        }
        text
    }

    /// Finds the number of items for which `content` comes nearest to `size` from below.
    fn sized(
        (group, kind, resource): (&'static str, &'static str, &'static str),
        size: usize,
        content: impl Fn(usize) -> Value,
    ) -> Self {
        let build = |items| {
            let text = stored(group, kind, content(items)).to_string();
            Self { group, kind, resource, pieces: text.split('~').map(String::from).collect() }
        };
        let fits = |items: &usize| build(*items).fill(Fill::default()).len() <= size;
        let candidates: Vec<_> = (1..size / 40).collect();
        build(candidates.partition_point(fits))
    }
}

fn container(index: usize, variables: usize) -> Value {
    let env = (0..variables)
        .map(|n| json!({"name": format!("SETTING_{index}_{n}"), "value": format!("~name~.svc:{n}")}));
    let tag = if index == 0 { "~value~" } else { "stable" };
    json!({
        "name": format!("part-{index}"),
        "image": format!("registry.example.com/shop/part-{index}:{tag}"),
        "env": env.collect::<Vec<_>>(),
        "ports": [{"name": "http", "containerPort": 8080 + index, "protocol": "TCP"}],
        "resources": {"limits": {"memory": "256Mi"}, "requests": {"cpu": "100m"}},
        "imagePullPolicy": "IfNotPresent",
    })
}

fn condition() -> Value {
    json!({"type": "Available", "status": "True", "lastTransitionTime": "~time~"})
}

/// `lines` lines, spread over files of 20.
fn data(lines: usize, line: &str) -> Value {
    let mut data = json!({"revision": "~value~"});
    for file in 0..lines.div_ceil(20) {
        data[format!("file-{file}")] = line.repeat((lines - file * 20).min(20)).into();
    }
    json!({"data": data})
}

/// Adds the metadata that the API server keeps.
fn stored(group: &str, kind: &str, mut object: Value) -> Value {
    let mut owned = fields(&object);
    owned.as_object_mut().unwrap().remove("f:status");
    let version = format!("{group}/v1");
    let version = version.trim_start_matches('/');
    let mut metadata = json!({
        "name": "~name~", "namespace": "~namespace~", "uid": "~uid~", "resourceVersion": "~version~",
        "creationTimestamp": "2023-11-01T08:00:00Z",
        "managedFields": [{
            "manager": "operator", "operation": "Update", "apiVersion": version,
            "time": "2023-11-01T08:00:00Z", "fieldsType": "FieldsV1", "fieldsV1": owned,
        }],
    });
    if object.get("status").is_none() {
        metadata["annotations"] = json!({"example.com/synced": "~time~"});
    }
    object["apiVersion"] = version.into();
    object["kind"] = kind.into();
    object["metadata"] = metadata;
    object
}

/// The `fieldsV1` of a manager that owns all of `value`. Lists of named items are keyed.
fn fields(value: &Value) -> Value {
    let members: Map<_, _> = match value {
        Value::Object(members) => {
            (members.iter()).map(|(key, value)| (format!("f:{key}"), fields(value))).collect()
        }
        Value::Array(items) => (items.iter())
            .filter_map(|item| Some((format!("k:{{\"name\":{}}}", item.get("name")?), fields(item))))
            .collect(),
        _ => Map::new(),
    };
    members.into()
}
