//! The fields behind a no-op, as far as the log has what was sent.

use hyper::Method;
use serde_json::{Value, json};

use super::{lines, scan};
use crate::harness::exports::Export;
use crate::harness::objects::{config_map, deployment, service, with, with_container};
use crate::harness::{Finding, Mutator, Namespace, Report, Style};

/// Field, mismatch and webhook of each suspect of the finding on `object`.
fn suspects(findings: &[Finding], object: &str) -> Vec<String> {
    let finding = findings.iter().find(|it| it.objects == [object]).unwrap();
    let line = |suspect: &Value| {
        let parts = ["field", "mismatch", "webhook"].into_iter().filter_map(|key| suspect[key].as_str());
        parts.collect::<Vec<_>>().join(" ")
    };
    finding.rest["suspects"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn patches_applies_addresses_and_a_webhook_that_restores_a_field() {
    let namespace = Namespace::shared("scan-suspects", "").await;
    let restore = |object: &mut Value| object["data"]["injected"] = "yes".into();
    let _mutator = Mutator::start(&namespace, &config_map("any", ""), restore).await;
    let mut actors = Vec::new();
    for name in ["applier", "patcher", "json-patcher", "addresser", "remover"] {
        actors.push(namespace.controller(name).await);
    }
    let [applier, patcher, json_patcher, addresser, remover] = &actors[..] else { panic!() };
    let sized = |name| {
        let workload =
            with_container(&deployment(name), json!({"resources": {"limits": {"memory": "2048Mi"}}}));
        with(&workload, json!({"spec": {"replicas": 0, "paused": true}}))
    };
    let limit = "/spec/template/spec/containers/0/resources/limits/memory";
    let json_patch = json!([{"op": "replace", "path": limit, "value": "2048Mi"}]);
    let path = format!("/apis/apps/v1/namespaces/{}/deployments/json-patched", namespace.name);
    applier.apply(&sized("applied")).await.unwrap();
    patcher.create(&sized("patched")).await.unwrap();
    json_patcher.create(&sized("json-patched")).await.unwrap();
    addresser.create(&service("addressed")).await.unwrap();
    remover.create(&config_map("restored", "")).await.unwrap();
    for _ in 0..8 {
        applier.apply(&sized("applied")).await.unwrap();
        patcher.update(Style::StrategicPatch, "", &sized("patched")).await.unwrap();
        json_patcher.write(Method::PATCH, &path, "application/json-patch+json", &json_patch).await.unwrap();
        addresser.replace(&service("addressed")).await.unwrap();
        remover.replace(&config_map("restored", "")).await.unwrap();
    }

    let actors: Vec<_> = actors.iter().collect();
    let findings = scan(&namespace, &actors).await;
    let log = namespace.audit_log(&actors).await;
    std::fs::write(&log, Export::GkeArray.of(&std::fs::read_to_string(&log).unwrap(), "one")).unwrap();
    let of_gke = namespace.plane.churnguard(&["scan", log.to_str().unwrap(), "-o", "json"]).await;
    for findings in [findings, Report::parse(&of_gke.ok()).findings] {
        assert_eq!(findings.iter().filter(|it| it.kind == "no_op").count(), 5, "{:?}", lines(&findings));
        let memory = "spec.template.spec.containers[name=app].resources.limits.memory respelled";
        for object in ["applied", "patched", "json-patched"] {
            assert_eq!(suspects(&findings, object), [memory], "{object}");
        }
        assert!(suspects(&findings, "addressed").contains(&"spec.clusterIP left_out".to_owned()));
        assert_eq!(suspects(&findings, "restored"), ["data.injected left_out mutator.example.test"]);
    }
}
