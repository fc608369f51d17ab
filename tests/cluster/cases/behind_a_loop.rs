//! How long real work waits behind an endless loop that is being rejected, measured at the operator.
//!
//! One operator is run three ways: with client-go's back-off, by kube-rs's `Controller`, and by kopf.

use std::{any::Any, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::expect::{self, metrics};
use crate::harness::{
    Actor, Controller, KubeRsController, Namespace, Outcome, Process, eventually, eventually_within, faults,
    objects::{config_map, owned_by, secret, widget},
    scratch, step_aside, tools,
};

const PERIOD_MS: u64 = 200;

#[derive(Clone, Copy, Debug)]
enum Runtime {
    ClientGo,
    KubeRs,
    Kopf,
}

/// What each reconcile does first. `looping_operator.py` knows these by name.
#[derive(Clone, Copy, Debug)]
enum Fault {
    NoOp,
    Recreate,
}

macro_rules! cases {
    ($scenario:ident: $($name:ident = $runtime:ident $fault:ident),+) => {
        mod $scenario {
            $(#[tokio::test]
            async fn $name() {
                super::$scenario(super::Runtime::$runtime, super::Fault::$fault).await;
            })+
        }
    };
}

cases!(a_deleted_secret_is_back_within_about_a_minute:
    client_go_no_op = ClientGo NoOp, client_go_recreate = ClientGo Recreate,
    kube_rs_no_op = KubeRs NoOp, kube_rs_recreate = KubeRs Recreate,
    kopf_no_op = Kopf NoOp, kopf_recreate = Kopf Recreate
);
cases!(a_change_to_the_owners_spec_meets_no_rejection:
    client_go_no_op = ClientGo NoOp, client_go_recreate = ClientGo Recreate,
    kube_rs_recreate = KubeRs Recreate, kopf_recreate = Kopf Recreate
);

fn owner() -> Value {
    widget("database")
}

fn password() -> Value {
    secret("password", "value")
}

/// The fault, and then the real work: a Secret that exists, and the owner's size in a ConfigMap.
async fn reconcile(operator: Actor, fault: Fault) -> Outcome<()> {
    let owner = operator.get(&owner()).await?;
    let looping = owned_by(&config_map("looping", "same"), &owner);
    match fault {
        Fault::NoOp => operator.replace(&looping).await?,
        Fault::Recreate => faults::recreate(&operator, &looping).await?,
    };
    if operator.find(&password()).await?.is_none() {
        operator.create(&owned_by(&password(), &owner)).await?;
    }
    let size = config_map("size", &owner["spec"]["size"].to_string());
    if operator.get(&size).await?["data"] != size["data"] {
        operator.replace(&size).await?;
    }
    Ok(())
}

/// An operator whose loop the guard has begun to reject.
struct Looping {
    namespace: Namespace<'static>,
    operator: Actor,
    _running: Box<dyn Any>,
}

async fn start(name: &str, runtime: Runtime, fault: Fault) -> Looping {
    let namespace =
        Namespace::shared(&format!("{name}-{runtime:?}-{fault:?}").to_lowercase(), "enforce").await;
    let operator = namespace.controller("operator").await;
    let owner = namespace.admin.create(&owner()).await.unwrap();
    for child in [config_map("looping", "same"), config_map("size", "1"), password()] {
        operator.create(&owned_by(&child, &owner)).await.unwrap();
    }
    let running: Box<dyn Any> = match runtime {
        Runtime::ClientGo => {
            let controller = Controller::new(&operator).watching(&owner).watching(&password());
            Box::new(controller.every_ms(PERIOD_MS).run(move |operator, _| reconcile(operator, fault)))
        }
        Runtime::KubeRs => {
            let (period, reconcile) =
                (Duration::from_millis(PERIOD_MS), move |actor| reconcile(actor, fault));
            Box::new(KubeRsController::start(&operator, (&owner, &password()), period, reconcile).await)
        }
        Runtime::Kopf => {
            let mut kopf = namespace.plane.command(tools::kopf());
            kopf.env("KUBECONFIG", &operator.kubeconfig).env("FAULT", format!("{fault:?}"));
            kopf.env("PYTHONDONTWRITEBYTECODE", "1").env("NO_PROXY", "127.0.0.1");
            kopf.args(["run", "--standalone", "--namespace", &namespace.name]);
            kopf.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/cases/looping_operator.py"));
            Box::new(Process::spawn(&mut kopf, &scratch("kopf").join("kopf.log")))
        }
    };
    let rejected = async || (metrics().await.actions(&operator.name, "rejected") > 0).then_some(());
    eventually("the loop to be rejected", rejected).await;
    // Not sooner: on a crowded plane the no-ops would be too slow to be a loop.
    step_aside();
    Looping { namespace, operator, _running: running }
}

async fn a_deleted_secret_is_back_within_about_a_minute(runtime: Runtime, fault: Fault) {
    let looping = start("wait", runtime, fault).await;
    let person = &looping.namespace.admin;
    // Each event starts a reconcile that fails, and so doubles client-go's back-off.
    for event in 0..20 {
        let touched = json!({"metadata": {"labels": {format!("event-{event}"): ""}}});
        person.patch(&password(), "", touched).await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    person.delete(&password()).await.unwrap();
    // kopf waits 60 s after any error.
    let limit = Duration::from_secs(if matches!(runtime, Runtime::Kopf) { 75 } else { 60 });
    eventually_within(limit, "the Secret to be back", async || person.find(&password()).await.unwrap()).await;
}

#[tokio::test]
async fn a_reconcile_gets_past_eight_looping_objects_within_a_minute() {
    let namespace = Namespace::shared("wait-eight", "enforce").await;
    let operator = namespace.controller("operator").await;
    operator.create(&password()).await.unwrap();
    let controller = Controller::new(&operator).watching(&password()).every_ms(PERIOD_MS);
    let _running = controller.run(async |operator, _| {
        for index in 0..8 {
            faults::recreate(&operator, &config_map(&format!("looping-{index}"), "same")).await?;
        }
        if operator.find(&password()).await?.is_none() {
            operator.create(&password()).await?;
        }
        Ok(())
    });
    expect::rejections(&operator, 1).await;
    step_aside();

    namespace.admin.delete(&password()).await.unwrap();
    let back = async || namespace.admin.find(&password()).await.unwrap();
    eventually_within(Duration::from_mins(1), "the Secret to be back", back).await;
}

async fn a_change_to_the_owners_spec_meets_no_rejection(runtime: Runtime, fault: Fault) {
    let looping = start("spec", runtime, fault).await;
    let person = &looping.namespace.admin;
    person.patch(&owner(), "", json!({"spec": {"size": 2}})).await.unwrap();
    let changed = Timestamp::now();

    // Only the audit log shows the rejections that a client hides by retrying.
    let stored_size =
        |event: &Value| event["objectRef"]["name"] == "size" && event["responseObject"]["data"]["key"] == "2";
    eventually("the new size", async || {
        (person.get(&config_map("size", "")).await.unwrap()["data"]["key"] == "2").then_some(())
    })
    .await;
    let before_the_work = eventually("the log to have the new size", async || {
        let log = std::fs::read_to_string(looping.namespace.audit_log(&[]).await).unwrap();
        let mut events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        events.truncate(events.iter().position(stored_size)?);
        Some(events)
    })
    .await;
    let received = |event: &Value| event["requestReceivedTimestamp"].as_str().unwrap().parse::<Timestamp>();
    let rejected = before_the_work.iter().filter(|event| {
        event["user"]["username"] == looping.operator.name && event["responseStatus"]["code"] == 429
    });
    let rejected: Vec<_> = rejected.map(|event| received(event).unwrap()).collect();
    assert!(!rejected.is_empty() && rejected.iter().all(|at| *at < changed), "{rejected:?}, {changed}");
}
