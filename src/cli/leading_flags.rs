//! Lets flags stand before the subcommand, as kubectl does: `churnguard -n shop top`.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Moves the subcommand in front of the flags that precede it, so that they are parsed as its own.
pub fn after_subcommand(parser: &Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut place = 1;
    while let Some(word) = arguments.get(place).and_then(|word| word.to_str()) {
        if parser.find_subcommand(word).is_some() {
            arguments[1..=place].rotate_right(1);
            break;
        }
        match word {
            "--" | "--version" | "-V" => break,
            flag if flag.starts_with('-') => place += 1 + usize::from(value_follows(parser, flag)),
            _ => break,
        }
    }
    arguments
}

/// Whether the next word is the value of this flag, and so no subcommand, whatever it says.
fn value_follows(parser: &Command, flag: &str) -> bool {
    let with_values = || {
        let all = parser.get_subcommands().flat_map(Command::get_arguments);
        all.filter(|known| known.get_action().takes_values())
    };
    if let Some(long) = flag.strip_prefix("--") {
        return with_values().any(|known| known.get_long() == Some(long));
    }
    // In a run of short flags, the first that takes a value takes the rest of the word.
    let takes_value = |letter| with_values().filter_map(Arg::get_short).any(|short| short == letter);
    flag.split_once(takes_value).is_some_and(|(_, rest)| rest.is_empty())
}

#[cfg(test)]
mod tests {
    use clap::arg;

    use super::*;

    #[test]
    fn the_subcommand_is_the_first_word_that_is_neither_a_flag_nor_a_value() {
        let top = Command::new("top").args([arg!(-n --namespace <NAME>), arg!(-A - -all)]);
        let parser = Command::new("churnguard").subcommand(top);
        for (typed, parsed) in [
            ("top -n shop", "top -n shop"),
            ("-n shop top -A", "top -n shop -A"),
            ("-n top top", "top -n top"),
            ("-An top top", "top -An top"),
            ("-A --namespace top top", "top -A --namespace top"),
            ("-nmain --namespace=shop top", "top -nmain --namespace=shop"),
            ("--help top", "top --help"),
            ("-n shop", "-n shop"),
            ("-- top", "-- top"),
            ("tpo top", "tpo top"),
        ] {
            let words = |line: &str| {
                ["churnguard"].into_iter().chain(line.split(' ')).map(OsString::from).collect::<Vec<_>>()
            };
            assert_eq!(after_subcommand(&parser, words(typed)), words(parsed));
        }
    }
}
