//! Writes that each change something, yet add up to nothing. The guard names them and lets all through.

use serde_json::{Value, json};

use super::expect::{self, metrics, only_finding};
use crate::harness::{
    Controller, Mutator, Namespace, eventually, faults,
    objects::{self, secret, with, with_container},
};

#[tokio::test]
async fn a_secret_recreated_with_a_fresh_key_each_time() {
    let namespace = Namespace::shared("fresh-key", "enforce").await;
    let operator = namespace.controller("operator").await;
    for tick in 0..=22 {
        faults::recreate(&operator, &secret("cloud-credentials", &format!("key-{tick}"))).await.unwrap();
    }

    assert_eq!(metrics().await.verdicts(&operator.name, "changed"), 23 + 22);
    only_finding(&namespace, "hot x22 by operator on secrets cloud-credentials at data.password").await;
}

#[tokio::test]
async fn a_password_hashed_with_a_new_salt_that_starts_the_next_reconcile() {
    let namespace = Namespace::shared("new-salt", "enforce").await;
    let operator = namespace.controller("operator").await;
    let stored = operator.create(&secret("htpasswd", "unsalted")).await.unwrap();
    let controller = Controller::new(&operator).watching(&stored).times(105).run(async |operator, salt| {
        faults::overwrite(&operator, &secret("htpasswd", &format!("$2y${salt}$hash"))).await.map(drop)
    });
    controller.reach(105).await;

    assert_eq!(metrics().await.verdicts(&operator.name, "changed"), 1 + 105);
    only_finding(&namespace, "hot x105 by operator on secrets htpasswd at data.password").await;
    expect::untouched(&namespace).await;
}

#[tokio::test]
async fn shuffled_arguments_are_never_absorbed() {
    let namespace = Namespace::shared("args-order", "enforce").await;
    let operator = namespace.controller("operator").await;
    let backstage = |tick| {
        let args = faults::shuffled(["--a", "--b", "--c", "--d", "--e"], tick);
        with_container(&objects::deployment("backstage"), json!({"args": args}))
    };
    let args = |workload: &Value| workload["spec"]["template"]["spec"]["containers"][0]["args"].clone();
    operator.create(&backstage(0)).await.unwrap();
    for tick in 1..=8 {
        expect::settled(&operator, &backstage(0)).await;
        let answer = faults::overwrite(&operator, &backstage(tick)).await.unwrap();
        assert_eq!(args(&answer), args(&backstage(tick)));
    }

    assert_eq!(metrics().await.verdicts(&operator.name, "changed"), 1 + 8);
    let expected =
        "hot x8 by operator on deployments.apps backstage at spec.template.spec.containers[name=app].args";
    only_finding(&namespace, expected).await;
}

#[tokio::test]
async fn a_string_that_goes_between_empty_and_absent() {
    let namespace = Namespace::shared("empty-string", "enforce").await;
    let operator = namespace.controller("operator").await;
    let backup = operator.create(&objects::widget("backup")).await.unwrap();
    for prefix in [json!(""), Value::Null].iter().cycle().take(10) {
        let answer = operator.patch(&backup, "", json!({"spec": {"prefix": prefix}})).await.unwrap();
        assert_eq!(&answer["spec"]["prefix"], prefix);
    }
    only_finding(&namespace, "hot x10 by operator on widgets.example.test backup at spec.prefix").await;
}

#[tokio::test]
async fn a_mutator_alters_each_new_replica_set_so_the_deployment_makes_another() {
    let namespace = Namespace::shared("runaway", "enforce").await;
    let sample = objects::workload("ReplicaSet", "any");
    let mutator = Mutator::start(&namespace, &sample, |set| {
        set["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = json!("Always");
    })
    .await;
    let web =
        with(&objects::deployment("web"), json!({"spec": {"replicas": 0, "revisionHistoryLimit": 10_000}}));
    namespace.admin.create(&web).await.unwrap();

    let replica_sets = async || namespace.admin.list(&sample).await.unwrap();
    eventually("dozens of ReplicaSets", async || (replica_sets().await.len() >= 25).then_some(())).await;
    drop(mutator);
    expect::settled(&namespace.admin, &web).await;

    let findings = expect::findings(&namespace).await;
    let [finding] = &findings[..] else { panic!("expected one finding: {findings:#?}") };
    let altered =
        |set: &&Value| set["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] == "Always";
    // The first is the one that it asked for.
    let count = replica_sets().await.iter().filter(altered).count() - 1;
    assert_eq!(
        expect::line(finding),
        format!("runaway x{count} by deployment-controller on replicasets.apps web")
    );
    expect::untouched(&namespace).await;
}
