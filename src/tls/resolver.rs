//! Holds the current certificate, and hands it to each new handshake.

use std::sync::Arc;

use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::identity::Identity;

/// Starts empty, and fails handshakes until it is given a certificate.
#[derive(Debug, Default)]
pub struct Resolver {
    current: watch::Sender<Option<Arc<Identity>>>,
}

impl Resolver {
    /// Swaps certificate and key together. Open connections carry on.
    pub fn set(&self, identity: Identity) {
        self.current.send_replace(Some(Arc::new(identity)));
    }

    pub fn current(&self) -> Option<Arc<Identity>> {
        self.current.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Option<Arc<Identity>>> {
        self.current.subscribe()
    }

    /// A TLS server side that offers HTTP/2 and HTTP/1.1 with whatever certificate is current.
    pub fn acceptor(self: Arc<Self>) -> Result<TlsAcceptor, rustls::Error> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what kube uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current().map(|identity| identity.certified.clone())
    }
}
