//! An `audit.k8s.io` event. The formats of GKE and AKS are mapped to this.

use std::borrow::Cow;

use jiff::Timestamp;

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

/// A member that the event lacks is empty.
#[derive(Default)]
pub struct AuditEvent<'a> {
    /// Whether the policy's level is `Request`. The other levels show in the bodies that the event has.
    pub logs_request: bool,
    pub audit_id: Cow<'a, str>,
    pub stage: Cow<'a, str>,
    pub request_uri: Cow<'a, str>,
    pub verb: Cow<'a, str>,
    pub user: Option<Cow<'a, str>>,
    pub impersonated_user: Option<Cow<'a, str>>,
    pub user_agent: Cow<'a, str>,
    pub object_ref: Option<LoggedRef<'a>>,
    pub status: Option<ResponseStatus<'a>>,
    /// An object, or for a JSON Patch a list.
    pub request: Option<Json<'a>>,
    pub response: Option<Json<'a>>,
    pub received: Option<Timestamp>,
    pub logged: Option<Timestamp>,
    pub annotations: Option<Json<'a>>,
    /// Where the event itself names its cluster.
    pub cluster: Option<Cow<'a, str>>,
    /// The platform cut it off, or replaced its response.
    pub cut_short: bool,
}

#[derive(Default)]
pub struct LoggedRef<'a> {
    pub api_group: Cow<'a, str>,
    pub resource: Cow<'a, str>,
    pub subresource: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub resource_version: Cow<'a, str>,
}

#[derive(Default)]
pub struct ResponseStatus<'a> {
    pub code: u16,
    pub reason: Cow<'a, str>,
    pub message: Cow<'a, str>,
    /// Of a DELETE it has the uid that went, and of a failure the name.
    pub details: Option<Json<'a>>,
}

impl<'a> AuditEvent<'a> {
    /// Takes in one member of an event as the API server spells it. `None` if its value makes no sense.
    pub fn set(&mut self, key: &str, value: Json<'a>) -> Option<()> {
        let user = || value.is_object().then(|| string_at(&value, "username"));
        match key {
            _ if value.is_null() => {}
            // OpenShift Logging moves the level, and puts a severity in its place.
            "level" | "k8s_audit_level" => self.logs_request |= value.raw_str() == Some("Request"),
            "auditID" => self.audit_id = value.as_str()?,
            "stage" => self.stage = value.as_str()?,
            "requestURI" => self.request_uri = value.as_str()?,
            "verb" => self.verb = value.as_str()?,
            "user" => self.user = Some(user()?),
            "impersonatedUser" => self.impersonated_user = Some(user()?),
            "userAgent" => self.user_agent = value.as_str()?,
            "objectRef" => self.object_ref = Some(LoggedRef::of(&value)?),
            "responseStatus" => self.status = Some(ResponseStatus::of(&value)?),
            "requestObject" => self.request = Some(value).filter(|it| it.is_object() || it.is_list()),
            "responseObject" if value.is_object() => self.response = Some(value),
            // AKS puts a string in place of an object that is too large.
            "responseObject" => self.cut_short = true,
            "requestReceivedTimestamp" => self.received = Some(value.as_str()?.parse().ok()?),
            "stageTimestamp" => self.logged = Some(value.as_str()?.parse().ok()?),
            "annotations" => self.annotations = Some(value),
            "openshift" => self.cluster = value.get("cluster_id").and_then(|id| id.as_str()),
            _ => {}
        }
        Some(())
    }

    /// When it was logged.
    pub fn time(&self) -> Timestamp {
        self.logged.or(self.received).unwrap_or_default()
    }

    pub fn classify(&self) -> Parsed<'_, 'a> {
        let lacks_text = [&self.audit_id, &self.stage, &self.verb].iter().any(|text| text.is_empty());
        if lacks_text || self.received.is_none() {
            Parsed::Damaged
        } else if !ends_write(self.stage.as_bytes(), self.verb.as_bytes()) {
            Parsed::Other(self.time())
        } else if self.user.is_none() {
            Parsed::Damaged
        } else {
            Parsed::Write(self)
        }
    }

    /// Whatever the policy says, there is no body in an event that was cut short, or in kube-apiserver's
    /// copy of a request to an aggregated server.
    pub fn shown_level(&self) -> AuditLevel {
        match self.response {
            Some(_) => AuditLevel::RequestResponse,
            None if self.logs_request => AuditLevel::Request,
            None => AuditLevel::Metadata,
        }
    }

    /// Whether the response was to be logged, and the platform or the server dropped it for its size.
    pub fn lost_response(&self) -> bool {
        self.response.is_none() && (self.cut_short || self.is_truncated())
    }

    pub fn is_truncated(&self) -> bool {
        self.has_annotation("audit.k8s.io/truncated")
    }

    pub fn has_annotation(&self, key: &str) -> bool {
        self.annotations.as_ref().is_some_and(|all| all.get(key).is_some())
    }
}

impl<'a> LoggedRef<'a> {
    fn of(json: &Json<'a>) -> Option<Self> {
        let mut target = Self::default();
        for (key, value) in json.members().filter(|(_, value)| !value.is_null()) {
            *match &*key {
                "apiGroup" => &mut target.api_group,
                "resource" => &mut target.resource,
                "subresource" => &mut target.subresource,
                "namespace" => &mut target.namespace,
                "name" => &mut target.name,
                "uid" => &mut target.uid,
                "resourceVersion" => &mut target.resource_version,
                _ => continue,
            } = value.as_str().unwrap_or(value.text().into());
        }
        json.is_object().then_some(target)
    }
}

impl<'a> ResponseStatus<'a> {
    /// From a `Status` of Kubernetes or of gRPC.
    pub fn of(json: &Json<'a>) -> Option<Self> {
        let mut status = Self::default();
        for (key, value) in json.members() {
            match &*key {
                "code" => {
                    // Stores that keep every number as a float, or every value as text, give `200.0` and `"200"`.
                    let text = value.raw_str().unwrap_or(value.text());
                    status.code = text.strip_suffix(".0").unwrap_or(text).parse().ok()?;
                }
                "reason" => status.reason = value.as_str().unwrap_or_default(),
                "message" => status.message = value.as_str().unwrap_or_default(),
                "details" => status.details = Some(value),
                _ => {}
            }
        }
        json.is_object().then_some(status)
    }

    pub fn detail(&self, key: &str) -> Option<Cow<'a, str>> {
        self.details.as_ref()?.get(key)?.as_str()
    }
}

/// The member `key` if it is a string, else the empty string.
pub fn string_at<'a>(object: &Json<'a>, key: &str) -> Cow<'a, str> {
    object.get(key).and_then(|value| value.as_str()).unwrap_or_default()
}

pub fn ends_write(stage: &[u8], verb: &[u8]) -> bool {
    stage == b"ResponseComplete"
        && matches!(verb, b"create" | b"update" | b"patch" | b"delete" | b"deletecollection")
}
