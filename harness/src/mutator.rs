//! Somebody else's mutating webhook, which the API server calls after the guard's.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{Namespace, eventually, objects};

/// Serves until it is dropped.
pub struct Mutator {
    _server: AbortOnDropHandle<()>,
}

impl Mutator {
    /// Has `mutate` edit every object of the kind of `sample` that is created or updated in the namespace.
    pub async fn start(namespace: &Namespace<'_>, sample: &Value, mutate: fn(&mut Value)) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        #[allow(deprecated, reason = "ring is the one provider that this crate builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(
            tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap(),
        ));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let mutator = Self { _server: AbortOnDropHandle::new(tokio::spawn(serve(listener, tls, mutate))) };

        let (resource, _) = namespace.admin.locate(sample);
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            // Webhooks are called in the order of their configurations' names.
            "metadata": {"name": format!("zz-{}", namespace.name)},
            "webhooks": [{
                "name": "mutator.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "timeoutSeconds": 30, "failurePolicy": "Ignore",
                "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
                "rules": [{
                    "operations": ["CREATE", "UPDATE"], "apiGroups": [resource.group],
                    "apiVersions": ["*"], "resources": [&resource.plural, format!("{}/status", resource.plural)],
                }],
            }],
        });
        namespace.admin.create(&configuration).await.unwrap();

        let trial = namespace.admin.clone().dry_running();
        let sample = objects::with(sample, json!({"metadata": {"name": "mutator-trial"}}));
        eventually("the API server to call the other webhook", async || {
            trial.create(&sample).await.unwrap();
            trial.warnings().iter().any(|warning| warning.contains(CALLED)).then_some(())
        })
        .await;
        mutator
    }
}

/// The warning with which a dry run shows that it was reviewed.
const CALLED: &str = "the other webhook was called";

async fn serve(listener: TcpListener, tls: TlsAcceptor, mutate: fn(&mut Value)) {
    let mut connections = tokio::task::JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let handshake = tls.accept(stream);
        connections.spawn(async move {
            let service = service_fn(|request| review(request, mutate));
            http1::Builder::new().serve_connection(TokioIo::new(handshake.await.ok()?), service).await.ok()
        });
    }
}

async fn review(request: Request<Incoming>, mutate: fn(&mut Value)) -> hyper::Result<Response<Full<Bytes>>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes()).unwrap();
    let request = &review["request"];
    let mut object = request["object"].clone();
    mutate(&mut object);
    let patch = json_patch::diff(&request["object"], &object).to_string();
    let answer = json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "response": {
            "uid": request["uid"], "allowed": true, "warnings": (request["dryRun"] == true).then_some([CALLED]),
            "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch),
        },
    });
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(answer.to_string().into())
        .unwrap())
}
