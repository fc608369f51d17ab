//! The probe: a dry-run ChurnReport, which the API server shows to the guard and then forgets.
//!
//! A webhook that fails open fails in silence. The guard's answer to the probe, a warning, proves the whole path.

use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::header::WARNING;
use kube::{
    Client, Resource,
    api::PostParams,
    client::Body,
    core::{Request, Status},
};
use serde_json::json;

use super::{
    api::{Error, attempt},
    reports::ChurnReport,
};

/// The label by which the probe's webhooks select it.
pub(super) const LABEL: &str = "churnguard.dev/probe";
/// The label's value that every revision of the validating configuration selects.
pub(super) const ANY_REVISION: &str = "any";

/// What the guard that received a probe said of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeAnswer {
    pub version: String,
    /// The default mode.
    pub mode: String,
    pub replica: String,
    /// From sending the probe to the API server's response.
    pub round_trip: Duration,
}

/// Sends a probe labelled `selector`. `None` means that the API server accepted it without reaching the guard.
pub(super) async fn send(client: &Client, selector: &str) -> Result<Option<ProbeAnswer>, Error> {
    let probe = json!({
        "apiVersion": ChurnReport::api_version(&()),
        "kind": ChurnReport::kind(&()),
        "metadata": {"name": "probe", "labels": {LABEL: selector}},
    });
    let dry_run = PostParams { dry_run: true, field_manager: None };
    let exchange = async {
        let request = Request::new(ChurnReport::url_path(&(), None))
            .create(&dry_run, probe.to_string().into_bytes())
            .map_err(kube::Error::BuildRequest)?;
        let sent = Instant::now();
        let (head, body) = client.send(request.map(Body::from)).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        let mut warnings = head.headers.get_all(WARNING).iter();
        let answer = warnings.find_map(|text| parse(text.to_str().ok()?, sent.elapsed()));
        // Another webhook may deny the probe after ours has answered it.
        if answer.is_some() || head.status.is_success() {
            return Ok(answer);
        }
        let status =
            serde_json::from_slice(&body).unwrap_or_else(|_| Status::failure(&head.status.to_string(), ""));
        Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()))
    };
    attempt("send the probe, a dry-run ChurnReport", exchange).await.map_err(Error::or_no_crd)
}

fn parse(warning: &str, round_trip: Duration) -> Option<ProbeAnswer> {
    let (_, facts) = warning.split_once("churnguard probe:")?;
    let fact = |key: &str| {
        let mut words = facts.split([' ', '"']);
        words.find_map(|word| word.strip_prefix(key).map(String::from))
    };
    Some(ProbeAnswer {
        version: fact("version=")?,
        mode: fact("mode=")?,
        replica: fact("replica=")?,
        round_trip,
    })
}
