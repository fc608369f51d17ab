//! Under `enforce` a cosmetic loop ends with no error, however it writes and whoever else touches the object.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::expect::{self, metrics};
use crate::harness::{
    Actor, Controller, Mutator, Namespace, Style, eventually, faults,
    objects::{self, resource_version, with},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Company {
    Alone,
    /// A second field manager owns part of the object, and a later webhook injects `env`.
    Crowded,
}

/// Names a test for each way of writing, alone and in company.
macro_rules! in_every_way {
    ($scenario:ident) => {
        mod $scenario {
            in_every_way!($scenario, put, Put, Alone);
            in_every_way!($scenario, merge_patch, MergePatch, Alone);
            in_every_way!($scenario, apply, Apply, Alone);
            in_every_way!($scenario, put_in_company, Put, Crowded);
            in_every_way!($scenario, merge_patch_in_company, MergePatch, Crowded);
            in_every_way!($scenario, apply_in_company, Apply, Crowded);
        }
    };
    ($scenario:ident, $name:ident, $style:ident, $company:ident) => {
        #[tokio::test]
        async fn $name() {
            super::$scenario(super::Style::$style, super::Company::$company).await;
        }
    };
}

in_every_way!(a_timestamp_loop_dies);
in_every_way!(shuffled_env_makes_no_more_replica_sets);

fn inject_env(object: &mut Value) {
    let injected = json!({"name": "MESH", "value": "on"});
    let env = &mut object["spec"]["template"]["spec"]["containers"][0]["env"];
    let mut variables = env.as_array().cloned().unwrap_or_default();
    if !variables.contains(&injected) {
        variables.push(injected);
    }
    *env = variables.into();
}

/// Creates `object` the way its operator will go on writing it.
async fn stage(
    name: &str,
    style: Style,
    company: Company,
    object: &Value,
) -> (Namespace<'static>, Actor, Option<Mutator>) {
    let namespace =
        Namespace::shared(&format!("{name}-{style:?}-{company:?}").to_lowercase(), "enforce").await;
    let operator = namespace.controller("operator").await;
    let mutator = match company {
        Company::Alone => None,
        Company::Crowded => Some(Mutator::start(&namespace, object, inject_env).await),
    };
    match style {
        Style::Apply => operator.apply(object).await.unwrap(),
        _ => operator.create(object).await.unwrap(),
    };
    (namespace, operator, mutator)
}

/// Has a second field manager apply `fields`.
async fn share(namespace: &Namespace<'_>, object: &Value, subresource: &str, fields: Value) {
    let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let part = with(&objects::named(version, kind, objects::name(object)), fields);
    namespace.controller("neighbour").await.update(Style::Apply, subresource, &part).await.unwrap();
}

fn kafka(tick: u64) -> Value {
    let spec = json!({"spec": {"template": objects::template("kafka")}, "status": {"lastBackupTime": faults::time(0)}});
    faults::ready_at(&with(&objects::widget("kafka"), spec), tick)
}

async fn a_timestamp_loop_dies(style: Style, company: Company) {
    let (namespace, operator, _mutator) = stage("timestamp", style, company, &kafka(0)).await;
    if company == Company::Crowded {
        share(&namespace, &kafka(0), "status", json!({"status": {"replicas": 3}})).await;
    }

    // Each stored write wakes the operator for the next, so the first absorbed one is the last.
    let controller = Controller::new(&operator).watching(&kafka(0));
    let controller = controller.run(move |operator, tick| async move {
        faults::write(&operator, style, "status", &kafka(tick)).await.map(drop)
    });
    controller.reach(12).await;
    let absorbed = async || (metrics().await.actions(&operator.name, "absorbed") > 0).then_some(());
    eventually("a write to be absorbed", absorbed).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let reconciles = controller.stop().await;
    assert!(reconciles <= 14, "the loop went on for {reconciles} reconciles");

    let start = Instant::now();
    let mut versions = HashSet::from([resource_version(&operator.get(&kafka(0)).await.unwrap()).to_owned()]);
    for tick in 100..160 {
        let answer = faults::write(&operator, style, "status", &kafka(tick)).await.unwrap();
        versions.insert(resource_version(&answer).to_owned());
        // Field managers' times are in whole seconds, so the writes must span a few.
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
    let (stored, took) = (versions.len() as u64 - 1, start.elapsed());
    assert!(
        stored <= 1 + took.as_secs() / 10,
        "{stored} of 60 writes in {took:?} were stored, not one each 10 s"
    );

    let backed_up = with(&kafka(200), json!({"status": {"lastBackupTime": faults::time(200)}}));
    let answer = faults::write(&operator, style, "status", &backed_up).await.unwrap();
    assert_eq!(answer["status"]["lastBackupTime"], faults::time(200), "some other time must be stored");
    assert_eq!(answer["status"]["replicas"] == 3, company == Company::Crowded);
    assert!(operator.failures().is_empty(), "{:?}", operator.failures());
}

async fn shuffled_env_makes_no_more_replica_sets(style: Style, company: Company) {
    let proxy = |tick| faults::shuffled_env("proxy", tick);
    let (namespace, operator, _mutator) = stage("shuffle", style, company, &proxy(0)).await;
    if company == Company::Crowded {
        share(&namespace, &proxy(0), "", json!({"metadata": {"labels": {"team": "tools"}}})).await;
    }
    let replica_sets = async || operator.list(&objects::workload("ReplicaSet", "any")).await.unwrap().len();
    let shuffle = async |tick| {
        faults::write(&operator, style, "", &proxy(tick)).await.unwrap();
    };
    expect::settled(&operator, &proxy(0)).await;
    for tick in 1..=3 {
        shuffle(tick).await;
        expect::settled(&operator, &proxy(0)).await;
    }
    assert_eq!(replica_sets().await, 4);

    let before = operator.get(&proxy(0)).await.unwrap();
    for tick in 4..14 {
        shuffle(tick).await;
    }
    let after = expect::settled(&operator, &proxy(0)).await;
    assert_eq!(after["metadata"]["generation"], before["metadata"]["generation"]);
    assert_eq!(after["metadata"]["resourceVersion"], before["metadata"]["resourceVersion"]);
    assert_eq!(replica_sets().await, 4);
    assert_eq!(metrics().await.actions(&operator.name, "absorbed"), 10);

    let upgraded = objects::with_container(&proxy(14), json!({"image": "example.test/app:2"}));
    faults::write(&operator, style, "", &upgraded).await.unwrap();
    expect::settled(&operator, &upgraded).await;
    assert_eq!(replica_sets().await, 5, "a real change must still roll out");
    let expected =
        "cosmetic x13 by operator on deployments.apps proxy at spec.template.spec.containers[name=app].env";
    expect::only_finding(&namespace, expected).await;
}
