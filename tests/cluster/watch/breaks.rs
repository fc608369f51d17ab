//! Watches that break: what can be caught up is, and the rest could not be told.

use serde_json::json;

use super::relay::Relay;
use super::{Watching, move_transition_time, viewer};
use crate::harness::objects::{self, widget};
use crate::harness::{Namespace, step_aside};

#[tokio::test]
async fn writes_during_a_break_are_judged_once_it_is_over() {
    let namespace = Namespace::shared("watch-resume", "").await;
    let operator = namespace.controller("operator").await;
    operator.create(&widget("kafka")).await.unwrap();
    let mut relay = Relay::start(namespace.plane, &viewer(&namespace).await).await;
    let watching = Watching::start(&relay.kubeconfig, "-n watch-resume widgets/kafka").await;
    move_transition_time(&operator, &widget("kafka"), 0..=2).await;
    watching.prints_times("status cosmetic", 2).await;

    relay.cut().await;
    move_transition_time(&operator, &widget("kafka"), 3..=7).await;
    watching.prints("lost the API server").await;
    relay.mend().await;
    watching.prints("the API server answers again").await;
    watching.prints_times("status cosmetic", 7).await;

    let ended = watching.stop().await;
    assert_eq!(ended.only_finding().count, 7);
    assert!(!ended.printed.contains("missed"), "{}", ended.printed);
}

#[tokio::test]
async fn a_break_that_was_caught_up_is_quiet_and_one_that_lasts_could_not_be_told() {
    let namespace = Namespace::shared("watch-outage", "").await;
    let settings = namespace.admin.create(&objects::config_map("settings", "old")).await.unwrap();
    let mut relay = Relay::start(namespace.plane, &viewer(&namespace).await).await;
    let early = Watching::start(&relay.kubeconfig, "-n watch-outage cm/settings").await;
    let late = Watching::start(&relay.kubeconfig, "-n watch-outage cm/settings").await;

    relay.cut().await;
    namespace.admin.patch(&settings, "", json!({"data": {"key": "new"}})).await.unwrap();
    let ended = early.stop().await;
    ended.assert(2, "At the end, the API server was out of reach");
    ended.assert(2, "the watch on configmaps/settings in watch-outage was not open");

    relay.mend().await;
    late.prints("update changed data.key").await;
    late.stop().await.assert(0, "Saw 1 write.");
}

#[tokio::test]
async fn a_span_that_is_cut_short_could_not_be_told() {
    let namespace = Namespace::shared("watch-cut-short", "").await;
    Watching::in_namespace(&namespace, "cm --for 1h").await.stop().await.assert(2, " of 1h.");
}

#[tokio::test]
async fn connections_that_die_without_a_word_could_not_be_told() {
    let namespace = Namespace::shared("watch-frozen", "").await;
    let relay = Relay::start(namespace.plane, &viewer(&namespace).await).await;
    let watching = Watching::start(&relay.kubeconfig, "-n watch-frozen cm").await;
    step_aside();
    relay.set_frozen(true);
    watching.prints("lost the API server, and trying again: no answer in").await;
    relay.set_frozen(false);
    watching.prints("the API server answers again").await;
    watching.stop().await.assert(2, "the watch on configmaps in watch-frozen was not open");
}
