//! The parts of a running guard that tie it to a cluster.

use std::{env, net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{args::ServeArgs, live_config::LiveConfig, reload};
use crate::{
    clock,
    cluster::ServerHooks,
    engine::{Engine, Notice},
    server::{Control, Metrics},
    tls,
};

/// The running guard, as the code that attaches it to a cluster sees it.
pub struct RunningGuard {
    pub engine: Arc<Engine>,
    pub config: Arc<LiveConfig>,
    pub metrics: Arc<Metrics>,
    pub control: Arc<Control>,
    pub certificate: Arc<tls::Resolver>,
    /// Where the webhook is bound.
    pub address: SocketAddr,
    /// Notices that have been logged.
    pub notices: mpsc::Receiver<Notice>,
    /// Takes notices that come from elsewhere than a review, to be logged and passed to `notices`.
    pub notify: mpsc::Sender<Notice>,
    /// Cancelled by SIGTERM or SIGINT.
    pub shutdown: CancellationToken,
}

/// What to do about a `--cert-dir` with no certificate in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Fail,
}

impl RunningGuard {
    /// Ties a replica's work in the cluster to the probes, log and metrics of this process.
    pub fn hooks(&self) -> ServerHooks {
        let (metrics, notify) = (self.metrics.clone(), self.notify.clone());
        let errors = self.metrics.cluster_write_errors.clone();
        let config = self.config.clone();
        ServerHooks {
            probes: self.control.probes(),
            on_notice: Box::new(move |notice| metrics.pass_on(notice, &notify)),
            losses: self.control.losses.clone(),
            on_discovery: Box::new(move |names| config.add_names(names)),
            on_write_error: Box::new(move || {
                errors.inc();
            }),
        }
    }

    /// Serves the certificate in `--cert-dir`, and follows changes to it.
    pub fn serve_certificate_files(&self, args: &ServeArgs, missing: IfMissing) -> Result<()> {
        let dir = args.cert_dir.clone().or_else(default_cert_dir);
        let dir = dir.context("there is no home folder to keep a certificate in; set --cert-dir")?;
        let failed = || format!("cannot serve the certificate in {}", dir.display());
        if missing == IfMissing::Create {
            tls::files::ensure(&dir, self.address.ip(), clock::now().wall).with_context(failed)?;
        }
        let healthy = self.metrics.certificate_reloaded.clone();
        reload::certificate(dir.clone(), self.certificate.clone(), healthy).with_context(failed)?;
        let file = tls::files::certificate_path(&dir);
        tracing::info!(file = %file.display(), "certificate loaded");
        Ok(())
    }
}

fn default_cert_dir() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let state =
        (state.filter(|dir| dir.is_absolute())).or_else(|| Some(env::home_dir()?.join(".local/state")))?;
    Some(state.join("churnguard"))
}
