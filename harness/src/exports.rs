//! An API server's audit log as each platform exports it, for the tests and the benchmark of `scan`.

use serde_json::{Map, Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    /// As `jq -s` prints it.
    IndentedArray,
    EventList,
    FilterLogEvents,
    LogsInsights,
    Firehose,
    AksStorage,
    AksEventHub,
    /// With objects in the columns of `AKSAudit`, one row a line.
    AksTable,
    /// With strings in the columns, as `az monitor log-analytics query` prints them.
    AksQuery,
    Elastic,
    OpenShiftLogging,
    Otlp,
    /// As `gcloud logging read --format=json` prints it.
    GkeArray,
    GkeSink,
}

/// An export is `head`, then any number of bodies with `separator` between them, then `tail`.
pub struct Document {
    pub head: String,
    pub body: String,
    pub separator: &'static str,
    pub tail: &'static str,
}

impl Export {
    pub const ALL: [Self; 14] = [
        Self::IndentedArray,
        Self::EventList,
        Self::FilterLogEvents,
        Self::LogsInsights,
        Self::Firehose,
        Self::AksStorage,
        Self::AksEventHub,
        Self::AksTable,
        Self::AksQuery,
        Self::Elastic,
        Self::OpenShiftLogging,
        Self::Otlp,
        Self::GkeArray,
        Self::GkeSink,
    ];

    /// `log` has one event a line.
    pub fn of(self, log: &str, cluster: &str) -> String {
        let Document { head, body, tail, .. } = self.document(log, cluster);
        head + &body + tail
    }

