//! Sorts the inputs by what they held, and refuses those that cannot tell anything about churn.

use std::path::PathBuf;

use super::Error;
use super::inputs::Input;
use super::tally::Tally;

/// The inputs by name, with what they held.
#[derive(Debug, Default)]
pub struct Contents {
    pub logs: Vec<(String, Tally)>,
    /// Files in folders that may be logs, by their name or their format, and gave no events.
    pub foreign: Vec<(String, Tally)>,
    pub total: Tally,
}

impl Contents {
    /// Fails unless every path that the user named gave events.
    pub(super) fn new(paths: &[PathBuf], read: &[(&Input, Tally)]) -> Result<Self, Error> {
        let suspect = |input: &Input, tally: &Tally| {
            input.named || tally.may_hide_events() || (input.is_expected_log() && !tally.is_empty())
        };
        for path in paths {
            let mut within = read.iter().filter(|(input, _)| input.lies_in(path));
            if within.clone().all(|(_, tally)| tally.events == 0) {
                let (name, why) = match within.find(|(input, tally)| suspect(input, tally)) {
                    Some((input, tally)) => (input.name(), tally.why_none()),
                    None => {
                        (path.display().to_string(), "no file in it is an audit log in JSON, plain or gzip")
                    }
                };
                return Err(Error::NoEvents { name, why });
            }
        }
        let mut contents = Self::default();
        for (input, tally) in read {
            if tally.events > 0 {
                contents.total.add(tally);
                contents.logs.push((input.name(), tally.clone()));
            } else if suspect(input, tally) {
                contents.foreign.push((input.name(), tally.clone()));
            }
        }
        Ok(contents)
    }

    /// Whether anything was lost that may have been an event.
    pub fn is_incomplete(&self) -> bool {
        !self.foreign.is_empty()
            || self.total.broken
            || self.total.too_long.count > 0
            || self.logs.iter().any(|(_, tally)| tally.damaged)
    }
}
