//! `watch` with no arguments, on a cluster that has no guard. The steps share one control plane, as it is costly.

use std::fs;

use serde_json::{Value, json};

use super::{Watching, add_to_view, assert_says, move_transition_time, run_as, viewer};
use crate::harness::objects::{self, named, widget, with};
use crate::harness::{Actor, Namespace, Plane, eventually};

#[tokio::test]
async fn with_nothing_installed_and_no_arguments() {
    let of_viewer = json!({"level": "Metadata", "users": ["system:serviceaccount:shop:viewer"]});
    let policy = json!({"omitStages": ["RequestReceived"], "rules": [of_viewer]});
    let plane = Plane::builder().controller_manager().audit_policy(policy).start().await;
    plane.install_custom_kinds().await;
    let namespace = plane.namespace("shop", "").await;
    let viewer = viewer(&namespace).await;

    it_is_quiet_and_lists_no_idle_objects(&namespace, &viewer).await;
    the_other_commands_point_to_it(&namespace).await;
    it_takes_up_a_new_crd_and_lets_it_go(&namespace, &viewer).await;
    a_group_that_does_not_answer_could_not_be_told(&namespace, &viewer).await;
    a_gap_could_not_be_told_and_the_watch_goes_on(&namespace, &viewer).await;
}

async fn it_is_quiet_and_lists_no_idle_objects(namespace: &Namespace<'_>, viewer: &Actor) {
    for name in ["idle-1", "idle-2"] {
        namespace.admin.create(&widget(name)).await.unwrap();
    }
    let printed = run_as(viewer, "watch --check --for 1s").await.ok();
    assert_says(&printed, "No churn found among the writes that were stored. A watch cannot see no-ops.");
    assert_says(&printed, "Not watched, for lack of permission:");
    assert_says(&printed, "secrets,");

    let log = fs::read_to_string(namespace.plane.audit_log()).unwrap();
    let events = log.lines().flat_map(serde_json::from_str::<Value>);
    let mut watches_of_widgets = 0;
    // The harness asks as the viewer too, under the viewer's name.
    for event in events.filter(|event| event["userAgent"] != "viewer") {
        let (verb, uri) = (event["verb"].as_str().unwrap(), event["requestURI"].as_str().unwrap());
        let is_light = match verb {
            "get" => event["objectRef"].is_null(),
            "list" => uri.ends_with("?limit=1") || uri.contains("resourceVersionMatch=Exact&fieldSelector="),
            "watch" => uri
                .split("resourceVersion=")
                .nth(1)
                .is_some_and(|version| version.parse::<u64>().unwrap() > 0),
            _ => false,
        };
        assert!(is_light, "{verb} {uri}");
        watches_of_widgets +=
            usize::from(verb == "watch" && uri.starts_with("/apis/example.test/v1/widgets?"));
    }
    assert!(watches_of_widgets > 0);
}

async fn the_other_commands_point_to_it(namespace: &Namespace<'_>) {
    for command in ["top", "report", "check --for 1s"] {
        let ran = run_as(&namespace.admin, command).await;
        assert_says(&ran.stderr, "this cluster has no");
        assert_says(&ran.stderr, "`churnguard watch`");
        assert_eq!(ran.code, Some(2), "{command}");
    }
}

async fn it_takes_up_a_new_crd_and_lets_it_go(namespace: &Namespace<'_>, viewer: &Actor) {
    let (admin, gadget) = (&namespace.admin, named("late.test/v1", "Gadget", "one"));
    let watching = Watching::start(&viewer.kubeconfig, "").await;
    let definition = admin.create(&objects::definition(&gadget)).await.unwrap();
    eventually("the new kind to be served", async || admin.create(&gadget).await.ok()).await;
    eventually("the viewer to be refused", async || {
        fs::read_to_string(namespace.plane.audit_log()).unwrap().contains("/gadgets?").then_some(())
    })
    .await;
    add_to_view(namespace.plane, "late.test").await;
    watching.prints("now also watching gadgets.late.test").await;
    move_transition_time(admin, &gadget, 0..=5).await;
    watching.prints("FINDING cosmetic").await;
    admin.delete(&definition).await.unwrap();
    eventually("the kind to be gone", async || {
        admin.find(&definition).await.unwrap().is_none().then_some(())
    })
    .await;

    let ended = watching.stop().await;
    assert_eq!(ended.only_finding().resource, "gadgets.late.test");
    ended.assert(1, "Watched only since they appeared: gadgets.late.test.");
    assert!(!ended.printed.contains("missed") && !ended.printed.contains("not open"), "{}", ended.printed);
}

async fn a_group_that_does_not_answer_could_not_be_told(namespace: &Namespace<'_>, viewer: &Actor) {
    let spec = json!({"spec": {
        "group": "down.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "shop", "name": "gone"}, "insecureSkipTLSVerify": true,
    }});
    let service = with(&named("apiregistration.k8s.io/v1", "APIService", "v1.down.test"), spec);
    namespace.admin.create(&service).await.unwrap();
    let ran = eventually("discovery to have the group", async || {
        Some(run_as(viewer, "watch --check --for 100ms").await).filter(|ran| ran.code != Some(0))
    })
    .await;
    assert_says(&ran.stdout, "The server behind down.test does not answer");
    assert_eq!(ran.code, Some(2));
    run_as(viewer, "watch --check --for 100ms cm").await.ok();
    namespace.admin.delete(&service).await.unwrap();
}

/// An API server that has just started has no events from before, and answers 410.
async fn a_gap_could_not_be_told_and_the_watch_goes_on(namespace: &Namespace<'_>, viewer: &Actor) {
    let (admin, settings) = (&namespace.admin, objects::config_map("settings", "old"));
    admin.create(&settings).await.unwrap();
    let watching = Watching::start(&viewer.kubeconfig, "-n shop cm/settings --show-values").await;
    admin.create(&widget("later")).await.unwrap();
    namespace.plane.restart_api_server().await;
    watching.prints("missed some writes to configmaps/settings in shop").await;

    let mut round = 0;
    eventually("a write after the gap to be shown", async || {
        round += 1;
        admin
            .patch(&settings, "", json!({"metadata": {"labels": {format!("round{round}"): "set"}}}))
            .await
            .ok()?;
        watching.0.log().contains("absent -> set").then_some(())
    })
    .await;
    watching
        .stop()
        .await
        .assert(2, "in a gap that the API server could not fill: configmaps/settings in shop.");
}
