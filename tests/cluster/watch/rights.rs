//! Users who may not watch everything.

use serde_json::json;

use super::{RBAC, Watching, assert_says, grant, kubeconfig_with, may_list, run_as, viewer};
use crate::harness::objects::{self, named, with};
use crate::harness::{Actor, Namespace, faults};

async fn recreate_settings(namespace: &Namespace<'_>) {
    let operator = namespace.controller("operator").await;
    for _ in 0..4 {
        faults::recreate(&operator, &objects::config_map("settings", "same")).await.unwrap();
    }
}

async fn grant_view(namespace: &Namespace<'_>, tenant: &Actor) {
    grant(&namespace.admin, "RoleBinding", "view", tenant).await;
    may_list(&tenant.clone().within(&namespace.name), &objects::config_map("any", "")).await;
}

#[tokio::test]
async fn a_refused_resource_is_named_and_rules_out_quiet_if_it_was_asked_for() {
    let namespace = Namespace::shared("watch-refused", "").await;
    let viewer = viewer(&namespace).await;
    for (args, code, says) in [
        ("secrets", 2, "error: no permission to watch any of what was asked for: secrets is forbidden"),
        ("cm,secrets", 2, "You may not watch secrets in watch-refused."),
        ("cm se*", 0, "Not watched, for lack of permission: secrets."),
    ] {
        let ran = run_as(&viewer, &format!("watch --check --for 100ms -n watch-refused {args}")).await;
        assert_says(&(ran.stdout + &ran.stderr), says);
        assert_eq!(ran.code, Some(code), "{args}");
    }
}

#[tokio::test]
async fn a_user_with_rights_in_some_namespaces_watches_those() {
    let home = Namespace::shared("watch-home", "").await;
    let (second, foreign) =
        (home.plane.namespace("watch-second", "").await, home.plane.namespace("watch-foreign", "").await);
    let tenant = home.plane.powerless(&home.name, "tenant").await;
    grant_view(&home, &tenant).await;
    grant_view(&second, &tenant).await;

    // The kubeconfig names no namespace, and the user may not list them.
    let ran = run_as(&tenant, "watch").await;
    assert_says(&ran.stderr, "If you have rights in some namespaces, name them with -n");
    assert_eq!(ran.code, Some(2));
    let ran = run_as(&tenant, "watch --check --for 100ms -n watch-home,watch-foreign config*").await;
    assert_says(&ran.stdout, "You may not watch anything in watch-foreign.");
    assert_eq!(ran.code, Some(2));

    let at_home =
        kubeconfig_with(&tenant, |config| config["contexts"][0]["context"]["namespace"] = json!(home.name));
    let of_context = Watching::start(&at_home, "").await;
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}]});
    home.admin.create(&with(&named(RBAC, "ClusterRole", "list-namespaces"), rules)).await.unwrap();
    grant(&home.admin, "ClusterRoleBinding", "list-namespaces", &tenant).await;
    may_list(&tenant, &named("v1", "Namespace", "any")).await;
    let of_listed = Watching::start(&tenant.kubeconfig, "cm").await;
    for namespace in [&foreign, &second, &home] {
        recreate_settings(namespace).await;
    }

    of_context.prints("FINDING recreate").await;
    let ended = of_context.stop().await;
    assert_eq!(ended.only_finding().namespace.as_deref(), Some("watch-home"));
    ended.assert(1, "You may watch these only in watch-home: configmaps, ");
    ended.assert(1, "If you have rights in others, name them with -n.");

    of_listed.prints_times("FINDING recreate", 2).await;
    let ended = of_listed.stop().await;
    assert_eq!(ended.findings.len(), 2);
    ended.assert(1, "You may watch these only in watch-home, watch-second: configmaps.");
}

#[tokio::test]
async fn a_wildcard_narrows_the_namespaces() {
    let inside = Namespace::shared("watch-wild-1", "").await;
    let outside = inside.plane.namespace("watch-tame", "").await;
    let watching = Watching::start(&viewer(&inside).await.kubeconfig, "cm -n watch-wild-*").await;
    recreate_settings(&outside).await;
    recreate_settings(&inside).await;
    watching.prints("FINDING recreate").await;
    assert_eq!(watching.stop().await.only_finding().namespace.as_deref(), Some("watch-wild-1"));
}

#[tokio::test]
async fn commands_that_may_not_read_the_guard_point_to_watch() {
    let viewer = viewer(&Namespace::shared("watch-pointer", "").await).await;
    for command in ["top", "report", "check --for 1s"] {
        let ran = run_as(&viewer, command).await;
        assert_says(&ran.stderr, "no permission");
        assert_says(&ran.stderr, "`churnguard watch`");
        assert_eq!(ran.code, Some(2), "{command}");
    }
}
