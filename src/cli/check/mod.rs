//! `check`: judges a span of time, for CI. It passes only if the guard vouches for all of that span.

mod progress;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kube::Client;
use tokio::process::Child;
use tokio::time::{Instant, sleep_until};

use super::checked_span::CheckedSpan;
use super::command::{self, Interruptions};
use super::gate::Evidence;
use super::output::{OutputArgs, terminal, write_file};
use super::scope;
use super::stdio::{print, print_error, say};
use super::watch::pointer::pointing_to_watch;
use crate::cluster::{self, ClusterArgs, Observation, RegisteredGuard, ReportListing};
use crate::policy::duration_within;
use crate::render::{Format, Source, counted};
use progress::Progress;

const DEFAULT_DURATION: Duration = Duration::from_mins(1);
const LONGEST_DURATION: Duration = Duration::from_hours(24);
const LOOK_EVERY: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub struct CheckArgs {
    /// How long to watch, such as 90s or 5m; with COMMAND, the least [default: 1m, or while COMMAND runs]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
    duration: Option<Duration>,

    /// Also write the result to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    target: ClusterArgs,

    #[command(flatten)]
    output: OutputArgs,

    /// Watch while this runs. If it fails, its exit code is passed on
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    duration_within(text, Duration::from_nanos(1)..=LONGEST_DURATION)
        .ok_or("expected a length of time up to 24h, such as 90s, 5m or 1h30m")
}

/// What is known so far. It outlives an error, which may come after COMMAND has failed or churn was seen.
#[derive(Default)]
struct CheckRun {
    evidence: Evidence,
    command: Option<Child>,
    command_code: u8,
    watched: Duration,
}

pub async fn run(mut args: CheckArgs) -> Result<ExitCode> {
    let mut interruptions = Interruptions::catch()?;
    // An earlier run's result must not pass for this one's.
    args.junit.iter().try_for_each(|path| write_file(path, ""))?;

    let mut run = CheckRun::default();
    let ended = tokio::select! {
        observed = Box::pin(observe(&mut args, &mut run)) => Ok(observed),
        signal = interruptions.next() => Err(signal),
    };
    let blind = match ended {
        Ok(observed) => observed.err().map(|error| format!("{:#}", pointing_to_watch(error))),
        Err(signal) => {
            if let Some(child) = &mut run.command {
                let code = interruptions.pass_on(signal, child).await;
                run.command_code =
                    code.inspect_err(|error| print_error(&format!("{error:#}"))).unwrap_or_default();
            }
            Some("the check was stopped by a signal".to_owned())
        }
    };
    let CheckRun { mut evidence, command_code, watched, .. } = run;

    evidence.failure = blind.as_ref().map(|why| format!("Churn may have been missed: {why}."));
    if command_code != 0 {
        evidence.notes.push(format!("The command failed with exit code {command_code}."));
    }
    let source = format!("a check of {} s", watched.as_secs());
    let judgement = evidence.judge(&args.output.filter, source, Timestamp::now());
    let view = judgement.view().on(terminal());
    if let Some(path) = &args.junit {
        write_file(path, &view.render(Format::Junit)?)?;
    }
    // With nothing found, the text would only repeat the error below.
    let has_notes = blind.is_none() && !judgement.origin.notes.is_empty();
    if judgement.doubt().is_none()
        || has_notes
        || !judgement.report.findings.is_empty()
        || args.output.format != Format::Text
    {
        print(&view.render(args.output.format)?)?;
    }
    if let Some(why) = blind.as_deref().or(judgement.doubt()) {
        print_error(why);
    }
    Ok(match command_code {
        0 => judgement.exit_code(),
        failed => ExitCode::from(failed),
    })
}

