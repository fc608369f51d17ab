//! One listening port: accepts connections, speaks TLS and HTTP on them, and ends them.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use http_body_util::Full;
use hyper::{
    Request, StatusCode, Version,
    body::Incoming,
    header::{CONTENT_TYPE, HeaderValue},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{
    Metrics,
    connections::{Caps, Connections, Seat},
};

/// Together, the two ports fit in the usual limit of 1,024 descriptors.
const SECURE_CAPS: Caps = Caps { strangers: 400, regulars: 400 };
/// Few regulars, since each may sit on a page of metrics that it does not read.
const PLAIN_CAPS: Caps = Caps { strangers: 100, regulars: 10 };
/// For the handshake and the headers of a first request to a served path.
const INTRODUCTION: Duration = Duration::from_secs(10);
/// Longer than Go's 90 s, so that the API server closes first and never writes to a closed socket.
const IDLE: Duration = Duration::from_mins(2);
/// For reviews in flight on a connection that is being closed.
const DRAIN: Duration = Duration::from_secs(5);
/// The API server's own timeout. Longer would let stalled clients pile up beyond the cap.
const DRAIN_DISPLACED: Duration = Duration::from_secs(1);
/// Bounds what each connection buffers outside the budget for bodies.
const HTTP1_BUFFER: usize = 16 << 10;
const HTTP2_WINDOW: u32 = 128 << 10;

pub type Response = hyper::Response<Full<Bytes>>;

/// What a port serves.
pub trait Site: Send + Sync + 'static {
    type Route: Send;

    /// `None` is answered with 404, and leaves the connection a stranger.
    fn route(&self, path: &str) -> Option<Self::Route>;

    fn respond(
        &self,
        route: Self::Route,
        request: Request<Incoming>,
    ) -> impl Future<Output = Response> + Send;

    /// Cancelled when connections accepted now are to be closed. `None` refuses them.
    fn session(&self) -> Option<CancellationToken> {
        Some(CancellationToken::new())
    }
}

/// A bound socket, and how to treat its connections.
pub struct Port {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    connections: Arc<Connections>,
    failed_handshakes: Counter,
}

struct Shared<S> {
    site: Arc<S>,
    http: auto::Builder<TokioExecutor>,
    tls: Option<TlsAcceptor>,
    failed_handshakes: Counter,
    stop: CancellationToken,
}

impl Port {
    /// For the webhook.
    pub fn secure(listener: TcpListener, tls: TlsAcceptor, metrics: &Metrics) -> Self {
        Self {
            listener,
            tls: Some(tls),
            connections: Connections::new(SECURE_CAPS, metrics.connections.clone()),
            failed_handshakes: metrics.refused.handshake.clone(),
        }
    }

    /// For metrics and health.
    pub fn plain(listener: TcpListener) -> Self {
        Self {
            listener,
            tls: None,
            connections: Connections::new(PLAIN_CAPS, Gauge::default()),
            failed_handshakes: Counter::default(),
        }
    }

    /// Serves `site` until `stop` is cancelled, then lets requests in flight finish.
    pub async fn serve<S: Site>(self, site: S, stop: CancellationToken) {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(HTTP1_BUFFER);
        http.http2().initial_connection_window_size(HTTP2_WINDOW).initial_stream_window_size(HTTP2_WINDOW);
        if self.tls.is_none() {
            http = http.http1_only();
        }
        let shared = Arc::new(Shared {
            site: Arc::new(site),
            http,
            tls: self.tls,
            failed_handshakes: self.failed_handshakes,
            stop,
        });
        let tasks = TaskTracker::new();
        let accept = || shared.stop.run_until_cancelled(self.listener.accept());
        while let Some(accepted) = accept().await {
            match accepted {
                Ok((stream, _)) => {
                    tasks.spawn(shared.clone().connection(stream, self.connections.admit()));
                    // Lets a displaced connection give back its descriptor before the next is taken.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.listener);
        tasks.close();
        tasks.wait().await;
    }
}

impl<S: Site> Shared<S> {
    async fn connection(self: Arc<Self>, stream: TcpStream, seat: Seat) {
        let (Some(session), Ok(())) = (self.site.session(), stream.set_nodelay(true)) else {
            return;
        };
        let seat = Arc::new(seat);
        // Its own task, so that the wake-ups of every request do not poll all of these again.
        let mut ending = AbortOnDropHandle::new(tokio::spawn({
            let (seat, stop) = (seat.clone(), self.stop.clone());
            async move {
                tokio::select! {
                    () = stop.cancelled() => DRAIN,
                    () = session.cancelled() => DRAIN,
                    () = seat.displaced() => DRAIN_DISPLACED,
                    () = unused(&seat) => DRAIN,
                }
            }
        }));
        let Some(tls) = &self.tls else {
            return Box::pin(self.speak_http(stream, seat, ending)).await;
        };
        let handshake = tokio::select! {
            handshake = tls.accept(stream) => handshake,
            _ = &mut ending => return,
        };
        match handshake {
            Ok(stream) => Box::pin(self.speak_http(stream, seat, ending)).await,
            Err(error) => {
                self.failed_handshakes.inc();
                tracing::debug!(%error, "handshake failed");
            }
        }
    }

    async fn speak_http<I>(&self, stream: I, seat: Arc<Seat>, ending: AbortOnDropHandle<Duration>)
    where
        I: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let service = service_fn(|request: Request<Incoming>| {
            let site = self.site.clone();
            let route = site.route(request.uri().path());
            if route.is_some() {
                seat.note_request();
            }
            async move {
                let Some(route) = route else {
                    // HTTP/2 can end a stream by itself, and a stranger may open hundreds.
                    if request.version() < Version::HTTP_2 {
                        super::body::discard(request.into_body());
                    }
                    return text(StatusCode::NOT_FOUND, "not found");
                };
                site.respond(route, request).await
            }
            .map(Ok::<_, Infallible>)
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let drain = tokio::select! {
            _ = &mut connection => return,
            drain = ending => drain.unwrap_or_default(),
        };
        if self.tls.is_some() && seat.last_request().is_some() {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(drain, connection).await;
        }
    }
}

/// Resolves once the connection has gone a whole period with no request.
async fn unused(seat: &Seat) {
    let (mut seen, mut period) = (None, INTRODUCTION);
    loop {
        sleep(period).await;
        if seat.last_request() == seen {
            return;
        }
        (seen, period) = (seat.last_request(), IDLE);
    }
}

pub fn response(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    let content_type = HeaderValue::from_static(content_type);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

/// One line of plain text.
pub fn text(status: StatusCode, line: impl std::fmt::Display) -> Response {
    let body = format!("{line}\n").into();
    response(status, "text/plain; charset=utf-8", body)
}
