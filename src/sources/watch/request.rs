//! GET requests with a time limit.

use std::io;
use std::time::Duration;

use hyper::Request;
use hyper::header::ACCEPT;
use tokio::time::timeout;

pub const JSON: &str = "application/json";
/// An aggregated server may not know the short form, and then answers in full.
pub const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// How long an answer may take to begin. Without a limit, a dead connection would wait for ever.
pub const ANSWER_WITHIN: Duration = Duration::from_secs(30);

pub fn get(url: &str, accept: &str) -> kube::Result<Request<Vec<u8>>> {
    Request::get(url).header(ACCEPT, accept).body(Vec::new()).map_err(kube::Error::HttpError)
}

pub async fn within<T>(limit: Duration, request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    timeout(limit, Box::pin(request)).await.unwrap_or_else(|_| {
        let silence = io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs()));
        Err(kube::Error::ReadEvents(silence))
    })
}

/// The HTTP status, if the API server answered.
pub fn status(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// For an answer that is not what the API promises. It quotes nothing, since the answer may be a Secret.
pub fn malformed() -> kube::Error {
    kube::Error::ReadEvents(io::Error::new(io::ErrorKind::InvalidData, "the answer has an unexpected form"))
}
