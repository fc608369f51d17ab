//! Tells the user, on standard error, what `check` is waiting for.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::stdio::say;

/// One step: a line that stays, and on a terminal a timer under it until this is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(step: &str) -> Self {
        say(step);
        let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {msg}");
        let timer = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_finish(ProgressFinish::AndClear);
        timer.enable_steady_tick(Duration::from_millis(120));
        Self(timer)
    }

    /// Shown beside the timer; in a log, it is a line each time that it changes.
    pub fn update(&self, state: String) {
        if self.0.is_hidden() && state != self.0.message() {
            say(&state);
        }
        self.0.set_message(state);
    }
}
