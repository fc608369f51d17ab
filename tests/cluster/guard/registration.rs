//! The webhook configurations: what they ask for, how they follow the cluster, and that they go on exit.

use serde_json::{Value, json};

use super::{lists, mutating, rules, validating, webhook};
use crate::harness::*;

#[tokio::test]
async fn the_rules_leave_out_what_is_noisy_by_design() {
    let admin = shared().await.plane.admin().await;
    let validate = rules(&admin, "validate").await;
    for wanted in ["apps/*", "apps/*/scale", "/pods/status", "/nodes", "route.openshift.io/*"] {
        assert!(validate.iter().any(|rule| rule == wanted), "{wanted}");
    }
    let unwanted = [
        "/*",
        "/events",
        "/bindings",
        "/nodes/status",
        "/pods/exec",
        "/serviceaccounts/token",
        "events.k8s.io/",
        "coordination.k8s.io/",
        "authorization.k8s.io/",
        "authentication.k8s.io/",
        "churnguard.dev/",
    ];
    for prefix in unwanted {
        assert!(!validate.iter().any(|rule| rule.starts_with(prefix)), "{prefix}");
    }
    for name in ["validate", "annotate", "absorb", "absorb-labelled"] {
        let webhook = webhook(&admin, name).await;
        assert_eq!(webhook["failurePolicy"], "Ignore");
        assert!(terms(&webhook).contains(r#"["kube-node-lease","kube-system"]"#));
        assert_eq!(webhook["rules"].to_string().contains("/scale"), name == "validate");
    }
}

#[tokio::test]
async fn the_registration_follows_the_cluster_and_goes_on_exit() {
    let plane = Plane::start().await;
    let admin = plane.admin().await;
    let guard = plane.guard().config("").start().await;

    is_called_from_the_ready_line_on(&admin, &guard).await;
    assert_eq!(webhook(&admin, "validate").await["timeoutSeconds"], 1);
    guard.extend_timeouts().await;
    updates_are_mutated_only_where_the_guard_may_act(&admin, &guard).await;
    edits_by_others_outlast_new_rules(&plane, &admin, &guard).await;
    super::resource_names::names_from_discovery_work_in_the_configuration_and_in_filters(&plane, &guard)
        .await;
    a_deleted_configuration_comes_back(&admin, &guard).await;
    an_annotation_turns_it_off(&admin, &guard).await;

    let refusal = refusal_of_another_guard(&plane).await;
    assert!(refusal.contains("another `churnguard serve`"), "{refusal}");
    assert!(lists(&admin, "validate", "apps/*").await);

    guard.kill();
    let successor = plane.guard().start().await;
    is_called_from_the_ready_line_on(&admin, &successor).await;
    successor.stop().await;
    let lease = objects::named("coordination.k8s.io/v1", "Lease", "churnguard");
    for ours in [validating(), mutating(), lease] {
        assert_eq!(admin.find(&ours).await.unwrap(), None);
    }

    let installed = super::calling(&validating(), "churnguard-system", "churnguard");
    let installed = admin.create(&installed).await.unwrap();
    let refusal = refusal_of_another_guard(&plane).await;
    assert!(refusal.contains("has an installed guard"), "{refusal}");
    assert_eq!(admin.get(&installed).await.unwrap(), installed);
}

fn terms(webhook: &Value) -> String {
    webhook["namespaceSelector"].to_string()
}

async fn is_called_from_the_ready_line_on(admin: &Actor, guard: &Guard) {
    let name = format!("first-{}", guard.process.pid());
    admin.create(&objects::config_map(&name, "")).await.unwrap();
    let seen = async || guard.metrics().await.requests("admin", &[("resource", "configmaps")]);
    eventually_eq("the first write to be counted", 1, seen).await;
}

async fn updates_are_mutated_only_where_the_guard_may_act(admin: &Actor, guard: &Guard) {
    assert_eq!(rules(admin, "absorb").await, [""; 0]);
    assert!(terms(&webhook(admin, "absorb-labelled").await).contains(r#"["enforce","strict"]"#));

    guard.reconfigure("rules: [{namespace: shop, resource: deployments, mode: enforce}]");
    let only = ["apps/deployments", "apps/deployments/status"];
    eventually_eq("the rule's resource", only, async || rules(admin, "absorb").await).await;
    assert!(terms(&webhook(admin, "absorb").await).contains(r#"["shop"]"#));

    guard.reconfigure("mode: enforce\nwatch: {excludeResources: [secrets]}");
    eventually_eq("every group", true, async || lists(admin, "absorb", "apps/*").await).await;
    assert!(!terms(&webhook(admin, "absorb").await).contains("shop"));
    for name in ["validate", "annotate", "absorb", "absorb-labelled"] {
        assert!(lists(admin, name, "/configmaps").await && !lists(admin, name, "/secrets").await);
    }
    // GKE Autopilot refuses these, by name or under a wildcard.
    let refused = [
        "*/",
        "/*",
        "/nodes",
        "/persistentvolumes",
        "/pods",
        "authentication.k8s.io/",
        "certificates.k8s.io/",
    ];
    for name in ["annotate", "absorb", "absorb-labelled"] {
        let listed = rules(admin, name).await;
        let covering = listed.iter().find(|rule| refused.iter().any(|prefix| rule.starts_with(prefix)));
        assert_eq!(covering, None, "{name}");
    }
    for watched in ["/nodes", "/persistentvolumes", "/pods", "certificates.k8s.io/*"] {
        assert!(lists(admin, "validate", watched).await, "{watched}");
    }
}

async fn edits_by_others_outlast_new_rules(plane: &Plane, admin: &Actor, guard: &Guard) {
    let term = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let path = "/webhooks/0/namespaceSelector/matchExpressions/-";
    let edit = json!([{"op": "add", "path": path, "value": term}]);
    super::edit_validating(plane, &edit).await;
    let edited = terms(&webhook(admin, "validate").await);

    plane.install_custom_kinds().await;
    let routes = async || lists(admin, "validate", "route.openshift.io/*").await;
    eventually_eq("the new group", true, routes).await;
    assert_eq!(terms(&webhook(admin, "validate").await), edited);

    guard.reconfigure("watch: {excludeNamespaces: [vault, '-no-label-']}");
    let merged = eventually("the new selector", async || {
        Some(terms(&webhook(admin, "validate").await)).filter(|terms| terms.contains("vault"))
    })
    .await;
    assert!(merged.contains("control-plane") && !merged.contains("kube-system"), "{merged}");
    let found = churnguard::cluster::RegisteredGuard::find(&admin.client()).await.unwrap();
    assert_eq!(found.coverage.foreign_selectors, ["!control-plane"]);
    assert!(found.coverage.covers_namespace("shop") && !found.coverage.covers_namespace("vault"));
}

async fn a_deleted_configuration_comes_back(admin: &Actor, guard: &Guard) {
    for (configuration, name) in [(validating(), "validate"), (mutating(), "annotate")] {
        admin.delete(&configuration).await.unwrap();
        eventually_eq("its return", true, async || lists(admin, name, "apps/*").await).await;
    }
    super::wait_until_called(guard, true).await;
}

async fn an_annotation_turns_it_off(admin: &Actor, guard: &Guard) {
    for (value, called) in [(json!("true"), false), (Value::Null, true)] {
        let patch = json!({"metadata": {"annotations": {"churnguard.dev/off": value}}});
        admin.patch(&validating(), "", patch).await.unwrap();
        for name in ["validate", "annotate", "absorb-labelled"] {
            eventually_eq(name, called, async || !rules(admin, name).await.is_empty()).await;
        }
        super::wait_until_called(guard, called).await;
    }
}

async fn refusal_of_another_guard(plane: &Plane) -> String {
    let second = plane.guard().spawn();
    let status = eventually("the refusal", async || second.process.exited()).await;
    assert!(!status.success());
    second.log()
}