async fn observe(args: &mut CheckArgs, run: &mut CheckRun) -> Result<()> {
    args.output.filter.require_kinds_of(Source::Guard)?;
    let client = cluster::connect(&args.target).await?;
    let guard = RegisteredGuard::find(&client).await?;
    args.output.filter = scope::resolve(&client, &args.output.filter).await?;
    let mut before = ReportListing::fresh(&client).await?.into_report();
    scope::require_judged(&client, &guard, &args.output.filter, !args.command.is_empty()).await?;

    // The guard's clock read `since` at some moment between these two, so each end of the span
    // is reckoned from the one that widens it.
    let asked = Instant::now();
    let mut observation = Observation::begin(guard).await?;
    let (since, answered) = (observation.since(), Instant::now());

    if !args.command.is_empty() {
        // COMMAND can wait for a complete baseline, which makes its counts exact.
        let _progress = Progress::start("waiting for the reports to catch up before the command");
        observation.catch_up().await?;
        before = ReportListing::fresh(&client).await?.into_report();
    }
    let started = Instant::now();
    let mut span = CheckedSpan { before, start: since + (started - answered), end: Timestamp::MAX };

    if let Some((program, arguments)) = args.command.split_first() {
        say(&format!("watching while {} runs", program.display()));
        let child = command::start(command::prepare(program, arguments, args.output.format))?;
        run.command_code = command::finish(run.command.insert(child)).await?;
    }
    let duration = args.duration.or(args.command.is_empty().then_some(DEFAULT_DURATION));
    let waited = match duration {
        Some(duration) if run.command_code == 0 => {
            wait(started + duration, &mut observation, &client, &span, args).await
        }
        _ => Ok(()),
    };
    run.watched = started.elapsed();
    span.end = since + asked.elapsed();

    let vouched = match waited {
        Ok(()) => {
            let _progress = Progress::start("waiting for the reports to catch up");
            observation.catch_up().await
        }
        blind => blind,
    };
    // What a guard found before it went blind is still worth showing.
    let evidence = &mut run.evidence;
    let listed = ReportListing::fresh(&client).await.map(|after| {
        evidence.gaps = after.gaps_since(span.start);
        evidence.report = span.cut(after.into_report());
    });
    vouched.and(listed)?;

    // The command may have installed the resource.
    args.output.filter = scope::resolve(&client, &args.output.filter).await?;
    // A namespace may have been turned off meanwhile, which leaves no gap in the guard's probes.
    let guard = RegisteredGuard::find(&client).await?;
    let notes = scope::require_judged(&client, &guard, &args.output.filter, !args.command.is_empty()).await?;
    evidence.notes.extend(notes);
    // Only a heartbeat from after the listing can tell of a report that was altered just before it.
    evidence.losses = observation.losses().await?.since(span.start);
    let mut seen = scope::seen(&client, &guard, &args.output.filter).await?;
    seen.add_findings(&span.before.findings);
    evidence.seen = Some(seen);
    Ok(())
}

/// Waits for the deadline, showing what has been found. Ends early once the guard is known to be blind.
async fn wait(
    deadline: Instant,
    observation: &mut Observation,
    client: &Client,
    span: &CheckedSpan,
    args: &CheckArgs,
) -> Result<(), cluster::Error> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() {
        return Ok(());
    }
    let progress = Progress::start(&format!("watching for {:.0} s", left.as_secs_f64()));
    while Instant::now() + LOOK_EVERY < deadline {
        sleep_until(Instant::now() + LOOK_EVERY).await;
        // Any other failure is of our own connection, and the guard's last word will settle it.
        if let Err(blind @ (cluster::Error::Blind(_) | cluster::Error::NoGuard)) = observation.verify().await
        {
            return Err(blind);
        }
        if let Ok(listing) = ReportListing::cached(client).await {
            let mut found = span.cut(listing.into_report());
            args.output.filter.apply(&mut found);
            progress.update(format!("{} so far", counted(found.findings.len() as u64, "finding")));
        }
    }
    sleep_until(deadline).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_a_length() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_mins(90)));
        assert_eq!(duration("1.5s"), Ok(Duration::from_millis(1500)));
        for bad in ["", "30", "0s", "-5m", "soon", "25h"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
