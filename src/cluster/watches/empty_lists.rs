//! Kubernetes 1.30 leaves `items` out of an empty list of admission policies or bindings, which kube cannot read.

use axum::http::{Request, Response};
use kube::{Client, client::Body};
use serde_json::{Map, Value};

/// A client for lists and watches, whose lists always have `items`.
pub fn with_items(client: &Client) -> Client {
    let (namespace, client) = (client.default_namespace().to_owned(), client.clone());
    Client::new(tower::service_fn(move |request| send(client.clone(), request)), namespace)
}

async fn send(client: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
    let response = client.send(request).await?;
    if is_watch || !response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let mut list: Map<String, Value> =
        serde_json::from_slice(&body.collect_bytes().await?).map_err(kube::Error::SerdeError)?;
    list.entry("items").or_insert(Value::Array(Vec::new()));
    Ok(Response::from_parts(head, Value::Object(list).to_string().into_bytes().into()))
}
