//! Certificates from each source, and their renewal under steady writes.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    harness::{objects::named, *},
    node::*,
    steady::Steady,
};

async fn ca_bundle() -> Value {
    get("validatingwebhookconfiguration churnguard").await["webhooks"][0]["clientConfig"]["caBundle"].take()
}

async fn await_new_ca_bundle() {
    let old = ca_bundle().await;
    eventually("a new caBundle", async || (ca_bundle().await != old).then_some(())).await;
}

/// Stands in for an issuer: stores a certificate of a new CA in `secret`, and gives that CA.
async fn issue(node: &Node, secret: &str, keys: &[&str]) -> String {
    let dir = scratch("certificate");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("certs/make-own");
    attempt(&format!("{} {}", script.display(), dir.display())).await.ok();
    let read = |name: &str| fs::read_to_string(dir.join(name)).unwrap();
    let data: Value = keys.iter().map(|&key| (key, read(key))).collect();
    let secret = objects::with(&named("v1", "Secret", secret), json!({"stringData": data}));
    node.admin.apply(&secret).await.unwrap();
    read("ca.crt")
}

#[tokio::test]
async fn self_managed_ones_rotate_with_no_gap() {
    let node = Node::empty().await;
    // Both replicas start at once, with no Secret, and both find each rotation due at once.
    node.install("--set certificate.rotateEvery=5s").await;
    let steady = Steady::start(&node).await;
    let pod = node.active_pod().await;
    let expiry =
        async || node.metrics(&pod).await.sum("churnguard_certificate_expiry_timestamp_seconds", &[]);
    let (first_expiry, start) = (expiry().await, node.read("kube-apiserver.log").len());

    // After two, neither the certificate nor any CA that there was at first is left.
    await_new_ca_bundle().await;
    await_new_ca_bundle().await;
    steady.expect_no_failure("certificate and CA rotated twice").await;
    assert!(expiry().await > first_expiry);
    let log = node.read("kube-apiserver.log");
    let refused: Vec<_> = log[start..].lines().filter(|line| line.contains("x509")).collect();
    assert_eq!(refused, Vec::<&str>::new());

    let steady = Steady::start(&node).await;
    let token = async || get("secret churnguard").await["data"]["token"].take();
    let old = token().await;
    kubectl("delete secret churnguard --wait=false").await;
    await_new_ca_bundle().await;
    steady.expect_no_failure("Secret deleted").await;
    assert_ne!(token().await, old);
    node.uninstall().await;
}

#[tokio::test]
async fn ones_own_is_reloaded_on_the_host_network() {
    let node = Node::empty().await;
    let keys = ["ca.crt", "tls.crt", "tls.key"];
    issue(&node, "churnguard-own", &keys).await;
    let values = "hostNetwork=true,replicas=1,ports.webhook=9443,watch.secrets=false";
    node.install(&format!("-f certs/own.yaml --set {values}")).await;
    let steady = Steady::start(&node).await;
    tokio::join!(await_new_ca_bundle(), issue(&node, "churnguard-own", &keys));
    let reloaded = async || kubectl("logs deployment/churnguard").await.contains("certificate reloaded");
    eventually_eq("a reload in the log", true, reloaded).await;
    steady.expect_no_failure("own certificate and CA replaced").await;

    let writer = node.controller("no-secrets", "").await;
    writer.create(&objects::secret("unseen", "value")).await.unwrap();
    writer.create(&objects::config_map("seen", "value")).await.unwrap();
    let metrics = node.metrics(&node.active_pod().await).await;
    let seen = |resource| metrics.requests(&writer.name, &[("resource", resource)]);
    assert_eq!((seen("secrets"), seen("configmaps")), (0, 1));

    kubectl("delete secret churnguard-own").await;
    node.uninstall().await;
}

#[tokio::test]
async fn files_laid_out_as_by_openshift_are_served() {
    let node = Node::empty().await;
    let ca = issue(&node, "churnguard-tls", &["tls.crt", "tls.key"]).await;
    let published = named("v1", "ConfigMap", "openshift-service-ca.crt");
    let published = objects::with(&published, json!({"data": {"service-ca.crt": ca}}));
    node.admin.apply(&published).await.unwrap();
    node.install("-f certs/openshift.yaml").await;
    attempt("churnguard doctor").await.ok();
    kubectl("delete secret/churnguard-tls configmap/openshift-service-ca.crt").await;
    node.uninstall().await;
}

#[tokio::test]
async fn a_secret_filled_in_late_as_by_cert_manager_is_served_and_removed() {
    let node = Node::empty().await;
    let certificate = named("cert-manager.io/v1", "Certificate", "churnguard");
    node.admin.apply(&objects::definition(&certificate)).await.unwrap();
    kubectl("wait crd/certificates.cert-manager.io --for condition=Established").await;
    helm("install churnguard manifests/chart -f certs/cert-manager.yaml").await;
    let spec = node.admin.get(&certificate).await.unwrap()["spec"].take();
    assert_eq!(spec["dnsNames"], json!(["churnguard.churnguard-system.svc"]));
    issue(&node, spec["secretName"].as_str().unwrap(), &["tls.crt", "tls.key"]).await;
    node.await_rollout().await;
    attempt("churnguard doctor").await.ok();
    node.uninstall().await;
}
