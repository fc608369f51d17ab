//! Two writers that undo each other. The guard names both and takes no side.

use serde_json::json;

use super::expect::{self, line, metrics};
use crate::harness::{
    Actor, Finding, Namespace, faults,
    objects::{self, with, with_container},
};

/// Asserts that the namespace's one finding is a fight between these two, as `expected` has it with `SIDE` for either.
async fn only_fight(namespace: &Namespace<'_>, sides: [&Actor; 2], expected: &str) -> Finding {
    let findings = expect::findings(namespace).await;
    let [finding] = &findings[..] else { panic!("expected one finding: {findings:#?}") };
    let mut named = [&*finding.controller, finding.opponent.as_ref().and_then(|name| name.as_str()).unwrap()];
    named.sort_unstable();
    let mut sides = sides.map(|side| &*side.name);
    sides.sort_unstable();
    assert_eq!(named, sides);
    assert_eq!(line(finding), expected.replace("SIDE", finding.controller.rsplit(':').next().unwrap()));
    expect::untouched(namespace).await;
    finding.clone()
}

#[tokio::test]
async fn a_pipeline_applies_a_tag_and_the_image_trigger_pins_it() {
    const TAG: &str = "example.test/app:latest";
    const PINNED: &str =
        "example.test/app@sha256:4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945";
    let namespace = Namespace::shared("image-trigger", "enforce").await;
    let pipeline = namespace.controller("pipeline").await;
    let trigger = namespace.controller("image-trigger").await;
    let app = |image| with_container(&objects::deployment_config("app"), json!({"image": image}));
    for _ in 0..4 {
        pipeline.apply(&app(TAG)).await.unwrap();
        faults::overwrite(&trigger, &app(PINNED)).await.unwrap();
    }

    assert_eq!(metrics().await.verdicts(&trigger.name, "changed"), 4);
    let expected = "fight x7 by SIDE on deploymentconfigs.apps.openshift.io app at spec.template.spec.containers[name=app].image";
    let finding = only_fight(&namespace, [&pipeline, &trigger], expected).await;
    let details = json!(finding.rest).to_string();
    assert!(details.contains(TAG) && details.contains(PINNED), "both values should be shown: {details}");
}

#[tokio::test]
async fn an_autoscaler_scales_up_and_an_operator_scales_back() {
    let namespace = Namespace::shared("replicas", "enforce").await;
    let operator = namespace.controller("operator").await;
    let autoscaler = namespace.controller("horizontal-pod-autoscaler").await;
    let web = with(&objects::deployment("superset"), json!({"spec": {"replicas": 1}}));
    operator.create(&web).await.unwrap();
    for _ in 0..3 {
        expect::settled(&operator, &web).await;
        autoscaler.patch(&web, "scale", json!({"spec": {"replicas": 2}})).await.unwrap();
        expect::settled(&operator, &web).await;
        faults::overwrite(&operator, &web).await.unwrap();
    }

    let expected = "fight x6 by SIDE on deployments.apps superset at spec.replicas";
    let finding = only_fight(&namespace, [&operator, &autoscaler], expected).await;
    assert!(finding.advice.contains("replicas"), "{}", finding.advice);
}

#[tokio::test]
async fn one_adds_a_label_and_the_other_removes_it() {
    let namespace = Namespace::shared("label-fight", "enforce").await;
    let labeller = namespace.controller("labeller").await;
    let gitops = namespace.controller("argocd-application-controller").await;
    let settings = objects::config_map("settings", "same");
    gitops.create(&settings).await.unwrap();
    for _ in 0..3 {
        faults::overwrite(&labeller, &with(&settings, json!({"metadata": {"labels": {"team": "a"}}})))
            .await
            .unwrap();
        gitops.replace(&settings).await.unwrap();
    }

    let expected = "fight x6 by SIDE on configmaps settings at metadata.labels.team";
    let finding = only_fight(&namespace, [&labeller, &gitops], expected).await;
    assert!(finding.advice.contains("ignoreDifferences"), "{}", finding.advice);
}
