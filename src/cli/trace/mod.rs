//! `churnguard trace`: runs a command behind a proxy, and reports its churn with the fields behind its no-ops.

mod notes;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::command::{self, Interruptions};
use super::gate::Evidence;
use super::output::{OutputArgs, terminal, write_file, write_report};
use super::stdio::{print, say};
use crate::cluster::{ClusterArgs, new_client};
use crate::engine::Now;
use crate::policy::Config;
use crate::render::{Format, Source};
use crate::replay::StateStore as _;
use crate::report::Losses;
use crate::sources::trace::{LOOPBACK, Trace, Traced};

#[derive(Debug, clap::Args)]
pub struct TraceArgs {
    /// Exit as `check` does: 0 if quiet, 1 on churn, 2 if it could not tell
    #[arg(long)]
    check: bool,

    /// Also write the findings here: JSON, unless it ends in .txt, .md, .html or .xml (JUnit)
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Show the values of fields, but never a Secret's
    #[arg(long)]
    show_values: bool,

    /// The guard's configuration file, for its thresholds, its `off` rules and what it watches
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    output: OutputArgs,

    /// Run this with a KUBECONFIG that leads through the proxy [default: print that file's path, and wait]
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// How the traced program ended.
#[derive(Default)]
struct Ending {
    code: u8,
    /// It was told to stop. An operator runs until then, so its exit code is no failure.
    was_stopped: bool,
}

pub async fn run(args: TraceArgs) -> Result<ExitCode> {
    // An earlier run's result must not pass for this one's.
    args.report.iter().try_for_each(|path| write_file(path, ""))?;
    let engine = super::engine::new_live_engine(config(&args)?, args.show_values)?;
    let cluster = args.cluster.config().await?;
    let trace = Trace::start(cluster, new_client, engine, |notice| say(&notice.message)).await?;
    let ending = attend(&args, trace.kubeconfig()).await;
    let Traced { replay, traffic, end } = trace.finish().await?;
    let Ending { code, was_stopped } = ending?;

    let mut evidence = Evidence {
        source: Source::Trace,
        gaps: notes::gaps(&traffic, replay.states().has_overflowed()),
        seen: Some(replay.engine().seen()),
        losses: Losses { dropped: replay.engine().dropped(), ..Losses::default() },
        notes: notes::remarks(&traffic),
        report: replay.into_report(Now::at(end)),
        ..Evidence::default()
    };
    let has_failed = code != 0 && !was_stopped;
    if has_failed {
        evidence.notes.push(format!("The command failed with exit code {code}."));
    }
    let judgement = evidence.judge(&args.output.filter, notes::source(&traffic), end);
    args.report.iter().try_for_each(|path| write_report(path, &judgement.view()))?;
    print(&judgement.view().on(terminal()).render(args.output.format)?)?;
    Ok(if args.check && !has_failed { judgement.exit_code() } else { ExitCode::from(code) })
}

fn config(args: &TraceArgs) -> Result<Config> {
    let mut config = super::observing_config::load(args.config.as_deref(), &args.output.filter)?;
    if args.config.is_none() {
        // A webhook must keep out of kube-system, but an operator may well write there.
        config.watch.exclude_namespaces.clear();
    }
    Ok(config)
}

/// Runs the command to its end, or with none waits for a signal.
async fn attend(args: &TraceArgs, kubeconfig: &Path) -> Result<Ending> {
    let mut interruptions = Interruptions::catch_all()?;
    let Some((program, arguments)) = args.command.split_first() else {
        say(&format!("tracing until Ctrl-C. Elsewhere, run: export KUBECONFIG={}", kubeconfig.display()));
        if args.output.format == Format::Text {
            print(&format!("{}\n", kubeconfig.display()))?;
        }
        interruptions.next().await;
        return Ok(Ending::default());
    };
    let mut command = command::prepare(program, arguments, args.output.format);
    command.env("KUBECONFIG", kubeconfig);
    // With these, some clients would take a pod's own credentials and go around the proxy.
    command.env_remove("KUBERNETES_SERVICE_HOST").env_remove("KUBERNETES_SERVICE_PORT");
    if let Some(hosts) = no_proxy() {
        command.env("NO_PROXY", &hosts).env("no_proxy", hosts);
    }
    let mut child = command::start(command)?;
    tokio::select! {
        // Ctrl-C reaches both processes at once.
        biased;
        signal = interruptions.next() => {
            Ok(Ending { code: interruptions.pass_on(signal, &mut child).await?, was_stopped: true })
        }
        code = command::finish(&mut child) => Ok(Ending { code: code?, was_stopped: false }),
    }
}

/// The hosts that the command must reach directly, if it has an HTTPS proxy. Only Go exempts loopback by itself.
fn no_proxy() -> Option<String> {
    let first_of =
        |names: [&str; 2]| names.into_iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    first_of(["HTTPS_PROXY", "https_proxy"])?;
    match first_of(["NO_PROXY", "no_proxy"]) {
        Some(hosts) if hosts == "*" => None,
        Some(hosts) => Some(format!("{hosts},{LOOPBACK}")),
        None => Some(LOOPBACK.to_string()),
    }
}
