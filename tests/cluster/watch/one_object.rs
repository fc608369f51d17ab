//! `watch RESOURCE/NAME`, which prints each write.

use serde_json::{Map, json};

use super::{Watching, assert_says, kubeconfig_with, move_transition_time, run_as, unwrapped, viewer};
use crate::harness::objects::{self, widget, with};
use crate::harness::{Namespace, faults, scratch};

/// The lines about writes, without their times and with digests made alike.
fn lines(printed: &str) -> Vec<String> {
    let timed =
        printed.lines().filter_map(|line| line.split_once("Z  ").filter(|(time, _)| time.len() == 12));
    let word = |word: &str| if word.starts_with("digest:") { "DIGEST".to_owned() } else { word.to_owned() };
    timed.map(|(_, rest)| unwrapped(rest).split(' ').map(word).collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn each_write_has_a_line_and_the_name_is_followed_across_recreations() {
    let namespace = Namespace::shared("watch-one", "").await;
    let (operator, tuner) = (namespace.controller("operator").await, namespace.controller("tuner").await);
    let web = |replicas| with(&widget("web"), json!({"spec": {"replicas": replicas, "token": "hunter2"}}));
    operator.create(&web(1)).await.unwrap();
    let viewer = viewer(&namespace).await;
    let kubeconfig =
        kubeconfig_with(&viewer, |config| config["contexts"][0]["context"]["namespace"] = json!("watch-one"));
    let watching = Watching::start(&kubeconfig, "Widget/web").await;

    tuner.patch(&web(1), "", json!({"spec": {"replicas": 2}})).await.unwrap();
    // Within one second, the times in `managedFields` cannot tell these apart.
    operator.patch(&web(1), "", json!({"spec": {"token": "hunter3"}})).await.unwrap();
    tuner.patch(&web(1), "", json!({"spec": {"replicas": 3}})).await.unwrap();
    operator.patch(&web(1), "", json!({"spec": {"token": "hunter2"}})).await.unwrap();
    operator.create(&widget("other")).await.unwrap();
    move_transition_time(&operator, &widget("web"), 0..=1).await;
    faults::recreate(&operator, &web(4)).await.unwrap();
    faults::recreate(&operator, &web(4)).await.unwrap();
    watching.prints("create recreate").await;

    let ended = watching.stop().await;
    assert_eq!(
        lines(&ended.printed),
        [
            "tuner update changed spec.replicas: 1 -> 2",
            "operator update changed spec.token: DIGEST -> DIGEST",
            "tuner update changed spec.replicas: 2 -> 3",
            "operator update changed spec.token: DIGEST -> DIGEST",
            "operator status changed status: absent -> DIGEST",
            "operator status cosmetic status.conditions[type=Ready].lastTransitionTime: 2025-01-01T00:00:00Z -> 2025-01-01T00:00:01Z",
            "unknown delete changed",
            "operator create changed spec.replicas: 3 -> 4",
            "unknown delete changed",
            "operator create recreate",
        ]
    );
    assert!(!ended.printed.contains("hunter"), "{}", ended.printed);
    ended.assert(0, "A watch shows no no-ops, no failed writes and no users");
}

#[tokio::test]
async fn values_are_shown_on_request_but_never_a_secret_and_text_stays_text() {
    let namespace = Namespace::shared("watch-values", "").await;
    let (settings, login) = (objects::config_map("settings", "plain"), objects::secret("login", "hunter2"));
    let admin = &namespace.admin;
    admin.create(&settings).await.unwrap();
    admin.create(&login).await.unwrap();
    let watching =
        Watching::start(&admin.kubeconfig, "-n watch-values cm/settings secret/login --show-values").await;

    admin.replace(&objects::config_map("settings", "red\u{1b}[31m\u{9b}\u{202e}")).await.unwrap();
    admin.replace(&objects::secret("login", "hunter3")).await.unwrap();
    watching.prints("configmaps/settings in watch-values admin update changed data.key: plain -> red").await;
    watching.prints("secrets/login in watch-values admin update changed data.password: digest:").await;
    let many: Map<_, _> = (0..40).map(|key| (format!("key{key}"), json!("value"))).collect();
    admin.patch(&settings, "", json!({"data": many})).await.unwrap();
    watching.prints("data.key0: absent -> value;").await;
    watching.prints("and perhaps more").await;

    let printed = watching.stop().await.printed;
    for leak in ["hunter", "aHVudGVy", "\u{1b}", "\u{9b}", "\u{202e}"] {
        assert!(!printed.contains(leak), "{leak:?} in {printed}");
    }
}

#[tokio::test]
async fn a_name_that_matches_nothing_is_never_quiet() {
    let namespace = Namespace::shared("watch-names", "").await;
    let viewer = viewer(&namespace).await;
    for (args, says) in [
        ("deploy/wbe -n watch-names", "There was no deployments.apps/wbe in watch-names at any time."),
        ("cm -n watch-naems", "`-n watch-naems` matches nothing that was seen."),
        ("cm -n watch-names --controller nobody", "`--controller nobody` matches nothing that was seen."),
        ("deploymnet", "the nearest resource is deployments.apps"),
        ("namespaces -n watch-names", "namespaces belong to no namespace"),
        ("cm --resource deploy", "--resource leaves out every resource that was named"),
        ("--kind no_op", "--kind no_op would match nothing"),
        ("--kind dangling", "--kind dangling would match nothing"),
        ("deploy/", "expected RESOURCE or RESOURCE/NAME"),
    ] {
        let ran = run_as(&viewer, &format!("watch --check --for 100ms {args}")).await;
        assert_says(&(ran.stdout + &ran.stderr), says);
        assert_eq!(ran.code, Some(2), "{args}");
    }
}

#[tokio::test]
async fn an_object_that_is_too_deeply_nested_could_not_be_told() {
    let namespace = Namespace::shared("watch-deep", "").await;
    let watching = Watching::in_namespace(&namespace, "widgets/deep widgets/marker").await;
    let deep = (0..150).fold(json!(1), |inner, _| json!({"in": inner}));
    let manifest = scratch("watch").join("deep.json");
    std::fs::write(&manifest, with(&widget("deep"), json!({"spec": deep})).to_string()).unwrap();
    namespace.kubectl(&namespace.admin, &["create", "-f", manifest.to_str().unwrap()]).await.ok();
    namespace.admin.create(&widget("marker")).await.unwrap();
    watching.prints("widgets.example.test/marker in watch-deep admin create").await;

    watching
        .stop()
        .await
        .assert(2, "Some widgets.example.test are too large or too deeply nested to be judged.");
    namespace.kubectl(&namespace.admin, &["delete", "-f", manifest.to_str().unwrap()]).await.ok();
}
