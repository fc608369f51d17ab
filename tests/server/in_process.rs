//! The library's webhook and port, put together in this process.

use std::{fs, net::Ipv4Addr, path::Path, sync::Arc};

use churnguard::{
    cli::serve::listen::ListenAddress,
    engine::Engine,
    policy::Config,
    server::{Control, Metrics, Webhook, body::Budget, port::Port},
    tls::{Resolver, files},
};
use churnguard_harness::webhook::Endpoint;
use tokio::sync::mpsc;

/// A webhook whose notices go nowhere.
pub fn webhook(config: &str) -> Webhook {
    Webhook {
        engine: Arc::new(Engine::new(Config::parse(config).unwrap(), [7; 16])),
        metrics: Metrics::new(),
        control: Arc::default(),
        notices: mpsc::channel(1).0,
        replica: "test".into(),
        budget: Budget::default(),
    }
}

/// A free port with a new certificate, which is left in `certs`.
pub fn secure_port(certs: &Path, control: Arc<Control>) -> (Port, Endpoint) {
    let listener = ListenAddress::One((Ipv4Addr::LOCALHOST, 0).into()).bind().unwrap();
    let address = listener.local_addr().unwrap();
    files::ensure(certs, address.ip(), jiff::Timestamp::now()).unwrap();
    let resolver = Arc::<Resolver>::default();
    resolver.set(files::PemFiles::read(certs).unwrap().identity().unwrap());
    let trusted = fs::read(files::certificate_path(certs)).unwrap();
    let port = Port::secure(listener, resolver.acceptor().unwrap(), control, &Metrics::new());
    (port, Endpoint::new(address, &trusted))
}
