//! One listening port: accepts connections, speaks TLS and HTTP on them, and ends them.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::{Request, body::Incoming, service::service_fn};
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
use tower::Service;

use super::{
    connections::{Caps, Connection, Connections},
    control::Control,
    metrics::Metrics,
};

/// Together, the two ports fit in the usual limit of 1,024 descriptors.
const SECURE_CAPS: Caps = Caps { unverified: 400, verified: 400 };
/// Few verified connections, since each may sit on a page of metrics that it does not read.
const PLAIN_CAPS: Caps = Caps { unverified: 100, verified: 10 };
/// For the handshake and the headers of a first request to a served path.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// Longer than Go's 90 s, so that the API server closes first and never writes to a closed socket.
const IDLE: Duration = Duration::from_mins(2);
/// For reviews in flight on a connection that is being closed.
const DRAIN: Duration = Duration::from_secs(5);
/// The API server's own timeout. Longer would let stalled clients pile up beyond the cap.
const DRAIN_DISPLACED: Duration = Duration::from_secs(1);
/// Bounds what each connection buffers outside the budget for bodies.
const HTTP1_BUFFER: usize = 16 << 10;
const HTTP2_WINDOW: u32 = 128 << 10;

/// A bound socket, and how to treat its connections.
pub struct Port {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    /// Says when connections are accepted. A port without one always accepts them.
    control: Option<Arc<Control>>,
    connections: Arc<Connections>,
    failed_handshakes: Counter,
}

/// What all connections of a port use.
struct Acceptor {
    router: Router,
    control: Option<Arc<Control>>,
    http: auto::Builder<TokioExecutor>,
    tls: Option<TlsAcceptor>,
    failed_handshakes: Counter,
    stop: CancellationToken,
}

impl Port {
    /// For the webhook.
    pub fn secure(listener: TcpListener, tls: TlsAcceptor, control: Arc<Control>, metrics: &Metrics) -> Self {
        Self {
            listener,
            tls: Some(tls),
            control: Some(control),
            connections: Connections::new(SECURE_CAPS, metrics.connections.clone()),
            failed_handshakes: metrics.refused.handshake.clone(),
        }
    }

    /// For metrics and health.
    pub fn plain(listener: TcpListener) -> Self {
        Self {
            listener,
            tls: None,
            control: None,
            connections: Connections::new(PLAIN_CAPS, Gauge::default()),
            failed_handshakes: Counter::default(),
        }
    }

    /// Serves `router` until `stop` is cancelled, then lets requests in flight finish.
    pub async fn serve(self, router: Router, stop: CancellationToken) {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(HTTP1_BUFFER);
        http.http2().initial_connection_window_size(HTTP2_WINDOW).initial_stream_window_size(HTTP2_WINDOW);
        if self.tls.is_none() {
            http = http.http1_only();
        }
        let acceptor = Arc::new(Acceptor {
            router,
            control: self.control,
            http,
            tls: self.tls,
            failed_handshakes: self.failed_handshakes,
            stop,
        });
        let tasks = TaskTracker::new();
        let accept = || acceptor.stop.run_until_cancelled(self.listener.accept());
        while let Some(accepted) = accept().await {
            match accepted {
                Ok((stream, _)) => {
                    tasks.spawn(acceptor.clone().serve(stream, self.connections.admit()));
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

impl Acceptor {
    async fn serve(self: Arc<Self>, stream: TcpStream, connection: Connection) {
        let session =
            self.control.as_deref().map_or_else(|| Some(CancellationToken::new()), Control::session);
        let (Some(session), Ok(())) = (session, stream.set_nodelay(true)) else {
            return;
        };
        let connection = Arc::new(connection);
        // Its own task, so that the wake-ups of every request do not poll all of these again.
        let mut ending = AbortOnDropHandle::new(tokio::spawn({
            let (connection, stop) = (connection.clone(), self.stop.clone());
            async move {
                tokio::select! {
                    () = stop.cancelled() => DRAIN,
                    () = session.cancelled() => DRAIN,
                    () = connection.displaced() => DRAIN_DISPLACED,
                    () = unused(&connection) => DRAIN,
                }
            }
        }));
        let Some(tls) = &self.tls else {
            return Box::pin(self.speak_http(stream, connection, ending)).await;
        };
        let handshake = tokio::select! {
            handshake = tls.accept(stream) => handshake,
            _ = &mut ending => return,
        };
        match handshake {
            Ok(stream) => Box::pin(self.speak_http(stream, connection, ending)).await,
            Err(error) => {
                self.failed_handshakes.inc();
                tracing::debug!(%error, "handshake failed");
            }
        }
    }

    async fn speak_http<I>(&self, stream: I, connection: Arc<Connection>, ending: AbortOnDropHandle<Duration>)
    where
        I: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(connection.clone());
            self.router.clone().call(request)
        });
        let mut serving = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let drain = tokio::select! {
            _ = &mut serving => return,
            drain = ending => drain.unwrap_or_default(),
        };
        if self.tls.is_some() && connection.last_request().is_some() {
            serving.as_mut().graceful_shutdown();
            let _ = timeout(drain, serving).await;
        }
    }
}

/// Resolves once the connection has gone a whole period with no request.
async fn unused(connection: &Connection) {
    let (mut seen, mut period) = (None, FIRST_REQUEST);
    loop {
        sleep(period).await;
        if connection.last_request() == seen {
            return;
        }
        (seen, period) = (connection.last_request(), IDLE);
    }
}
