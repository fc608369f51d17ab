//! Passes each request that has the token on to the API server, and its response back, both unchanged.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt as _;
use http_body_util::{BodyExt as _, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, HOST, HeaderValue, UPGRADE};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, Request, Response, StatusCode, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::json;
use subtle::ConstantTimeEq as _;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::capture::{Capture, CapturedBody};
use super::payload::{Encoding, LARGEST_READ, Payload};
use super::queue::{Exchange, ExchangeSender};
use super::request::ApiRequest;
use super::traffic::SharedTraffic;
use super::upstream::Upstream;
use crate::policy::Config;

/// kube sends only whole bodies. An API server takes 3 MiB, but passes more on to a Service or a Pod.
const LARGEST_REQUEST: usize = 64 << 20;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// These are about one connection, and not about the request.
const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

pub struct Proxy {
    pub tls: TlsAcceptor,
    pub token: String,
    pub upstream: Upstream,
    pub config: Arc<Config>,
    pub queue: ExchangeSender,
    pub traffic: SharedTraffic,
}

impl Proxy {
    /// Serves until it is dropped, which closes its connections.
    pub async fn serve(self, listener: TcpListener) {
        let (proxy, mut connections) = (Arc::new(self), tokio::task::JoinSet::new());
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(connections.spawn(proxy.clone().serve_connection(stream))),
                // Descriptors have run out, and the client waits in the backlog until one is free.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let stream = timeout(HANDSHAKE, self.tls.accept(stream)).await.ok()?.ok()?;
        let service = service_fn(|request| self.clone().respond(request).map(Ok::<_, Infallible>));
        let http = auto::Builder::new(TokioExecutor::new());
        http.serve_connection_with_upgrades(TokioIo::new(stream), service).await.ok()
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        credentials.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && token.as_bytes().ct_eq(self.token.as_bytes()).into()
        })
    }

    /// Whether this is a write to be judged, or a read that shows objects which may be written.
    fn is_captured(&self, request: &ApiRequest) -> bool {
        let watch = &self.config.watch;
        watch.covers_resource(&request.group, &request.resource, &request.subresource)
            && watch.covers_namespace(&request.namespace)
            && !request.dry_run
            && (request.is_write() || !request.wants_summary && request.subresource != "scale")
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Response<CapturedBody> {
        let (mut head, body) = request.into_parts();
        if !self.admits(&head.headers) {
            self.traffic.lock().refused += 1;
            return failure(StatusCode::UNAUTHORIZED, "only the token in its own kubeconfig is accepted");
        }
        let body = match Limited::new(body, LARGEST_REQUEST).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                return failure(StatusCode::PAYLOAD_TOO_LARGE, "a request may have at most 64 MiB");
            }
            Err(_) => return failure(StatusCode::BAD_REQUEST, "the request's body ends early"),
        };
        let microsecond = self.queue.now().as_microsecond();
        let captured = ApiRequest::parse(&head).filter(|request| self.is_captured(request));
        let sent = captured.as_ref().is_some_and(ApiRequest::is_write).then(|| Payload {
            encoding: Encoding::of(&head.headers),
            bytes: (body.len() <= LARGEST_READ).then(|| body.clone()),
        });
        self.traffic.lock().writes += u64::from(sent.is_some());

        let client_upgrade = head.extensions.remove::<OnUpgrade>();
        remove_hop_by_hop(&mut head.headers);
        head.headers.remove(AUTHORIZATION);
        head.headers.remove(HOST);
        head.version = Version::HTTP_11;
        let (mut head, body) = match self.deliver(Request::from_parts(head, body)).await {
            Ok(response) => response.into_parts(),
            Err(why) => return failure(StatusCode::BAD_GATEWAY, &why),
        };

        if let Some(upgrades) = client_upgrade.zip(head.extensions.remove::<OnUpgrade>()) {
            tokio::spawn(tunnel(upgrades));
        }
        remove_hop_by_hop(&mut head.headers);
        let capture =
            captured.filter(|request| request.is_write() || head.status == StatusCode::OK).map(|request| {
                let response = Payload { encoding: Encoding::of(&head.headers), bytes: None };
                let exchange = Exchange {
                    request: request.into(),
                    microsecond,
                    sent,
                    status: head.status.as_u16(),
                    response,
                };
                Capture::new(exchange, self.queue.clone(), self.traffic.clone())
            });
        Response::from_parts(head, CapturedBody::new(body, capture))
    }

    async fn deliver(&self, request: Request<Bytes>) -> Result<Response<kube::client::Body>, String> {
        let response = self.upstream.send(request).await.map_err(|error| error.to_string());
        let error = match &response {
            Ok(response) if response.status() != StatusCode::UNAUTHORIZED => None,
            Ok(_) => Some("the cluster refused the credentials".to_owned()),
            Err(why) => Some(why.clone()),
        };
        let mut traffic = self.traffic.lock();
        traffic.is_cut_off = error.is_some();
        if traffic.is_cut_off {
            traffic.undelivered += 1;
            traffic.last_error = error;
        } else {
            traffic.served += 1;
        }
        response
    }
}

/// An upgrade to SPDY or WebSocket keeps the two headers that ask for it.
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let upgrade = headers.get(UPGRADE).cloned();
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    if let Some(protocol) = upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

/// Copies bytes both ways, for `exec`, `attach` and `port-forward`.
async fn tunnel((client, server): (OnUpgrade, OnUpgrade)) {
    if let Ok((client, server)) = tokio::try_join!(client, server) {
        _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server)).await;
    }
}

/// The proxy's own answer, as a `Status` that clients know how to show.
fn failure(code: StatusCode, why: &str) -> Response<CapturedBody> {
    let status = json!({
        "kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code.as_u16(),
        "message": format!("churnguard trace: {why}"),
    });
    let mut response = Response::new(CapturedBody::new(status.to_string().into_bytes().into(), None));
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
