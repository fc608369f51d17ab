//! `churnguard serve`: starts the two ports, attaches them to a cluster if there is one, and drains.

mod args;
mod cluster;
mod exit_report;
mod installed;
pub mod listen;
mod live_config;
mod logs;
mod reload;
mod running;

use std::{env, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, anyhow};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;

use super::gate::Evidence;
use crate::{
    clock,
    engine::{Engine, Notice},
    report::Losses,
    server::{Control, Metrics, Monitor, ReadinessHistory, Webhook, body::Budget, port::Port},
};
pub use args::ServeArgs;
use live_config::LiveConfig;
use running::{IfMissing, RunningGuard};

/// One thread outruns an API server, and a second keeps a large review from holding up the others.
/// More would cost memory: the allocator keeps what each thread has freed for that thread.
const THREADS: usize = 2;

/// The runtime that the webhook runs on.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(THREADS).enable_all().build()
}

pub fn run(args: &ServeArgs) -> Result<ExitCode> {
    logs::init(args.log_format);
    args.exit_report.prepare()?;
    let source = reload::ConfigSource { path: args.config.clone(), mode: args.mode };
    let text = source.read()?;
    let engine = Arc::new(super::engine::new_engine(source.parse(&text)?)?);
    let (metrics, control) = (Metrics::new(), Arc::<Control>::default());
    let config = LiveConfig::new(engine.clone());
    source.follow(text, config.clone(), metrics.config_reloaded.clone());

    let (notify, notices, logger) = logs::notices(metrics.clone());
    let served = runtime()?.block_on(serve(args, &engine, &config, &metrics, &control, (notify, notices)));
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
    let filter = args.exit_report.filter.resolved(&config.names());
    let mut evidence = Evidence {
        report: engine.report(clock::now()),
        failure: blind.map(String::from),
        seen: args.exit_report.gate().map(|_| engine.seen()),
        losses: Losses { dropped: engine.dropped(), ..control.losses.lock().clone() },
        ..Evidence::default()
    };
    if args.exit_report.gate().is_some()
        && !metrics.requests.any(|user, resource| filter.covers(user, resource))
    {
        evidence.gaps.push("No write that the guard saw matches --controller and --resource.".to_owned());
    }
    let code = args.exit_report.finish(&filter, evidence);
    tracing::info!("stopped");
    served.and(code)
}

async fn serve(
    args: &ServeArgs,
    engine: &Arc<Engine>,
    config: &Arc<LiveConfig>,
    metrics: &Arc<Metrics>,
    control: &Arc<Control>,
    (notify, notices): (mpsc::Sender<Notice>, mpsc::Receiver<Notice>),
) -> Result<()> {
    let bind = |address: listen::ListenAddress, flag| {
        let failed = || format!("cannot listen on {address} (set {flag})");
        address.bind().with_context(failed)
    };
    let webhook_socket = bind(args.listen, "--listen")?;
    let monitor_socket = bind(args.metrics_listen, "--metrics-listen")?;
    let guard = RunningGuard {
        engine: engine.clone(),
        config: config.clone(),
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
async fn attach(args: &ServeArgs, guard: RunningGuard) -> Result<()> {
    if let Some(kubeconfig) = &args.kubeconfig {
        return Box::pin(cluster::run(args, kubeconfig, guard)).await;
    }
    if args.installed.in_cluster {
        return Box::pin(installed::run(args, guard)).await;
    }
    guard.serve_certificate_files(args, IfMissing::Create)?;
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
