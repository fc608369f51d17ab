//! Churn that is too slow for a burst, and goes on for hours. Here the hours are configured down to seconds.

use std::time::Duration;

use serde_json::json;

use super::expect::{Agreed, line};
use crate::harness::{
    Plane, Report, faults,
    objects::{self, secret, widget, with},
};

const CONFIG: &str = "thresholds: {findings: {steady: {count: 10, within: 3m}}}";

#[tokio::test]
async fn fresh_values_that_nothing_asked_for_are_found_and_progress_is_not() {
    let plane = Plane::builder().audit("RequestResponse").start().await;
    plane.install_custom_kinds().await;
    let guard = plane.guard().config(CONFIG).start().await;
    guard.extend_timeouts().await;
    let namespace = plane.namespace("steady", "").await;
    let operator = namespace.controller("operator").await;
    let source = operator.create(&widget("source")).await.unwrap();

    for tick in 0..=18_u64 {
        operator.apply(&secret("htpasswd", &format!("$2y${}", faults::fresh(tick)))).await.unwrap();
        // Any faster, and a time would be taken for one that its own watch event moves.
        if tick % 3 == 0 {
            operator
                .patch(&source, "status", json!({"status": {"refreshTime": faults::time(tick * 15)}}))
                .await
                .unwrap();
        }
        let counter = json!({"metadata": {"annotations": {"example.test/generation": tick.to_string()}}});
        operator
            .apply(&with(&objects::deployment("kafka"), json!({"spec": {"template": counter}})))
            .await
            .unwrap();

        // These are as meant: a cursor, and a token that is renewed with its expiry.
        operator.apply(&objects::config_map("cursor", &(tick * 100).to_string())).await.unwrap();
        let token = json!({"stringData": {"expiresAt": faults::time(tick * 3600)}});
        operator.apply(&with(&secret("token", &format!("token-{tick}")), token)).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    let log = namespace.audit_log(&[&operator]).await;
    let config = guard.dir.join("config.yaml");
    let args = ["scan", log.to_str().unwrap(), "--config", config.to_str().unwrap(), "-o", "json"];
    let scanned = Report::parse(&plane.churnguard(&args).await.ok()).findings;
    let both = Agreed::new(guard.current_report().await.within("steady"), scanned);
    let worth_a_look = both.live.iter().filter(|finding| finding.rest["severity"] != "low");
    let mut found: Vec<_> = worth_a_look.map(|it| format!("{}: {}", line(it), it.rest["severity"])).collect();
    found.sort();
    let expected = [
        r#"hot x18 by operator on deployments.apps kafka at spec.template.metadata.annotations["example.test/generation"]: "high""#,
        r#"hot x18 by operator on secrets htpasswd at data.password: "medium""#,
    ];
    assert_eq!(found, expected);
}
