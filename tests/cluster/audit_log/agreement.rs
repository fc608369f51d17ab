//! The guard watches a scenario live, `scan` reads its log afterwards, and both must say the same.

use serde_json::{Value, json};

use super::lines;
use crate::cases::expect::{agreed, gone, settled};
use crate::harness::objects::{self, config_map, secret, with, with_container};
use crate::harness::{Actor, Namespace, Style, faults};

async fn agree(namespace: &Namespace<'_>, actors: &[&Actor], expected: &[&str]) {
    assert_eq!(lines(&agreed(namespace, actors).await.scanned), expected);
}

async fn start(name: &str) -> (Namespace<'static>, Actor) {
    let namespace = Namespace::shared(name, "").await;
    let operator = namespace.controller("operator").await;
    (namespace, operator)
}

#[tokio::test]
async fn recreations_of_every_shape() {
    let (namespace, operator) = start("scan-recreate").await;
    operator.create(&objects::route("sibling")).await.unwrap();
    faults::recreate_route(&operator, 4).await;
    let node_port = with(&objects::service("ports"), json!({"spec": {"type": "NodePort"}}));
    let held = json!({"metadata": {"finalizers": ["example.test/hold"]}});
    let held = with(&objects::widget("held"), held);
    let swept = with(&config_map("swept", ""), json!({"metadata": {"labels": {"old": "yes"}}}));
    for _ in 0..=3 {
        for object in [&node_port, &secret("key", "same"), &objects::deployment("web")] {
            faults::recreate(&operator, object).await.unwrap();
        }
        operator.delete_all(&swept, "old=yes").await.unwrap();
        operator.create(&swept).await.unwrap();

        operator.apply(&held).await.unwrap();
        operator.delete(&held).await.unwrap();
        let release = json!({"metadata": {"finalizers": null}});
        operator.patch(&held, "", release).await.unwrap();
        gone(&operator, &held).await;
    }
    let expected = [
        "recreate x3 operator held",
        "recreate x3 operator key",
        "recreate x3 operator ports",
        "recreate x3 operator swept",
        "recreate x3 operator web",
        "recreate x4 operator ignition-server",
    ];
    agree(&namespace, &[&operator], &expected).await;
}

#[tokio::test]
async fn no_ops_and_cosmetic_writes_in_every_style() {
    let (namespace, operator) = start("scan-no-op").await;
    let console = objects::deployment("console");
    operator.create(&console).await.unwrap();
    settled(&operator, &console).await;
    let (settings, cart) = (config_map("settings", "same"), objects::widget("cart"));
    operator.apply(&settings).await.unwrap();
    operator.create(&cart).await.unwrap();
    let role = |tick| {
        let grant = |resource| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]});
        let shuffled = faults::shuffled(["pods", "secrets", "services", "nodes"], tick).map(grant);
        let role = objects::named("rbac.authorization.k8s.io/v1", "Role", "reader");
        with(&role, json!({"rules": shuffled}))
    };
    operator.create(&role(0)).await.unwrap();
    for tick in 1..=7 {
        faults::overwrite(&operator, &console).await.unwrap();
        operator.apply(&settings).await.unwrap();
        let status = faults::ready_at(&cart, tick);
        faults::write(&operator, Style::Put, "status", &status).await.unwrap();
        operator.patch(&role(0), "", role(tick)).await.unwrap();
    }
    let expected = [
        "cosmetic x6 operator cart",
        "cosmetic x7 operator reader",
        "no_op x7 operator console",
        "no_op x7 operator settings",
    ];
    agree(&namespace, &[&operator], &expected).await;
}

#[tokio::test]
async fn fights_over_an_image_and_through_scale() {
    let (namespace, operator) = start("scan-fight").await;
    let rival = namespace.controller("rival").await;
    let app = |image| with_container(&objects::deployment_config("app"), json!({"image": image}));
    let web = with(&objects::deployment("web"), json!({"spec": {"replicas": 1}}));
    operator.create(&web).await.unwrap();
    operator.apply(&app("example.test/app:1")).await.unwrap();
    for _ in 0..3 {
        faults::overwrite(&rival, &app("example.test/app:2")).await.unwrap();
        operator.apply(&app("example.test/app:1")).await.unwrap();
        settled(&operator, &web).await;
        rival.patch(&web, "scale", json!({"spec": {"replicas": 2}})).await.unwrap();
        settled(&operator, &web).await;
        faults::overwrite(&operator, &web).await.unwrap();
    }
    let expected = ["fight x6 operator app", "fight x6 operator web"];
    agree(&namespace, &[&operator, &rival], &expected).await;
}

#[tokio::test]
async fn a_runaway_owner() {
    let (namespace, operator) = start("scan-runaway").await;
    let owner = operator.create(&objects::widget("backup")).await.unwrap();
    let child = json!({"metadata": {"name": null, "generateName": "backup-"}});
    let child = with(&objects::owned_by(&config_map("any", "same"), &owner), child);
    for _ in 0..=30 {
        operator.create(&child).await.unwrap();
    }
    agree(&namespace, &[&operator], &["runaway x30 operator backup"]).await;
}

#[tokio::test]
async fn hot_secrets_and_no_output_that_shows_them() {
    const MARK: &str = "PLANTEDSECRET";
    let (namespace, operator) = start("scan-hot").await;
    let value = |tick: u64| format!("{MARK}-{tick}");
    for tick in 0..=21 {
        faults::recreate(&operator, &secret("fresh", &value(tick))).await.unwrap();
    }
    let flipping = |tick: u64| {
        let env = json!({"env": [{"name": "PASSWORD", "value": value(tick % 2)}]});
        with_container(&objects::deployment_config("flipping"), env)
    };
    for tick in 0..=8 {
        operator.apply(&flipping(tick)).await.unwrap();
    }
    agree(&namespace, &[&operator], &["hot x21 operator fresh", "hot x8 operator flipping"]).await;

    let log = namespace.audit_log(&[&operator]).await;
    let (logged, encoded) = (std::fs::read_to_string(&log).unwrap(), "UExBTlRFRFNFQ1JFV");
    assert!(logged.contains(MARK) && logged.contains(encoded));
    for format in ["text", "json", "markdown", "html", "junit"] {
        let args = ["scan", log.to_str().unwrap(), "-o", format];
        let output = namespace.plane.churnguard(&args).await.ok();
        assert!(output.contains("data.password"), "{output}");
        assert!(!output.contains(MARK) && !output.contains(encoded), "{output}");
    }
}

#[tokio::test]
async fn healthy_writers_and_dry_runs_are_quiet() {
    let (namespace, operator) = start("scan-quiet").await;
    let differ = namespace.controller("differ").await.dry_running();
    let web = objects::deployment("web");
    operator.apply(&web).await.unwrap();
    let immutable = |tick: u64| with(&config_map("frozen", &tick.to_string()), json!({"immutable": true}));
    for tick in 0..8 {
        differ.apply(&web).await.unwrap();
        differ.delete(&web).await.unwrap();
        faults::recreate(&operator, &immutable(tick)).await.unwrap();
        let replicas: Value = json!({"spec": {"replicas": tick}});
        operator.patch(&web, "scale", replicas).await.unwrap();
    }
    settled(&operator, &web).await;
    agree(&namespace, &[&operator, &differ], &[]).await;
}
