//! Resources by their singular, short and kind names.

use churnguard::policy::{ResourcePattern, qualified};
use serde_json::json;

use super::{lists, no_ops};
use crate::harness::*;

#[tokio::test]
async fn every_name_of_a_built_in_resource_works_with_no_discovery() {
    let client = shared().await.plane.client().await;
    let mut groups = client.list_core_api_versions_aggregated().await.unwrap().items;
    groups.extend(client.list_api_groups_aggregated().await.unwrap().items);
    let mut tried = 0;
    for group in groups {
        let name = group.metadata.and_then(|meta| meta.name).unwrap_or_default();
        if name.contains('.') && !name.ends_with(".k8s.io") {
            continue;
        }
        for found in group.versions.into_iter().flat_map(|version| version.resources) {
            let resource = qualified(&name, found.resource.as_ref().unwrap());
            let kind = found.response_kind.and_then(|response| response.kind);
            for alias in found.short_names.into_iter().chain(found.singular_resource).chain(kind) {
                assert!(ResourcePattern::from(alias.clone()).matches(&resource), "{alias} for {resource}");
                tried += 1;
            }
        }
    }
    assert!(tried > 100, "{tried}");
}

/// Runs on the plane of the registration's test, whose guard it reconfigures.
pub async fn names_from_discovery_work_in_the_configuration_and_in_filters(plane: &Plane, guard: &Guard) {
    let admin = plane.admin().await;
    guard.reconfigure(
        "watch: {excludeResources: [secret, ms, secrts]}\nrules: [{resource: Goose, mode: strict}]",
    );
    for (kind, plural, short) in [("Mouse", "mice", "ms"), ("Goose", "geese", "gs")] {
        let definition = objects::definition(&objects::named("zoo.test/v1", kind, ""));
        let names = json!({"kind": kind, "plural": plural, "shortNames": [short]});
        let irregular = json!({"metadata": {"name": format!("{plural}.zoo.test")}, "spec": {"names": names}});
        admin.create(&objects::with(&definition, irregular)).await.unwrap();
    }
    eventually_eq("the rule's resource", true, async || lists(&admin, "absorb", "zoo.test/geese").await)
        .await;
    assert!(lists(&admin, "validate", "zoo.test/geese").await);
    for left_out in ["zoo.test/mice", "zoo.test/*", "/secrets"] {
        assert!(!lists(&admin, "validate", left_out).await, "{left_out}");
    }
    assert!(guard.log().contains(r#""pattern":"secrts","nearest":"secrets""#), "{}", guard.log());

    let goose = "---\n{apiVersion: zoo.test/v1, kind: Goose, metadata: {name: one}}";
    let file = guard.dir.join("goose.yaml");
    std::fs::write(&file, goose).unwrap();
    let kubectl = async |verb| plane.kubectl(&[verb, "-f", file.to_str().unwrap()]).await;
    kubectl("create").await.ok();
    no_ops(&admin, "settings", 6).await;
    let resources = eventually("the rule to reject enough no-ops for a finding", async || {
        kubectl("replace").await.stderr.contains("churnguard").then_some(())?;
        let found =
            Report::parse(&plane.churnguard(&["report", "-o=json", "--resource=gs"]).await.ok()).findings;
        (!found.is_empty()).then(|| found.into_iter().map(|finding| finding.resource).collect::<Vec<_>>())
    });
    assert_eq!(resources.await, ["geese.zoo.test"]);
}
