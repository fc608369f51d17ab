//! Whom the proxy admits, and the user's credentials that it carries.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use super::{Tracing, send};
use crate::harness::*;

fn read(kubeconfig: &Path) -> Value {
    serde_json::from_slice(&fs::read(kubeconfig).unwrap()).unwrap()
}

fn token_of(kubeconfig: &Path) -> String {
    read(kubeconfig)["users"][0]["user"]["token"].as_str().unwrap().into()
}

fn plugin_that_prints(file: &Path) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [file], "interactiveMode": "Never",
    }})
}

async fn user_behind(actor: &Actor) -> Outcome<String> {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let answer = actor.write(hyper::Method::POST, path, "application/json", &review).await?;
    Ok(answer["status"]["userInfo"]["username"].as_str().unwrap().into())
}

#[tokio::test]
async fn only_its_own_token_is_admitted_and_its_kubeconfig_has_no_real_credential() {
    let (namespace, tracing, operator) = Tracing::in_namespace("trace-token").await;
    let (real, own) = (token_of(namespace.plane.kubeconfig()), token_of(&tracing.kubeconfig));
    assert_eq!(fs::metadata(&tracing.kubeconfig).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!fs::read_to_string(&tracing.kubeconfig).unwrap().contains(&real));
    assert_eq!(user_behind(&operator).await.unwrap(), "admin");

    for user in [json!({}), json!({"token": own[1..]}), json!({"token": real})] {
        let (mut kubeconfig, path) = (read(&tracing.kubeconfig), scratch("other").join("kubeconfig"));
        kubeconfig["users"][0]["user"] = user;
        fs::write(&path, kubeconfig.to_string()).unwrap();
        let refusal = user_behind(&Actor::connect(&path, "other").await).await.unwrap_err();
        assert!(refusal.code == 401 && refusal.message.starts_with("churnguard trace"), "{refusal:?}");
    }
    let (kubeconfig, ended) = (tracing.kubeconfig.clone(), tracing.stop().await);
    assert!(ended.printed.contains("3 requests lacked the proxy's token"), "{}", ended.printed);
    assert!(!kubeconfig.exists() && !ended.printed.contains(&own) && !ended.printed.contains(&real));
}

#[tokio::test]
async fn it_needs_no_rights_and_gives_none() {
    let namespace = Namespace::shared("trace-rights", "").await;
    let powerless = namespace.plane.powerless("trace-rights", "powerless").await;
    let tracing = Tracing::start(&powerless.kubeconfig, &[]).await;
    let operator = tracing.client("operator").await.within("trace-rights");
    assert_eq!(operator.create(&objects::config_map("a", "b")).await.unwrap_err().code, 403);
    assert_eq!(send(&operator, "GET /version", &[("impersonate-user", "admin")], "").await.status(), 403);
    tracing.stop().await.assert_quiet();
}

#[tokio::test]
async fn a_plugins_token_is_renewed_when_it_expires_or_is_refused() {
    let namespace = Namespace::shared("trace-renewal", "").await;
    let (plane, file) = (namespace.plane, scratch("plugin").join("credential"));
    let plugin = plugin_that_prints(&file);
    let issue = |token: &str, expiry: Option<String>| {
        fs::write(&file, json!({"status": {"token": token, "expirationTimestamp": expiry}}).to_string())
            .unwrap();
    };
    let admin = token_of(plane.kubeconfig());
    let account = plane.powerless("trace-renewal", "first").await;

    let soon = Some((jiff::Timestamp::now() + std::time::Duration::from_secs(1)).to_string());
    issue(&token_of(&account.kubeconfig), soon.clone());
    let tracing = Tracing::start(&plane.kubeconfig_with(&plugin), &[]).await;
    let operator = tracing.client("operator").await;
    assert_eq!(user_behind(&operator).await.unwrap(), account.name);
    issue(&admin, soon);
    assert_eq!(user_behind(&operator).await.unwrap(), "admin");
    fs::write(&file, r#"{"status": {"token": "hunter2", ]"#).unwrap();
    let failure = user_behind(&operator).await.unwrap_err();
    assert!(failure.code == 502 && failure.message.contains("cannot get credentials"), "{failure:?}");
    assert!(!failure.message.contains("hunter2"));
    let ended = tracing.stop().await;
    assert!(ended.code == Some(2) && ended.printed.contains("did not get through"), "{}", ended.printed);

    issue("revoked", None);
    let tracing = Tracing::start(&plane.kubeconfig_with(&plugin), &[]).await;
    let operator = tracing.client("operator").await;
    issue(&admin, None);
    assert_eq!(user_behind(&operator).await.unwrap_err().code, 401);
    assert_eq!(eventually("a new token", async || user_behind(&operator).await.ok()).await, "admin");
}

#[tokio::test]
async fn a_token_file_may_end_in_a_newline_and_is_read_again_when_refused() {
    let (plane, file) = (&shared().await.plane, scratch("token").join("token"));
    fs::write(&file, "revoked\n").unwrap();
    let tracing = Tracing::start(&plane.kubeconfig_with(&json!({"tokenFile": file})), &[]).await;
    let operator = tracing.client("operator").await;
    fs::write(&file, token_of(plane.kubeconfig()) + "\r\n").unwrap();
    assert_eq!(user_behind(&operator).await.unwrap_err().code, 401);
    assert_eq!(eventually("a new token", async || user_behind(&operator).await.ok()).await, "admin");
    tracing.stop().await.assert_quiet();
}

#[tokio::test]
async fn a_client_certificate_is_carried_and_renewed_before_it_expires() {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    let dir = scratch("client-ca");
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    fs::write(dir.join("ca.crt"), ca.pem()).unwrap();
    let issue = |user: &str| {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, user);
        let status = json!({
            "clientCertificateData": params.signed_by(&key, &ca).unwrap().pem(), "clientKeyData": key.serialize_pem(),
            "expirationTimestamp": (jiff::Timestamp::now() + std::time::Duration::from_secs(5)).to_string(),
        });
        fs::write(dir.join("credential"), json!({"status": status}).to_string()).unwrap();
    };
    let plane =
        Plane::builder().api_server_arg(&format!("--client-ca-file={}/ca.crt", dir.display())).start().await;

    issue("first");
    let tracing =
        Tracing::start(&plane.kubeconfig_with(&plugin_that_prints(&dir.join("credential"))), &[]).await;
    let operator = tracing.client("operator").await;
    assert_eq!(user_behind(&operator).await.unwrap(), "first");
    issue("second");
    eventually_eq("the user", "second", async || user_behind(&operator).await.unwrap()).await;
}
