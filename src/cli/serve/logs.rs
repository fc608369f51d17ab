//! The log: its format, and the line for each finding.

use std::{
    io::{IsTerminal, stderr},
    sync::Arc,
    thread::JoinHandle,
};

use tokio::sync::mpsc;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use crate::{engine::Notice, server::Metrics};

/// Room for a burst of findings while whatever reads them is busy.
const QUEUE: usize = 1024;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// Sends the log to standard error, filtered by `RUST_LOG`.
pub fn init(format: Option<LogFormat>) {
    let terminal = stderr().is_terminal();
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter.from_env_lossy())
        .with_writer(stderr)
        .with_target(false)
        // Otherwise a closed standard error is a panic.
        .log_internal_errors(false);
    match (format, terminal) {
        (Some(LogFormat::Json), _) | (None, false) => log.json().flatten_event(true).init(),
        _ => log.with_ansi(console::colors_enabled_stderr()).init(),
    }
    // A panic's own message may quote the text that it was working on.
    std::panic::set_hook(Box::new(|panic| {
        let at = panic.location().map(ToString::to_string);
        tracing::error!(at, "internal error; this is a bug");
    }));
}

/// A channel of notices that logs each finding, once, on the way through. That happens on a thread
/// of its own, so a stalled reader of the log holds up no review.
pub fn notices(metrics: Arc<Metrics>) -> (mpsc::Sender<Notice>, mpsc::Receiver<Notice>, JoinHandle<()>) {
    let (sender, mut unlogged) = mpsc::channel::<Notice>(QUEUE);
    let (logged, receiver) = mpsc::channel(QUEUE);
    let thread = std::thread::spawn(move || {
        while let Some(notice) = unlogged.blocking_recv() {
            if notice.raised {
                metrics.count_raised(&notice.finding);
                log_finding(&notice);
            }
            metrics.pass_on(notice, &logged);
        }
    });
    (sender, receiver, thread)
}

fn log_finding(notice: &Notice) {
    let finding = &notice.finding;
    tracing::warn!(
        kind = finding.kind.as_str(),
        severity = finding.severity.as_str(),
        controller = finding.controller,
        opponent = finding.opponent,
        resource = finding.resource,
        namespace = finding.namespace,
        object = notice.object.name,
        fields = finding.fields.join(", "),
        count = finding.count,
        advice = finding.advice,
        "finding"
    );
}
