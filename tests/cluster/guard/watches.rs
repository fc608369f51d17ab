//! What only watches can show: references to Services that are gone, and fights over webhook configurations.

use churnguard::report::{Finding, FindingKind};
use serde_json::{Value, json};

use super::{calling, configuration, lists, stored_findings};
use crate::harness::*;

/// On a plane of its own, since a broken APIService holds up the deletion of every namespace.
#[tokio::test]
async fn case_d_a_removed_add_on_leaves_references_to_its_service() {
    let plane = Plane::start().await;
    let guard = plane.guard().start().await;
    guard.extend_timeouts().await;
    let admin = plane.namespace("add-on", "").await.admin;
    let nobody = Port::reserve();
    let service = objects::with(
        &objects::named("v1", "Service", "api"),
        json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}),
    );
    admin.create(&service).await.unwrap();
    let target = json!({"namespace": "add-on", "name": "api", "port": nobody.addr().port()});
    let api_service = objects::with(
        &objects::named("apiregistration.k8s.io/v1", "APIService", "v1.add-on.test"),
        json!({"spec": {
            "group": "add-on.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
            "service": target, "insecureSkipTLSVerify": true,
        }}),
    );
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": target}});
    let definition = objects::with(
        &objects::definition(&objects::widget("any")),
        json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
    );
    let hooks = calling(&configuration("Mutating", "add-on"), "add-on", "api");
    for object in [&api_service, &hooks, &definition] {
        admin.create(object).await.unwrap();
    }
    // The aggregated server has never answered, and its group is covered all the same.
    let covered = async || lists(&admin, "validate", "add-on.test/*").await;
    eventually_eq("the aggregated group", true, covered).await;
    let all = ["add-on", "v1.add-on.test", "widgets.example.test"];
    eventually("a warning on deleting the Service", async || {
        let uninstaller = plane.user("uninstaller").await.within("add-on");
        uninstaller.delete(&service).await.unwrap();
        if uninstaller.warnings().iter().any(|text| all.iter().any(|name| text.contains(name))) {
            return Some(());
        }
        // The watch had not brought the references yet.
        admin.create(&service).await.unwrap();
        None
    })
    .await;

    eventually_eq("dangling", all, async || dangling(&admin).await).await;
    let described = eventually("the Event", async || {
        let text = plane.kubectl(&["describe", "apiservice/v1.add-on.test"]).await.ok();
        text.contains("DanglingService").then_some(text)
    });
    assert!(described.await.contains("add-on/api"));

    admin.delete(&api_service).await.unwrap();
    eventually_eq("one mended", [all[0], all[2]], async || dangling(&admin).await).await;
    admin.create(&service).await.unwrap();
    eventually_eq("all mended", [""; 0], async || dangling(&admin).await).await;

    // The check ends long before the grace does.
    let kubectl = tools::kubernetes("kubectl");
    let delete = [
        "check",
        "--kind=dangling",
        "--",
        kubectl.to_str().unwrap(),
        "-n=add-on",
        "delete",
        "service/api",
        "--wait=false",
    ];
    let ran = plane.churnguard(&delete).await;
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert!(ran.stdout.contains("dangling"), "{ran:?}");
    let top = plane.churnguard(&["top"]).await.ok();
    assert!(top.contains("dangling") && !top.contains("0.000"), "{top}");

    let kept = guard.stop().await.findings.into_iter();
    assert_eq!(kept.filter(|found| found.kind == "dangling" && found.controller == "uninstaller").count(), 3);
}

/// The objects of the `dangling` findings that have not ended.
async fn dangling(admin: &Actor) -> Vec<String> {
    let findings = stored_findings(admin).await.into_iter();
    let ongoing = findings.filter(|found| found.kind == FindingKind::Dangling && !found.ended);
    let mut objects: Vec<_> = ongoing.flat_map(|found| found.objects).collect();
    objects.sort();
    objects
}

/// Lets two field managers overwrite a webhook's field in turn, and returns the fight and its sides.
async fn fight(name: &str, edit: impl Fn(&mut Value, bool)) -> (Finding, [String; 2]) {
    let admin = shared().await.plane.admin().await;
    let manager = |side: &str| admin.clone().managing_as(&format!("{name}-{side}"));
    let (operator, platform) = (manager("operator"), manager("platform"));
    let original = calling(&configuration("Validating", name), "default", "kubernetes");
    let mut stored = operator.create(&original).await.unwrap();
    for _ in 0..4 {
        for (actor, adds) in [(&platform, true), (&operator, false)] {
            edit(&mut stored["webhooks"][0], adds);
            stored = actor.replace(&stored).await.unwrap();
        }
    }
    let finding = eventually("the fight", async || {
        let mut findings = stored_findings(&admin).await.into_iter();
        findings.find(|found| found.kind == FindingKind::Fight && found.objects == [name])
    })
    .await;
    let mut sides = [finding.controller.clone(), finding.opponent.clone().unwrap()];
    sides.sort();
    (finding, sides)
}

#[tokio::test]
async fn case_12_a_platform_adds_a_selector_term_and_an_operator_removes_it() {
    let (finding, sides) = fight("selector", |webhook, adds| {
        let term = json!({"key": "control-plane", "operator": "DoesNotExist"});
        webhook["namespaceSelector"] = json!({"matchExpressions": adds.then_some([term])});
    })
    .await;
    assert_eq!(sides, ["selector-operator", "selector-platform"]);
    assert!(finding.fields[0].contains("namespaceSelector"), "{finding:?}");
}

#[tokio::test]
async fn case_12_an_injector_adds_a_ca_bundle_and_an_operator_removes_it() {
    let (finding, sides) = fight("bundle", |webhook, adds| {
        webhook["clientConfig"]["caBundle"] = json!(adds.then_some("Y2E="));
    })
    .await;
    // Kubernetes keeps no record of a writer that only removes a field.
    assert_eq!(sides, ["bundle-platform", "unknown (probably bundle-operator)"]);
    assert!(finding.fields[0].ends_with("clientConfig.caBundle"), "{finding:?}");
}
