//! Writes the AdmissionReview that goes back.

use axum::response::Response;
use base64::{Engine as _, engine::general_purpose::STANDARD};
use hyper::StatusCode;
use serde::{Serialize, Serializer};

use super::{fault::Fault, response};
use crate::{
    engine::{Decision, Outcome, Patch},
    report::Verdict,
};

/// What is said about one request. The default allows it, in silence.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    #[serde(rename = "status", skip_serializing_if = "Option::is_none")]
    rejection: Option<Rejection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_map")]
    audit_annotations: Vec<(&'static str, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<[String; 1]>,
}

/// It has no `retryAfterSeconds`, with which client-go would block and retry ten times.
#[derive(Serialize)]
struct Rejection {
    status: &'static str,
    code: u16,
    reason: &'static str,
    message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Addressed<'a>,
}

#[derive(Serialize)]
struct Addressed<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(flatten)]
    answer: &'a Answer,
}

impl Answer {
    pub fn warning(text: String) -> Self {
        Self { warnings: Some([text]), ..Self::default() }
    }

    pub fn unexamined(fault: Fault) -> Self {
        Self {
            audit_annotations: vec![
                ("verdict", Verdict::Unexamined.to_string()),
                ("cause", fault.to_string()),
            ],
            ..Self::default()
        }
    }

    /// The HTTP response to the request with this uid.
    pub fn to(&self, uid: &str) -> Response {
        let envelope = Envelope {
            api_version: "admission.k8s.io/v1",
            kind: "AdmissionReview",
            response: Addressed { uid, allowed: self.rejection.is_none(), answer: self },
        };
        let mut body = Vec::with_capacity(512);
        match serde_json::to_writer(&mut body, &envelope) {
            Ok(()) => response::of_type(StatusCode::OK, "application/json", body),
            Err(_) => response::text(Fault::Internal.status(), Fault::Internal),
        }
    }
}

impl From<Decision> for Answer {
    fn from(decision: Decision) -> Self {
        let rejection = match decision.outcome {
            Outcome::Rejected(message) => Some(Rejection {
                status: "Failure",
                code: StatusCode::TOO_MANY_REQUESTS.as_u16(),
                reason: "TooManyRequests",
                message,
            }),
            Outcome::Allowed | Outcome::Annotated | Outcome::Absorbed => None,
        };
        Self {
            rejection,
            audit_annotations: decision.audit_annotations,
            warnings: decision.warning.map(|text| [text]),
            ..Self::default()
        }
    }
}

impl From<Patch> for Answer {
    fn from(Patch(patch): Patch) -> Self {
        Self { patch_type: Some("JSONPatch"), patch: Some(STANDARD.encode(patch)), ..Self::default() }
    }
}

fn as_map<S: Serializer>(pairs: &[(&str, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}