    pub fn document(self, log: &str, cluster: &str) -> Document {
        let (head, separator, tail) = match self {
            Self::IndentedArray | Self::AksQuery | Self::GkeArray => ("[\n", ",\n", "\n]\n"),
            Self::EventList => (r#"{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":["#, ",", "]}"),
            Self::FilterLogEvents => {
                ("{\n \"events\": [\n", ",\n", "\n ],\n \"searchedLogStreams\": []\n}\n")
            }
            Self::LogsInsights => ("{\n \"results\": [\n", ",\n", "\n ],\n \"status\": \"Complete\"\n}\n"),
            Self::Firehose => ("", "", ""),
            _ => ("", "\n", "\n"),
        };
        let mut items: Vec<_> = log.lines().map(|line| self.item(line, cluster)).collect();
        if self == Self::GkeArray {
            items.reverse();
        }
        let batches: Vec<_> = items.chunks(50).map(|batch| self.batch(&batch.join(","), cluster)).collect();
        let body = batches.into_iter().collect::<Option<Vec<_>>>().unwrap_or(items).join(separator);
        Document { head: head.to_owned(), body, separator, tail }
    }

    fn item(self, line: &str, cluster: &str) -> String {
        let event = || serde_json::from_str::<Value>(line).unwrap();
        let time = || line.rsplit(r#""stageTimestamp":""#).next().unwrap().split('"').next().unwrap();
        let millisecond = || time().parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let indented = |value: Value| format!("  {value:#}").replace('\n', "\n  ");
        match self {
            Self::IndentedArray => indented(event()),
            Self::EventList => line.replacen(r#""kind":"Event","apiVersion":"audit.k8s.io/v1","#, "", 1),
            Self::FilterLogEvents => indented(
                json!({"logStreamName": "kube-apiserver-audit-0", "timestamp": millisecond(), "message": line}),
            ),
            Self::LogsInsights => indented(json!([
                {"field": "@message", "value": line},
                {"field": "@log", "value": format!("111122223333:/aws/eks/{cluster}/cluster")},
            ])),
            Self::Firehose => json!({"id": "1", "timestamp": millisecond(), "message": line}).to_string(),
            Self::AksStorage | Self::AksEventHub => {
                let log = json!(format!("{line}\n")).to_string().replace('/', "\\/");
                let (id, time) = (aks_id(cluster).to_uppercase(), time());
                format!(
                    r#"{{ "category": "kube-audit", "properties": {{"log":{log}}}, "resourceId": "{id}", "time": "{time}"}}"#
                )
            }
            Self::AksTable => Value::from(aks_row(&event(), cluster)).to_string(),
            Self::AksQuery => {
                let text = |value: Value| match value {
                    Value::Null => "None".into(),
                    Value::String(_) => value,
                    _ => value.to_string().into(),
                };
                indented(
                    aks_row(&event(), cluster).into_iter().map(|(key, value)| (key, text(value))).collect(),
                )
            }
            Self::Elastic => {
                format!(
                    r#"{{"kubernetes":{{"audit":{line}}},"orchestrator":{{"cluster":{{"name":"{cluster}"}}}}}}"#
                )
            }
            Self::OpenShiftLogging => {
                let mut event = event();
                event["k8s_audit_level"] = std::mem::replace(&mut event["level"], "default".into());
                event["openshift"] = json!({"cluster_id": cluster});
                event.to_string()
            }
            Self::Otlp => json!({"severityNumber": 9, "body": {"stringValue": line}}).to_string(),
            Self::GkeArray => indented(gke_entry(&event(), cluster)),
            Self::GkeSink => gke_entry(&event(), cluster).to_string(),
        }
    }

    /// The message that carries several items, in the formats that have one.
    fn batch(self, items: &str, cluster: &str) -> Option<String> {
        Some(match self {
            Self::Firehose => format!(
                r#"{{"messageType":"DATA_MESSAGE","owner":"111122223333","logGroup":"/aws/eks/{cluster}/cluster","logEvents":[{items}]}}"#
            ),
            Self::AksEventHub => format!(r#"{{"records": [{items}]}}"#),
            Self::Otlp => {
                let resource =
                    json!({"attributes": [{"key": "cluster.id", "value": {"stringValue": cluster}}]});
                format!(
                    r#"{{"resourceLogs":[{{"resource":{resource},"scopeLogs":[{{"logRecords":[{items}]}}]}}]}}"#
                )
            }
            _ => return None,
        })
    }
}

fn aks_id(cluster: &str) -> String {
    format!(
        "/subscriptions/0000/resourcegroups/group/providers/microsoft.containerservice/managedclusters/{cluster}"
    )
}

fn aks_row(event: &Value, cluster: &str) -> Map<String, Value> {
    let renamed = [
        ("AuditId", "auditID"),
        ("RequestUri", "requestURI"),
        ("RequestReceivedTime", "requestReceivedTimestamp"),
        ("StageReceivedTime", "stageTimestamp"),
    ];
    let capitalised =
        "level stage verb user userAgent objectRef responseStatus requestObject responseObject annotations";
    let column = |member: &str| (member[..1].to_uppercase() + &member[1..], event[member].clone());
    (renamed.into_iter().map(|(column, member)| (column.to_owned(), event[member].clone())))
        .chain(capitalised.split(' ').map(column))
        .chain([("_ResourceId".to_owned(), aks_id(cluster).into())])
        .collect()
}

fn gke_entry(event: &Value, cluster: &str) -> Value {
    let text = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let part = |name: &str| text(&format!("/objectRef/{name}"));
    let group = Some(part("apiGroup")).filter(|group| !group.is_empty()).unwrap_or("core");
    let within = if part("namespace").is_empty() { "" } else { "namespaces" };
    let path = [
        group,
        part("apiVersion"),
        within,
        part("namespace"),
        part("resource"),
        part("name"),
        part("subresource"),
    ];
    let path: Vec<_> = path.into_iter().filter(|part| !part.is_empty()).collect();
    let status = match event["responseStatus"]["code"].as_u64().unwrap_or(0) {
        ..300 => json!({}),
        404 => json!({"code": 5}),
        409 => json!({"code": if text("/verb") == "create" { 6 } else { 10 }}),
        _ => json!({"code": 2}),
    };
    let mut labels = event["annotations"].as_object().cloned().unwrap_or_default();
    if text("/requestURI").contains("dryRun=") {
        labels.insert("command.gke.io/dryRun".into(), "All".into());
    }
    let mut entry = json!({
        "insertId": event["auditID"],
        "labels": labels,
        "operation": {"id": event["auditID"], "first": true, "last": event["stage"] == "ResponseComplete"},
        "protoPayload": {
            "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
            "authenticationInfo": {"principalEmail": text("/user/username")},
            "methodName": format!("io.k8s.{group}.{}.{}.{}", part("apiVersion"), part("resource"), text("/verb")),
            "requestMetadata": {"callerSuppliedUserAgent": text("/userAgent")},
            "resourceName": path.join("/"),
            "serviceName": "k8s.io",
            "status": status,
        },
        "resource": {"type": "k8s_cluster", "labels": {"project_id": "project", "location": "zone", "cluster_name": cluster}},
        "timestamp": event["requestReceivedTimestamp"],
    });
    for (key, member) in [("request", "requestObject"), ("response", "responseObject")] {
        if let Some(mut body) = event.get(member).cloned() {
            if body.is_object() {
                body["@type"] = "k8s.io/Object".into();
            }
            entry["protoPayload"][key] = body;
        }
    }
    entry
}
