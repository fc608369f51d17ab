//! `churnguard serve`: starts the two ports, attaches them to a cluster if there is one, and drains.

mod cluster;
mod exit_report;
mod installed;
pub mod listen;
mod logs;
mod reload;

use std::{env, net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, anyhow};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;

use super::filter::Filter;
use crate::{
    clock,
    engine::{Engine, Notice},
    policy::Mode,
    server::{Control, Metrics, Monitor, ReadinessHistory, Webhook, body::Budget, port::Port},
    tls,
};
use exit_report::ExitReportArgs;

/// One thread outruns an API server, and a second keeps a large review from holding up the others.
/// More would cost memory: the allocator keeps what each thread has freed for that thread.
const THREADS: usize = 2;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The configuration file, reloaded when it changes
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The default mode, over the file's: off, audit, enforce or strict
    #[arg(long)]
    mode: Option<Mode>,

    /// Where to serve /validate and /mutate, over TLS. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    listen: listen::Address,

    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    metrics_listen: listen::Address,

    /// The folder of tls.crt and tls.key, made if missing [default: ~/.local/state/churnguard]
    #[arg(long, value_name = "DIR")]
    cert_dir: Option<PathBuf>,

    /// Register with this cluster while running: for envtest, kind and other test clusters
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,

    #[command(flatten)]
    installed: installed::InstalledArgs,

    /// The format of the log [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<logs::Format>,

    #[command(flatten)]
    exit_report: ExitReportArgs,
}

/// The running guard, as the code that attaches it to a cluster sees it.
pub struct Guard {
    pub engine: Arc<Engine>,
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
pub enum Missing {
    Create,
    Fail,
}

impl Guard {
    /// Serves the certificate in `--cert-dir`, and follows changes to it.
    pub fn serve_certificate_files(&self, args: &Args, missing: Missing) -> Result<()> {
        let dir = args.cert_dir.clone().or_else(default_cert_dir);
        let dir = dir.context("there is no home folder to keep a certificate in; set --cert-dir")?;
        let failed = || format!("cannot serve the certificate in {}", dir.display());
        if missing == Missing::Create {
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

/// The runtime that the webhook runs on.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(THREADS).enable_all().build()
}

pub fn run(args: &Args) -> Result<ExitCode> {
    logs::init(args.log_format);
    args.exit_report.prepare()?;
    let source = reload::ConfigSource { path: args.config.clone(), mode: args.mode };
    let text = source.read()?;
    let engine = Arc::new(super::engine::new_engine(source.parse(&text)?)?);
    let (metrics, control) = (Metrics::new(), Arc::<Control>::default());
    source.follow(text, engine.clone(), metrics.config_reloaded.clone());

    let (notify, notices, logger) = logs::notices(metrics.clone());
    let served = runtime()?.block_on(serve(args, &engine, &metrics, &control, (notify, notices)));
    // Every sender went with the runtime, so this waits only for the last findings to be logged.
    let _ = logger.join();

    let blind = match (&served, control.readiness().history) {
        (Err(error), ReadinessHistory::NeverReady) => return Err(anyhow!("{error:#}")),
        (Err(_), _) => Some("The guard stopped with an error."),
        (_, ReadinessHistory::NeverReady) => Some("The guard never became ready."),
        (_, ReadinessHistory::Lapsed) => Some("The guard was not being called for part of the run."),
        _ if !metrics.requests.any(|_, _| true) => Some("No write reached the guard."),
        _ => None,
    };
    let report = engine.report(clock::now());
    let saw_its_subject = |gate: &Filter| metrics.requests.any(|user, resource| gate.covers(user, resource));
    let code = args.exit_report.finish(report, blind, args.exit_report.gate().is_none_or(saw_its_subject));
    tracing::info!("stopped");
    served.and(code)
}

async fn serve(
    args: &Args,
    engine: &Arc<Engine>,
    metrics: &Arc<Metrics>,
    control: &Arc<Control>,
    (notify, notices): (mpsc::Sender<Notice>, mpsc::Receiver<Notice>),
) -> Result<()> {
    let bind = |address: listen::Address, flag| {
        let failed = || format!("cannot listen on {address} (set {flag})");
        address.bind().with_context(failed)
    };
    let webhook_socket = bind(args.listen, "--listen")?;
    let monitor_socket = bind(args.metrics_listen, "--metrics-listen")?;
    let guard = Guard {
        engine: engine.clone(),
        metrics: metrics.clone(),
        control: control.clone(),
        certificate: Arc::default(),
        address: webhook_socket.local_addr()?,
        notices,
        notify,
        shutdown: shutdown_signal(control.clone())?,
    };
    tracing::info!(
        webhook = %guard.address,
        metrics = %monitor_socket.local_addr()?,
        mode = engine.config().mode.as_str(),
        version = env!("CARGO_PKG_VERSION"),
        "listening"
    );

    let webhook = Webhook {
        engine: engine.clone(),
        metrics: metrics.clone(),
        control: control.clone(),
        notices: guard.notify.clone(),
        replica: (env::var("POD_NAME").or_else(|_| env::var("HOSTNAME"))).unwrap_or_else(|_| "local".into()),
        budget: Budget::default(),
    };
    let monitor = Monitor {
        engine: engine.clone(),
        metrics: metrics.clone(),
        control: control.clone(),
        certificate: guard.certificate.clone(),
        scraping: Arc::default(),
    };
    let stop = CancellationToken::new();
    let tls = guard.certificate.clone().acceptor()?;
    let ports = [
        tokio::spawn(
            Port::secure(webhook_socket, tls, control.clone(), metrics).serve(webhook.router(), stop.clone()),
        ),
        tokio::spawn(Port::plain(monitor_socket).serve(monitor.router(), stop.clone())),
    ];
    let attached = attach(args, guard).await;
    stop.cancel();
    futures::future::try_join_all(ports).await?;
    attached
}

/// Opens the webhook, and returns once the process is to stop and has left its cluster, if any.
async fn attach(args: &Args, guard: Guard) -> Result<()> {
    if let Some(kubeconfig) = &args.kubeconfig {
        return Box::pin(cluster::run(args, kubeconfig, guard)).await;
    }
    if args.installed.in_cluster {
        return Box::pin(installed::run(args, guard)).await;
    }
    guard.serve_certificate_files(args, Missing::Create)?;
    // Without a cluster there are no Events to make of them.
    drop(guard.notices);
    guard.control.open(None);
    guard.control.set_ready(true);
    guard.shutdown.cancelled().await;
    Ok(())
}

fn shutdown_signal(control: Arc<Control>) -> Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        control.set_stopping();
        trigger.cancel();
    });
    Ok(shutdown)
}
