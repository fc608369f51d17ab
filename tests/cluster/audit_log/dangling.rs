//! An uninstall that removes a Service and leaves what points to it.

use std::time::Duration;

use serde_json::json;

use crate::harness::objects::{config_map, named, service, with};
use crate::harness::{Plane, Report, eventually};

#[tokio::test]
async fn an_api_service_is_left_behind() {
    let plane = Plane::builder().audit("RequestResponse").start().await;
    let admin = plane.admin().await.within("kube-system");
    for name in ["left", "tidy"] {
        let group = format!("{name}.example.test");
        let spec = json!({"spec": {
            "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 10,
            "insecureSkipTLSVerify": true, "service": {"namespace": "kube-system", "name": name},
        }});
        let api = named("apiregistration.k8s.io/v1", "APIService", &format!("v1.{group}"));
        // With no port to call, the API server never tries to reach it.
        let headless = json!({"spec": {"clusterIP": "None", "ports": null}});
        admin.create(&with(&service(name), headless)).await.unwrap();
        admin.create(&with(&api, spec)).await.unwrap();
        admin.delete(&service(name)).await.unwrap();
        if name == "tidy" {
            admin.delete(&api).await.unwrap();
        }
    }

    // The log must run on past the grace that an uninstall gets.
    tokio::time::sleep(Duration::from_secs(6)).await;
    admin.create(&config_map("later", "")).await.unwrap();
    let log = plane.audit_log();
    let args = ["scan", log.to_str().unwrap(), "-o", "json", "--kind", "dangling"];
    let findings = eventually("a finding", async || {
        let mut findings = Report::parse(&plane.churnguard(&args).await.ok()).findings;
        findings.retain(|finding| finding.rest["ended"] == false);
        (!findings.is_empty()).then_some(findings)
    })
    .await;
    let found: Vec<_> = findings.iter().map(|it| (&*it.objects[0], &*it.fields[0])).collect();
    assert_eq!(found, [("v1.left.example.test", "spec.service")]);
}
