//! `serve --in-cluster`: one replica of an installed guard, from its first certificate to its handover.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use kube::Client;
use tokio::{
    fs,
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    args::ServeArgs,
    running::{IfMissing, RunningGuard},
};
use crate::{
    cluster::{
        self, ActivePod, Address, CredentialsSecret, Endpoint, Heartbeat, NAME, Placement, Replica,
        ReplicaSettings, ReplicaState,
    },
    server::{Control, Metrics},
    tls::{
        self, Resolver,
        rotation::{LONGEST_PERIOD, Schedule},
    },
};

const SERVICE_PORT: u16 = 443;
const POLL: Duration = Duration::from_millis(500);
/// A standby turns ready after this long even if the guard is not being called, or a fix could never roll out.
const READY_ANYWAY: Duration = Duration::from_secs(30);
/// How long a departing replica serves on, while the Service turns to its successor.
const LINGER: Duration = Duration::from_secs(1);

pub async fn run(args: &ServeArgs, guard: RunningGuard) -> Result<()> {
    let name = std::env::var("POD_NAME")
        .context("--in-cluster is for the Helm chart's pods, and POD_NAME is not set")?;
    let client = cluster::connect(&cluster::ClusterArgs::default()).await?;
    if args.cert_dir.is_some() {
        guard.serve_certificate_files(args, IfMissing::Fail)?;
    }
    let namespace = client.default_namespace().to_owned();
    let (publish, endpoint) = watch::channel(Endpoint {
        address: Address::Service { namespace: namespace.clone(), name: NAME.to_owned(), port: SERVICE_PORT },
        token: String::new(),
        ca_bundle: Vec::new(),
    });
    let schedule = args.cert_dir.is_none().then(|| Schedule {
        host: format!("{NAME}.{namespace}.svc"),
        period: args.installed.rotate_every.unwrap_or(LONGEST_PERIOD),
    });
    let secret = CredentialsSecret::new(client.clone(), &namespace, schedule, guard.hooks());
    let pod = ActivePod::new(client.clone(), &namespace, &name, guard.hooks());
    let replica = Replica::new(ReplicaSettings {
        client: client.clone(),
        engine: guard.engine.clone(),
        identity: name,
        placement: Placement::Pod { namespace, cluster_role: NAME.to_owned() },
        endpoint: endpoint.clone(),
        hooks: guard.hooks(),
    });
    let state = replica.state();

    let credentials = secret.run(|credentials| {
        publish.send_modify(|endpoint| {
            endpoint.token = credentials.token;
            if let Some((identity, bundle)) = credentials.certificate {
                guard.certificate.set(identity);
                endpoint.ca_bundle = bundle;
            }
        });
    });
    let lifecycle = async {
        let mut first = endpoint.clone();
        let complete = first.wait_for(|it| !it.token.is_empty() && !it.ca_bundle.is_empty());
        if (guard.shutdown.run_until_cancelled(complete).await).is_none() {
            return Ok(());
        }
        let background = async {
            tokio::join!(
                open_while_active(&guard.control, &guard.metrics, state.clone(), endpoint.clone()),
                label(&pod, state.clone()),
                (guard.shutdown).run_until_cancelled(turn_ready(&guard.control, client, state.clone())),
            );
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = replica.run(guard.notices, guard.shutdown.clone()) => outcome,
            never = background => never,
        };
        let _ = tokio::join!(timeout(LINGER, pod.release()), sleep(LINGER));
        Ok(outcome?)
    };
    tokio::select! {
        outcome = lifecycle => outcome,
        error = credentials => Err(error.into()),
        never = trust_files(args.cert_dir.as_deref(), &guard.certificate, &publish) => never,
    }
}

/// Takes reviews only while active, and only with the current token.
async fn open_while_active(
    control: &Control,
    metrics: &Metrics,
    mut state: watch::Receiver<ReplicaState>,
    mut endpoint: watch::Receiver<Endpoint>,
) {
    loop {
        let ReplicaState { active, called, .. } = *state.borrow_and_update();
        if active {
            control.open(Some(&endpoint.borrow_and_update().token));
        } else {
            control.close();
        }
        metrics.probe_success.set((active && called).into());
        tokio::select! {
            Ok(()) = state.changed() => {}
            Ok(()) = endpoint.changed() => {}
            else => return,
        }
    }
}

/// Has the pod carry the active label for as long as it holds the Lease.
async fn label(pod: &ActivePod, mut state: watch::Receiver<ReplicaState>) {
    loop {
        let active = state.borrow().active;
        let work = async {
            if active {
                pod.hold().await;
            } else {
                pod.release().await;
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = work => {}
            changed = state.wait_for(|state| state.active != active) => if changed.is_err() {
                return;
            },
        }
    }
}

/// The active replica is ready at once, since the Service sends it nothing before. A standby waits
/// until the guard is being called, so that a finished rollout means a guard that works.
async fn turn_ready(control: &Control, client: Client, mut state: watch::Receiver<ReplicaState>) {
    let called = |heartbeat: Heartbeat| heartbeat.holder.is_some() && heartbeat.called_since.is_some();
    let another_is_called = async {
        while !(Heartbeat::fetch(&client, client.default_namespace()).await).is_ok_and(called) {
            sleep(POLL).await;
        }
    };
    tokio::select! {
        _ = state.wait_for(|state| state.active) => {}
        _ = timeout(READY_ANYWAY, another_is_called) => {}
    }
    control.set_ready(true);
}

/// Has the API server trust the mounted `ca.crt`, which covers renewals to come, and the very
/// certificate in use, which covers a CA file that is absent, broken or a step ahead.
async fn trust_files(
    dir: Option<&Path>,
    certificate: &Resolver,
    publish: &watch::Sender<Endpoint>,
) -> Result<()> {
    let Some(dir) = dir else {
        return std::future::pending().await;
    };
    let mut served = certificate.changes();
    loop {
        // The Lease is renewed by the same task, which a stalled volume must not hold up.
        let ca = fs::read(dir.join("ca.crt")).await.unwrap_or_default();
        let mut bundle = tls::certificates_only(&ca).unwrap_or_default();
        if let Some(identity) = &*served.borrow_and_update() {
            bundle.extend(identity.chain_pem());
        }
        if publish.borrow().ca_bundle != bundle {
            publish.send_modify(|endpoint| endpoint.ca_bundle = bundle);
        }
        let _ = timeout(POLL, served.changed()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::{process::Command, sync::mpsc, thread};

    use super::*;

    #[tokio::test]
    async fn a_stalled_read_of_the_ca_file_holds_up_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let pipe = dir.path().join("ca.crt");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        // A read of a named pipe blocks until somebody writes to it.
        let (went_on, heard) = mpsc::channel();
        let writer = thread::spawn(move || {
            let in_time = heard.recv_timeout(Duration::from_secs(30)).is_ok();
            std::fs::write(pipe, "").unwrap();
            in_time
        });
        let address = Address::Url(([127, 0, 0, 1], 0).into());
        let endpoint = watch::Sender::new(Endpoint { address, token: String::new(), ca_bundle: Vec::new() });
        let certificate = Resolver::default();
        let mut reading = std::pin::pin!(trust_files(Some(dir.path()), &certificate, &endpoint));
        assert!(futures::poll!(&mut reading).is_pending());
        let _ = went_on.send(());
        assert!(writer.join().unwrap());
    }
}
