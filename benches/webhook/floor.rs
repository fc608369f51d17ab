//! The baseline: the guard's own runtime, TLS and HTTP, only reading each body and allowing it.

use std::{env, path::Path, process::Command};

use churnguard::server::{
    body::Budget,
    port::{self, Response, Site},
};
use hyper::{Request, StatusCode, body::Incoming};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    harness::scratch,
    support::{Server, in_process},
};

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
    let (port, endpoint) = in_process::secure_port(Path::new("certs"));
    let address = endpoint.address;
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
