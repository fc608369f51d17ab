//! The caller token, and closing the webhook when the Lease is lost.

use churnguard_harness::{scratch, webhook::sample};
use tokio_util::sync::CancellationToken;

use crate::in_process;

#[tokio::test(flavor = "multi_thread")]
async fn only_the_token_opens_the_webhook_and_closing_ends_every_connection() {
    let webhook = in_process::webhook("");
    let control = webhook.control.clone();
    let (port, endpoint) = in_process::secure_port(&scratch("certs"), control.clone());
    tokio::spawn(port.serve(webhook.router(), CancellationToken::new()));
    let review = sample("no-op-update");
    assert!(endpoint.try_connect().is_err());

    control.open(Some("c0ffee"));
    let mut client = endpoint.connect();
    assert_eq!(client.post("/validate", &review).status, 404);
    assert_eq!(client.post("/validate/c0ffee", &review).status, 200);

    control.close();
    assert!(client.is_hung_up_on());
    assert!(endpoint.try_connect().is_err());

    control.open(Some("decaf"));
    assert_eq!(endpoint.connect().post("/validate/c0ffee", &review).status, 404);
    assert_eq!(endpoint.connect().post("/validate/decaf", &review).status, 200);
}
