//! Replicas of an installed guard, run in this process against a real API server: one is active, never two.

use std::{sync::Arc, time::Duration};

use churnguard::{
    cluster::{Address, Endpoint, Heartbeat, Placement, Replica, ReplicaSettings, ReplicaState, ServerHooks},
    engine::Engine,
    policy::Config,
};
use tokio::sync::{mpsc, watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{mutating, validating};
use crate::harness::*;

struct TestReplica {
    name: String,
    state: watch::Receiver<ReplicaState>,
    shutdown: CancellationToken,
    /// Dropping it is a crash.
    task: AbortOnDropHandle<()>,
}

impl TestReplica {
    fn start(admin: &Actor, name: String, port: &Port) -> Self {
        let endpoint =
            Endpoint { address: Address::Url(port.addr()), token: "abc".into(), ca_bundle: Vec::new() };
        let member = Replica::new(ReplicaSettings {
            client: admin.client(),
            engine: Arc::new(Engine::new(Config::default(), [0; 16])),
            identity: name.clone(),
            placement: Placement::Pod { namespace: "default".into(), cluster_role: "cluster-admin".into() },
            endpoint: watch::channel(endpoint).1,
            hooks: ServerHooks {
                probes: watch::channel(0).1,
                on_notice: Box::new(drop),
                losses: Arc::default(),
                on_discovery: Box::new(drop),
                on_write_error: Box::new(|| ()),
            },
        });
        let (state, shutdown) = (member.state(), CancellationToken::new());
        let run = Box::pin(member.run(mpsc::channel(1).1, shutdown.clone()));
        let task = AbortOnDropHandle::new(tokio::spawn(async { run.await.unwrap() }));
        Self { name, state, shutdown, task }
    }
}

/// Waits for a replica to become active, and checks for two renewals that it is the only one.
async fn sole_leader(admin: &Actor, replicas: &mut Vec<TestReplica>) -> TestReplica {
    let active = || {
        let mut active = (0..replicas.len()).filter(|index| replicas[*index].state.borrow().active);
        let first = active.next();
        assert_eq!(active.next(), None, "two replicas are active");
        first
    };
    let leader = eventually("a leader", async || active()).await;
    for _ in 0..40 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        assert_eq!(active(), Some(leader));
    }
    let heartbeat = Heartbeat::fetch(&admin.client(), "default").await.unwrap();
    assert_eq!(heartbeat.holder.as_ref(), Some(&replicas[leader].name));
    replicas.remove(leader)
}

#[tokio::test]
async fn one_replica_leads_through_a_race_a_deleted_lease_a_handover_and_a_crash() {
    let plane = Plane::start().await;
    let (admin, port) = (plane.admin().await, Port::reserve());
    let start = |number| TestReplica::start(&admin, format!("replica-{number}"), &port);
    let mut replicas: Vec<_> = (0..4).map(start).collect();

    let first = sole_leader(&admin, &mut replicas).await;
    let lease = objects::named("coordination.k8s.io/v1", "Lease", "churnguard");
    let name = first.name.clone();
    replicas.push(first);
    admin.delete(&lease).await.unwrap();
    let first = sole_leader(&admin, &mut replicas).await;
    assert_eq!(first.name, name);

    let crd =
        objects::named("apiextensions.k8s.io/v1", "CustomResourceDefinition", churnguard::cluster::CRD_NAME);
    for ours in [validating(), mutating(), crd, lease] {
        let stored = eventually("our object", async || admin.find(&ours).await.unwrap()).await;
        assert_eq!(stored["metadata"]["ownerReferences"][0]["name"], "cluster-admin");
    }

    let registration = admin.get(&validating()).await.unwrap();
    first.shutdown.cancel();
    first.task.await.unwrap();
    let released = Heartbeat::fetch(&admin.client(), "default").await.unwrap();
    assert_ne!(released.holder, Some(name));
    let second = sole_leader(&admin, &mut replicas).await;
    assert_eq!(admin.get(&validating()).await.unwrap(), registration);

    drop(second);
    sole_leader(&admin, &mut replicas).await;
}
