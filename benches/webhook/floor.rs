//! The baseline: the guard's own runtime, TLS and HTTP, only reading each body and allowing it.

use std::{env, net::Ipv4Addr, path::Path, process::Command, sync::Arc};

use churnguard::{
    cli::serve::listen::Address,
    server::{
        Metrics,
        body::Budget,
        port::{self, Port, Response, Site},
    },
    tls::{Resolver, files},
};
use churnguard_harness::{scratch, webhook::Server};
use hyper::{Request, StatusCode, body::Incoming};
use serde_json::json;
use tokio_util::sync::CancellationToken;

/// Makes this program the floor, so that it has a process of its own to be measured.
pub const ARGUMENT: &str = "be-the-floor";

struct Floor(Budget);

impl Site for Floor {
    type Route = ();

    fn route(&self, _: &str) -> Option<()> {
        Some(())
    }

    async fn respond(&self, (): (), request: Request<Incoming>) -> Response {
        const BEFORE_UID: &[u8] =
            br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":""#;
        let (body, _) = self.0.read(request.into_body()).await;
        let answer = [
            br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":""#,
            &body.bytes()[BEFORE_UID.len()..][..36],
            br#"","allowed":true}}"#,
        ];
        port::response(StatusCode::OK, "application/json", answer.concat().into())
    }
}

pub async fn serve() {
    let listener = Address::One((Ipv4Addr::LOCALHOST, 0).into()).bind().unwrap();
    let (address, certs) = (listener.local_addr().unwrap(), Path::new("certs"));
    files::ensure(certs, address.ip(), jiff::Timestamp::now()).unwrap();
    let resolver = Arc::<Resolver>::default();
    resolver.set(files::Pair::read(certs).unwrap().identity().unwrap());
    let port = Port::secure(listener, resolver.acceptor().unwrap(), &Metrics::new());
    println!("{}", json!({"message": "listening", "webhook": address, "metrics": address}));
    println!("{}", json!({"message": "ready"}));
    let serving = port.serve(Floor(Budget::default()), CancellationToken::new());
    tokio::spawn(serving).await.unwrap();
}

pub async fn start() -> Server {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg(ARGUMENT);
    Server::run(command, scratch("floor")).await
}
