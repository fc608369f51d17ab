//! `--watch`: reads the reports again and again, and shows them whenever they differ.

use std::hash::BuildHasher as _;
use std::io::{self, Write as _};
use std::time::Duration;

use anyhow::Result;
use console::Term;
use tokio::time::{Instant, sleep};

use super::reading::Query;
use crate::cli::gate::Judgement;
use crate::cli::stdio::print_error;
use crate::cluster::Error;
use crate::render::View;

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// Listing the reports of a large cluster keeps its API server busy, so the pause grows with the time that it takes.
const PAUSE_PER_READ: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    /// Over the last one on a terminal, and after a blank line elsewhere.
    InPlace,
    /// After the last one and this text.
    After(&'static str),
}

/// Runs until the process is interrupted, or nobody reads its output any more.
pub async fn run(
    query: &Query,
    repeat: Repeat,
    render: impl Fn(View<'_>) -> Result<(String, String)>,
) -> Result<()> {
    let screen = Some(Term::stdout()).filter(|term| repeat == Repeat::InPlace && term.is_term());
    let (mut last_state, mut last_error) = (None, None);
    loop {
        let started = Instant::now();
        match query.read().await {
            Ok(judgement) => {
                let state = Some(state_of(&judgement));
                if screen.is_some() || state != last_state || last_error.is_some() {
                    let (shown, aside) = render(judgement.view())?;
                    let text = match (&screen, repeat) {
                        (Some(screen), _) => redrawn(screen, &(shown + &aside)),
                        (None, repeat) => {
                            eprint!("{aside}");
                            let separator = if let Repeat::After(text) = repeat { text } else { "\n" };
                            last_state.map_or("", |_| separator).to_owned() + &shown
                        }
                    };
                    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
                        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                        written => written?,
                    }
                }
                (last_state, last_error) = (state, None);
            }
            // An API server that was there at first may come back.
            Err(error) if last_state.is_some() && !matches!(error, Error::Unauthorized) => {
                let error = format!("{error}; trying again");
                if last_error.as_ref() != Some(&error) {
                    print_error(&error);
                }
                last_error = Some(error);
            }
            Err(error) => return Err(error.into()),
        }
        sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_READ)).await;
    }
}

/// A digest of all that is worth showing again. Ages and rates move by themselves, and are left out.
fn state_of(judgement: &Judgement) -> u64 {
    let findings = judgement.report.findings.iter();
    let findings: Vec<_> = findings
        .map(|f| (f.key(), f.count, f.rejected, f.ended, f.is_running(judgement.origin.now)))
        .collect();
    foldhash::fast::FixedState::default().hash_one((
        findings,
        judgement.doubt().is_some(),
        judgement.origin.notes.len(),
    ))
}

/// Clears the screen and fills it with as many lines as fit, so that the worst do not scroll away.
fn redrawn(screen: &Term, text: &str) -> String {
    const HOME_AND_CLEAR: &str = "\x1b[H\x1b[2J";
    let (rows, columns) = screen.size();
    let mut room = usize::from(rows).saturating_sub(2);
    let fits = |line: &&str| {
        let left = room.checked_sub(console::measure_text_width(line).div_ceil(columns.max(1).into()).max(1));
        room = left.unwrap_or_default();
        left.is_some()
    };
    let shown: Vec<_> = text.lines().take_while(fits).collect();
    let rest = match text.lines().count() - shown.len() {
        0 => String::new(),
        more => format!("… and {}\n", crate::render::counted(more as u64, "more line")),
    };
    format!("{HOME_AND_CLEAR}{}\n{rest}", shown.join("\n"))
}
