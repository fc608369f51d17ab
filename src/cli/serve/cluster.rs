//! `serve --kubeconfig`: guards a cluster from outside, for as long as the process runs.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
};

use anyhow::{Context, Result};
use kube::Client;
use tokio::sync::watch;

use super::{
    args::ServeArgs,
    running::{IfMissing, RunningGuard},
};
use crate::cli::{filter::Filter, scope};
use crate::cluster::{
    self, Address, ClusterArgs, Endpoint, Placement, RegisteredGuard, Replica, ReplicaSettings, ReplicaState,
};
use crate::policy::Mode;

pub async fn run(args: &ServeArgs, kubeconfig: &Path, guard: RunningGuard) -> Result<()> {
    let client = cluster::connect(&ClusterArgs {
        kubeconfig: Some(kubeconfig.into()),
        context: args.context.clone(),
        ..ClusterArgs::default()
    })
    .await?;
    guard.serve_certificate_files(args, IfMissing::Create)?;
    let mut certificates = guard.certificate.changes();
    let certificate = certificates.borrow_and_update().clone();
    let token = cluster::new_token()?;
    guard.control.open(Some(&token));
    let endpoint = watch::Sender::new(Endpoint {
        address: Address::Url(callable(guard.address)),
        token,
        ca_bundle: certificate.context("no certificate")?.chain_pem().into(),
    });
    let replica = Replica::new(ReplicaSettings {
        client: client.clone(),
        engine: guard.engine.clone(),
        identity: format!("{}/{}", guard.address, std::process::id()),
        placement: Placement::Outside,
        endpoint: endpoint.subscribe(),
        hooks: guard.hooks(),
    });

    let mut states = replica.state();
    let (mut gate, mut refusal) = (args.exit_report.gate(), None);
    let follow = async {
        loop {
            tokio::select! {
                Ok(()) = states.changed() => {
                    let ReplicaState { active, called, .. } = *states.borrow_and_update();
                    if active {
                        args.exit_report.start_from(|| guard.engine.report(crate::clock::now()));
                    }
                    if let Some(filter) = gate.take_if(|_| called) {
                        refusal = require_matchable(&client, filter).await.err();
                    }
                    if refusal.is_some() {
                        guard.shutdown.cancel();
                    }
                    guard.metrics.probe_success.set(called.into());
                    guard.control.set_ready(called && !guard.shutdown.is_cancelled());
                }
                Ok(()) = certificates.changed() => {
                    if let Some(renewed) = certificates.borrow_and_update().clone() {
                        endpoint.send_modify(|endpoint| endpoint.ca_bundle = renewed.chain_pem().into());
                    }
                }
                else => return std::future::pending::<Infallible>().await,
            }
        }
    };
    tokio::select! {
        outcome = replica.run(guard.notices, guard.shutdown.clone()) => outcome?,
        never = follow => match never {},
    }
    refusal.map_or(Ok(()), |error| Err(error.into()))
}

/// A filter that cannot match would make `--check` pass whatever the suite does.
async fn require_matchable(client: &Client, filter: &Filter) -> Result<(), cluster::Error> {
    let coverage = RegisteredGuard::find(client).await?.coverage;
    // A default of `off` proves nothing yet: a rule, or a label that the suite sets, may override it.
    scope::require_watched(client, &coverage, Mode::Audit.as_str(), filter.namespaces()).await?;
    scope::require_resources(client, &coverage, filter.resources(), true).await?;
    Ok(())
}

/// An address of all interfaces cannot be called, but loopback is among them.
fn callable(bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, bound.port()).into() } else { bound }
}
