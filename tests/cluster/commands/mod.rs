//! `top`, `report`, `check` and `doctor`, run as a user runs them.

mod check;
mod doctor;
mod habits;
mod losses;
mod running_check;
mod show;

use crate::harness::Ran;

/// Checks the exit code and that the output has each phrase, however its lines are wrapped.
#[track_caller]
fn assert_says(ran: &Ran, code: i32, phrases: &[&str]) {
    let output = format!("{} {}", ran.stdout, ran.stderr);
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(ran.code, Some(code), "{output}");
    for phrase in phrases {
        assert!(words.contains(phrase), "no {phrase:?} in:\n{output}");
    }
}

/// Checks that a command failed with one line, and nothing that a script could take for a result.
#[track_caller]
fn assert_one_sentence(ran: &Ran, phrase: &str) {
    assert_says(ran, 2, &["error: ", phrase]);
    assert_eq!((ran.stdout.as_str(), ran.stderr.lines().count()), ("", 1), "{ran:?}");
}
