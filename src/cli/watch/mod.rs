//! `churnguard watch`: finds churn with nothing but the right to read.

mod live;
mod notes;
pub mod pointer;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::{Instant, sleep_until};

use super::command::Interruptions;
use super::gate::Evidence;
use super::output::{OutputArgs, terminal};
use super::stdio::{print_with, say};
use super::suggest::nearest;
use crate::cluster::{self, ClusterArgs};
use crate::policy::duration_within;
use crate::render::Source;
use crate::sources::watch::{MOST_WATCHES, News, Selection, Wanted, WatchError, Watched, Watcher};
use live::LiveOutput;

#[derive(Debug, clap::Args)]
pub struct WatchArgs {
    /// What to watch, as kubectl names it: cm, deploy,sts. With a name, as in deploy/web, each write is shown
    /// [default: all that you may watch]
    #[arg(value_name = "RESOURCE[/NAME]", value_delimiter = ',')]
    wanted: Vec<Wanted>,

    /// How long to watch, such as 90s or 5m [default: until Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
    duration: Option<Duration>,

    /// Exit as `check` does: 0 if quiet, 1 on churn, 2 if it could not tell
    #[arg(long)]
    check: bool,

    /// Show the values of fields, but never a Secret's
    #[arg(long)]
    show_values: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    duration_within(text, Duration::from_nanos(1)..=Duration::from_hours(24 * 365))
        .ok_or("expected a length of time, such as 90s, 5m or 1h30m")
}

pub async fn run(args: WatchArgs) -> Result<ExitCode> {
    args.output.filter.require_kinds_of(Source::Watch)?;
    let mut watcher = start(&args).await?;
    let mut interruptions = Interruptions::catch()?;
    let filter = args.output.filter.resolved(watcher.resource_names());
    let names_objects = args.wanted.len() > 1 || filter.namespaces().len() > 1;
    let mut live = LiveOutput::new(&filter, args.output.format, names_objects);

    let (mut begun, mut failure) = (None, None);
    while live.is_read() {
        let deadline = begun.zip(args.duration).map(|(begun, duration)| begun + duration);
        let news = tokio::select! {
            news = watcher.next() => news,
            _ = interruptions.next() => break,
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break,
        };
        match news {
            Ok(News::Begun(coverage)) if coverage.resources.is_empty() => {
                bail!(notes::nothing_watched(&coverage))
            }
            Ok(News::Begun(coverage)) => {
                begun = Some(Instant::now());
                for line in notes::opening(&coverage, args.duration) {
                    say(&line);
                }
            }
            Ok(news) => live.tell(&news),
            Err(error) if begun.is_none() => return Err(explain(error)),
            Err(error) => {
                failure = Some(format!("Watching broke off: {error}."));
                break;
            }
        }
    }
    let Some(watched_for) = begun.map(|begun| begun.elapsed()) else {
        bail!("stopped before all watches were open");
    };
    let mut gaps = Vec::from_iter(notes::stopped_early(watched_for, args.duration));
    tokio::select! {
        caught_up = watcher.catch_up() => gaps.extend(caught_up.err().map(|error| format!("Watching broke off: {error}."))),
        _ = interruptions.next() => gaps.push("It was stopped before the last writes had been judged.".to_owned()),
    }
    let (last_news, Watched { report, end, coverage, events }) = watcher.finish();
    for news in last_news {
        live.tell(&news);
    }
    live.end();

    gaps.extend(notes::gaps(&coverage, &events));
    let notes = notes::remarks(&coverage, &events);
    let evidence = Evidence {
        source: Source::Watch,
        report,
        failure,
        gaps,
        notes,
        seen: Some(events.seen),
        ..Evidence::default()
    };
    let judgement = evidence.judge(&filter, notes::source(&coverage, watched_for), end);
    let view = judgement.view().quiet(Some(notes::QUIET)).on(terminal());
    print_with(|out| view.write(args.output.format, out))?;
    Ok(if args.check { judgement.exit_code() } else { ExitCode::SUCCESS })
}

async fn start(args: &WatchArgs) -> Result<Watcher> {
    allow_open_files()?;
    let filter = &args.output.filter;
    let client = cluster::connect(&args.cluster).await?;
    let selection = Selection {
        wanted: args.wanted.clone(),
        resource_filter: filter.resources().to_vec(),
        namespaces: filter.namespaces().to_vec(),
        default_namespace: client.default_namespace().to_owned(),
    };
    let mut config = super::observing_config::load(None, filter)?;
    // A webhook must keep out of kube-system, but a watch does no harm there.
    config.watch.exclude_namespaces.clear();
    let engine = super::engine::new_live_engine(config, args.show_values)?;
    Watcher::start(client, selection, engine).await.map_err(explain)
}

/// Each watch is a connection, and a shell may allow as few as 256 open files unless a program asks for more.
fn allow_open_files() -> Result<()> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = maximum.unwrap_or(u64::MAX).min(2 * MOST_WATCHES as u64);
    let raised = Rlimit { current: current.map(|current| current.max(needed)), maximum };
    setrlimit(Resource::Nofile, raised).context("cannot raise the limit on open files")
}

fn explain(error: WatchError) -> anyhow::Error {
    match &error {
        WatchError::Discovery(cause) => cluster::Error::of("discover the API groups", cause).into(),
        WatchError::UnknownResource { typed, known } => anyhow!(
            "{error}. To follow an object of that name, write RESOURCE/{typed}; the nearest resource is {}",
            nearest(typed, known).map_or("", String::as_str)
        ),
        _ => error.into(),
    }
}
