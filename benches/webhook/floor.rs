//! The baseline: the guard's own runtime, TLS and HTTP, only reading each body and allowing it.

use std::{env, net::Ipv4Addr, path::Path, process::Command, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    response::Response,
};
use churnguard::{
    cli::serve::listen::ListenAddress,
    server::{Control, Metrics, body::Budget, connections, port::Port, response},
    tls::{Resolver, files},
};
use churnguard_harness::{scratch, webhook::Server};
use hyper::StatusCode;
use serde_json::json;
use tokio_util::sync::CancellationToken;

/// Makes this program the floor, so that it has a process of its own to be measured.
pub const ARGUMENT: &str = "be-the-floor";

async fn allow(State(budget): State<Arc<Budget>>, request: Request) -> Response {
    const BEFORE_UID: &[u8] =
        br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":""#;
    connections::note_served(&request);
    let (body, _) = budget.read(request.into_body()).await;
    let answer = [
        br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":""#,
        &body.bytes()[BEFORE_UID.len()..][..36],
        br#"","allowed":true}}"#,
    ];
    response::of_type(StatusCode::OK, "application/json", answer.concat())
}

pub async fn serve() {
    let listener = ListenAddress::One((Ipv4Addr::LOCALHOST, 0).into()).bind().unwrap();
    let (address, certs) = (listener.local_addr().unwrap(), Path::new("certs"));
    files::ensure(certs, address.ip(), jiff::Timestamp::now()).unwrap();
    let resolver = Arc::<Resolver>::default();
    resolver.set(files::PemFiles::read(certs).unwrap().identity().unwrap());
    let control = Arc::<Control>::default();
    control.open(None);
    let port = Port::secure(listener, resolver.acceptor().unwrap(), control, &Metrics::new());
    println!("{}", json!({"message": "listening", "webhook": address, "metrics": address}));
    println!("{}", json!({"message": "ready"}));
    let serving =
        port.serve(Router::new().fallback(allow).with_state(Arc::default()), CancellationToken::new());
    tokio::spawn(serving).await.unwrap();
}

pub async fn start() -> Server {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg(ARGUMENT);
    Server::run(command, scratch("floor")).await
}
