//! An `audit.k8s.io` event. The formats of GKE and AKS are mapped to this.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use sonic_rs::LazyValue;

use crate::compare::Json;
use crate::sources::audit_log::logged_write::AuditLevel;

/// What an entry turned out to be.
#[derive(Clone, Copy)]
pub enum Parsed<'e, 'a> {
    /// It has an event's marker key, and cannot be read as one.
    Damaged,
    TooLong,
    /// An entry of Google Cloud Logging that is not from Kubernetes.
    OtherService,
    /// A read, or a stage of a request that is not its last, with the time when it was logged.
    Other(Timestamp),
    /// The last stage of a write to a resource that is never watched, such as a Lease.
    Noise(Timestamp),
    /// The last stage of a write.
    Write(&'e AuditEvent<'a>),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent<'a> {
    #[serde(borrow, default)]
    pub level: Cow<'a, str>,
    /// OpenShift Logging moves the level here, and puts a severity in its place.
    #[serde(borrow, default, rename = "k8s_audit_level")]
    pub openshift_level: Cow<'a, str>,
    #[serde(borrow, rename = "auditID")]
    pub audit_id: Cow<'a, str>,
    #[serde(borrow)]
    pub stage: Cow<'a, str>,
    #[serde(borrow, default, rename = "requestURI")]
    pub request_uri: Cow<'a, str>,
    #[serde(borrow)]
    pub verb: Cow<'a, str>,
    #[serde(borrow)]
    pub user: LoggedUser<'a>,
    #[serde(borrow)]
    pub impersonated_user: Option<LoggedUser<'a>>,
    #[serde(borrow, default)]
    pub user_agent: Cow<'a, str>,
    #[serde(borrow)]
    pub object_ref: Option<LoggedRef<'a>>,
    #[serde(borrow)]
    pub response_status: Option<ResponseStatus<'a>>,
    #[serde(borrow)]
    pub request_object: Option<LazyValue<'a>>,
    #[serde(borrow)]
    pub response_object: Option<LazyValue<'a>>,
    pub request_received_timestamp: Timestamp,
    pub stage_timestamp: Option<Timestamp>,
    #[serde(borrow)]
    pub annotations: Option<LazyValue<'a>>,
    pub openshift: Option<OpenShiftLabels>,
    /// Where the event itself names its cluster.
    #[serde(skip)]
    pub cluster: Option<String>,
    /// The platform dropped its objects for their size.
    #[serde(skip)]
    pub cut_short: bool,
}

#[derive(Deserialize)]
pub struct OpenShiftLabels {
    pub cluster_id: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct LoggedUser<'a> {
    #[serde(borrow, default)]
    pub username: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoggedRef<'a> {
    #[serde(borrow)]
    pub api_group: Cow<'a, str>,
    #[serde(borrow)]
    pub resource: Cow<'a, str>,
    #[serde(borrow)]
    pub subresource: Cow<'a, str>,
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResponseStatus<'a> {
    #[serde(deserialize_with = "status_code")]
    pub code: u16,
    #[serde(borrow)]
    pub reason: Cow<'a, str>,
    #[serde(borrow)]
    pub message: Cow<'a, str>,
    pub details: Option<StatusDetails>,
}

#[derive(Deserialize)]
pub struct StatusDetails {
    pub name: Option<String>,
    /// Of a DELETE, the uid that went.
    pub uid: Option<String>,
}

impl<'a> AuditEvent<'a> {
    pub fn logged(&self) -> Timestamp {
        self.stage_timestamp.unwrap_or(self.request_received_timestamp)
    }

    pub fn classify(&self) -> Parsed<'_, 'a> {
        if ends_write(self.stage.as_bytes(), self.verb.as_bytes()) {
            Parsed::Write(self)
        } else {
            Parsed::Other(self.logged())
        }
    }

    /// An object, or for a JSON Patch a list. AKS puts a string in place of one that is too large.
    pub fn request(&self) -> Option<Json<'a>> {
        Json::new(self.request_object.clone()?).filter(|body| body.is_object() || body.is_list())
    }

    pub fn response(&self) -> Option<Json<'a>> {
        Json::new(self.response_object.clone()?).filter(Json::is_object)
    }

    /// Whatever the policy says, there is no body in an event that was cut short, or in kube-apiserver's
    /// copy of a request to an aggregated server.
    pub fn shown_level(&self) -> AuditLevel {
        match self.response() {
            Some(_) => AuditLevel::RequestResponse,
            None if self.level == "Request" || self.openshift_level == "Request" => AuditLevel::Request,
            None => AuditLevel::Metadata,
        }
    }

    /// Whether the response was to be logged, and the platform or the server dropped it for its size.
    pub fn lost_response(&self) -> bool {
        let replaced = || self.response_object.clone().and_then(Json::new).is_some_and(|it| it.is_string());
        let truncated = || self.annotation("audit.k8s.io/truncated").is_some();
        self.response().is_none() && (self.cut_short || replaced() || truncated())
    }

    pub fn annotation(&self, key: &str) -> Option<Json<'a>> {
        Json::new(self.annotations.clone()?)?.get(key)
    }
}

/// Stores that keep every number as a float, or every value as text, give `200.0` and `"200"`.
pub fn status_code<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    let value = LazyValue::deserialize(deserializer)?;
    let text = value.as_raw_str().trim_matches('"');
    text.strip_suffix(".0").unwrap_or(text).parse().map_err(D::Error::custom)
}

pub fn ends_write(stage: &[u8], verb: &[u8]) -> bool {
    stage == b"ResponseComplete"
        && matches!(verb, b"create" | b"update" | b"patch" | b"delete" | b"deletecollection")
}
