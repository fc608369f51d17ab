//! The Helm chart as Helm renders it, and the files made from it.

#![allow(clippy::unwrap_used, reason = "a broken helper fails the test")]

use std::{fs, path::Path, process::Command};

use churnguard::policy::{Config, Mode};
use churnguard_harness::{Ran, run, scratch, tools};
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

async fn template(values: &str) -> Ran {
    let file = scratch("chart").join("values.yaml");
    fs::write(&file, values).unwrap();
    let mut helm = Command::new(tools::kubernetes("helm"));
    helm.current_dir(ROOT).args(["template", "churnguard", "manifests/chart", "-n", "guard", "-f"]).arg(file);
    run(helm).await
}

struct Rendered(Vec<Value>);

impl Rendered {
    async fn with(values: &str) -> Self {
        Self(serde_saphyr::from_multiple(&template(values).await.ok()).unwrap())
    }

    fn get(&self, kind: &str, name: &str) -> &Value {
        let wanted = |it: &&Value| it["kind"] == kind && it["metadata"]["name"] == name;
        self.0.iter().find(wanted).unwrap()
    }

    fn pod(&self) -> &Value {
        &self.get("Deployment", "churnguard")["spec"]["template"]["spec"]
    }

    fn config(&self) -> Config {
        let template = &self.get("Deployment", "churnguard")["spec"]["template"];
        let text = &template["metadata"]["annotations"]["churnguard.dev/config"];
        Config::parse(text.as_str().unwrap()).unwrap()
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

const EVERYTHING: &str = "
image: {repository: registry.example/guard, tag: 20240101}
imagePullSecrets: [{name: pull}]
hostNetwork: true
ports: {webhook: 10250}
priorityClassName: important
tolerations: [{operator: Exists}]
podLabels: {team: platform}
certificate: {source: cert-manager}
networkPolicy: {enabled: true, metricsFrom: [{podSelector: {}}]}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
alerts: {enabled: true}
dashboard: {enabled: true}
";

#[tokio::test]
async fn install_yaml_is_what_the_chart_renders() {
    let mut script = Command::new(Path::new(ROOT).join("scripts/manifests"));
    script.arg("--print");
    let current = run(script).await.ok() == read("manifests/install.yaml");
    assert!(current, "run scripts/manifests");
}

#[tokio::test]
async fn two_renders_are_identical_and_have_no_hooks() {
    let first = template(EVERYTHING).await.ok();
    assert_eq!(first, template(EVERYTHING).await.ok());
    assert!(!first.contains("helm.sh/hook") && !first.contains("runAsUser"));
}

#[tokio::test]
async fn the_defaults_are_the_programs_own() {
    assert_eq!(Rendered::with("").await.config(), Config::default());
    let chart: Value = serde_saphyr::from_str(&read("manifests/chart/Chart.yaml")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn values_become_the_configuration() {
    let shared = "
mode: off
memoryMiB: 24
rules: [{namespace: 'team-*', mode: enforce}, {name: heartbeat, mode: off}, {kind: hot, field: data, mode: off}]
thresholds: {breakers: {openFor: 10s}}
";
    let values = format!("{shared}watch: {{secrets: false, excludeResources: [pods]}}");
    let file = format!("{shared}watch: {{excludeResources: [pods, secrets]}}");
    let config = Rendered::with(&values).await.config();
    assert_eq!(config, Config::parse(&file).unwrap());
    assert_eq!(config.mode, Mode::Off);
}

#[tokio::test]
async fn values_reach_the_objects() {
    let all = Rendered::with(EVERYTHING).await;
    let (pod, container) = (all.pod(), &all.pod()["containers"][0]);
    assert_eq!(container["image"], "registry.example/guard:20240101");
    assert!(container["args"].as_array().unwrap().contains(&json!("--listen=:10250")));
    assert_eq!(pod["hostNetwork"], true);
    assert_eq!(pod["priorityClassName"], "important");
    assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "pull"}]));
    assert_eq!(
        all.get("NetworkPolicy", "churnguard")["spec"]["ingress"],
        json!([
            {"ports": [{"port": 10250, "protocol": "TCP"}]},
            {"ports": [{"port": 8080, "protocol": "TCP"}], "from": [{"podSelector": {}}]},
        ])
    );
    let issuer = &all.get("Certificate", "churnguard")["spec"]["issuerRef"]["name"];
    assert_eq!(all.get("Issuer", issuer.as_str().unwrap())["spec"], json!({"selfSigned": {}}));

    let monitor = all.get("ServiceMonitor", "churnguard");
    let scraped = &all.get("Service", "churnguard-metrics")["metadata"]["labels"];
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], *scraped);
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
    let alerts: Value = serde_saphyr::from_str(&read("manifests/chart/files/alerts.yaml")).unwrap();
    assert_eq!(all.get("PrometheusRule", "churnguard")["spec"], alerts);
    let dashboard = &all.get("ConfigMap", "churnguard-dashboard")["data"]["churnguard.json"];
    assert_eq!(*dashboard, read("manifests/chart/files/dashboard.json"));
}

#[tokio::test]
async fn a_wrong_value_is_refused_by_name() {
    for (values, named) in [
        ("mode: block", "mode"),
        ("replica: 3", "replica"),
        ("rules: [{nmae: x, mode: audit}]", "nmae"),
        ("watch: {namespaces: ['team-*']}", "namespaces"),
        ("ports: {webhook: 443}", "webhook"),
        ("ports: {webhook: 8080}", "must differ"),
        ("memoryMiB: 512", "96Mi"),
        ("podLabels: {churnguard.dev/active: 'true'}", "podLabels"),
        ("certificate: {rotateEvery: 8760h}", "rotateEvery"),
        ("certificate: {issuerRef: {kind: Issuer}}", "issuerRef"),
        ("certificate: {source: secret}", "secretName"),
        ("certificate: {source: secret, secretName: churnguard}", "secretName"),
    ] {
        let ran = template(values).await;
        assert!(ran.code != Some(0) && ran.stderr.contains(named), "{values}: {ran:?}");
    }
}
