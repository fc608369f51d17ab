//! Observes one program's writes on the wire, through a proxy on loopback that carries the user's credentials.
//!
//! `proxy` passes requests to `upstream`, and `capture` copies the responses into `queue`. On a thread of
//! its own, `judge` reads each `payload` and feeds the replay. Nothing here sends a request of its own.

mod capture;
mod judge;
mod kubeconfig;
mod payload;
pub mod protobuf;
mod proxy;
mod queue;
mod reads;
mod request;
mod traffic;
mod upstream;

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::task::{JoinError, JoinHandle};
use tokio_util::task::AbortOnDropHandle;

use crate::engine::{Engine, Notice};
use crate::replay::Replay;
use crate::tls::{self, rotation};
use judge::ExchangeJudge;
use proxy::Proxy;
use queue::ExchangeSender;
use traffic::SharedTraffic;
pub use traffic::Traffic;
use upstream::{NewClient, Upstream, UpstreamError};

/// The only address on which the proxy listens.
pub const LOOPBACK: Ipv4Addr = Ipv4Addr::LOCALHOST;

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error("cannot listen on loopback")]
    Listen(#[source] io::Error),
    #[error("cannot write a kubeconfig in the temporary folder")]
    Kubeconfig(#[source] io::Error),
    #[error(transparent)]
    Certificate(#[from] tls::TlsError),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error("no source of randomness: {0}")]
    Randomness(getrandom::Error),
    #[error("churnguard failed to judge the writes; this is a bug")]
    Internal(#[from] JoinError),
}

/// A running proxy. Dropping it closes the port and removes the kubeconfig.
pub struct Trace {
    kubeconfig: NamedTempFile,
    proxy: AbortOnDropHandle<()>,
    queue: ExchangeSender,
    judge: JoinHandle<Replay>,
    traffic: SharedTraffic,
}

/// What a trace saw.
pub struct Traced {
    pub replay: Replay,
    pub traffic: Traffic,
    pub end: Timestamp,
}

impl Trace {
    /// `notify` hears of each finding when it is raised.
    pub async fn start(
        cluster: kube::Config,
        new_client: NewClient,
        engine: Engine,
        notify: impl FnMut(&Notice) + Send + 'static,
    ) -> Result<Self, TraceError> {
        let namespace = cluster.default_namespace.clone();
        let upstream = Upstream::connect(cluster, new_client).await?;
        let listener = TcpListener::bind((LOOPBACK, 0)).await.map_err(TraceError::Listen)?;
        let address = listener.local_addr().map_err(TraceError::Listen)?;

        let schedule = rotation::Schedule { host: LOOPBACK.to_string(), period: rotation::LONGEST_PERIOD };
        let keyring = schedule.renew(&rotation::Entries::new(), Timestamp::now())?;
        let certificate = Arc::<tls::Resolver>::default();
        certificate.set(keyring.identity()?);
        let tls = certificate.acceptor()?;
        let mut token = [0; 32];
        getrandom::fill(&mut token).map_err(TraceError::Randomness)?;
        let token = URL_SAFE_NO_PAD.encode(token);
        let kubeconfig = kubeconfig::write(address, &keyring.bundle(), &token, &namespace)
            .map_err(TraceError::Kubeconfig)?;

        let ((queue, exchanges), traffic) = (queue::channel(), SharedTraffic::default());
        let proxy = Proxy {
            tls,
            token,
            upstream,
            config: engine.config(),
            queue: queue.clone(),
            traffic: traffic.clone(),
        };
        let mut judge = ExchangeJudge::new(engine, traffic.clone(), notify);
        let judge = tokio::task::spawn_blocking(move || {
            exchanges.for_each(|exchange| judge.add(&exchange));
            judge.replay
        });
        Ok(Self {
            kubeconfig,
            proxy: AbortOnDropHandle::new(tokio::spawn(proxy.serve(listener))),
            queue,
            judge,
            traffic,
        })
    }

    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// Stops the proxy, and waits until all that it captured has been judged.
    pub async fn finish(self) -> Result<Traced, TraceError> {
        drop((self.proxy, self.kubeconfig));
        self.queue.close();
        let replay = self.judge.await?;
        Ok(Traced { replay, traffic: self.traffic.lock().clone(), end: self.queue.now() })
    }
}
