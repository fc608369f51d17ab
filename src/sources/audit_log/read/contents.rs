//! Sorts the inputs by what they held, and refuses those that cannot tell anything about churn.

use std::path::PathBuf;

use super::counts::InputCounts;
use super::inputs::Input;
use crate::sources::audit_log::error::ScanError;

/// The inputs by name, with what they held.
#[derive(Debug, Default)]
pub struct Contents {
    pub logs: Vec<(String, InputCounts)>,
    /// Files in folders that may be logs, by their name or their format, and gave no events.
    pub foreign: Vec<(String, InputCounts)>,
    /// The other files in folders that gave no events, empty ones aside.
    pub unrelated: Vec<String>,
    pub total: InputCounts,
}

impl Contents {
    /// Fails unless every path that the user named gave events.
    pub(crate) fn new(paths: &[PathBuf], read: &[(&Input, InputCounts)]) -> Result<Self, ScanError> {
        let suspect = |input: &Input, counts: &InputCounts| {
            input.named
                || (counts.may_hide_events() && !input.is_finder_file())
                || (input.is_expected_log() && !counts.is_empty())
        };
        for path in paths {
            let mut within = read.iter().filter(|(input, _)| input.lies_in(path));
            if within.clone().all(|(_, counts)| counts.events == 0) {
                let (name, why) = match within.find(|(input, counts)| suspect(input, counts)) {
                    Some((input, counts)) => (input.name(), counts.why_none()),
                    None => {
                        (path.display().to_string(), "no file in it is an audit log in JSON, plain or gzip")
                    }
                };
                return Err(ScanError::NoEvents { name, why });
            }
        }
        let mut contents = Self::default();
        for (input, counts) in read {
            if counts.events > 0 {
                contents.total.add(counts);
                contents.logs.push((input.name(), counts.clone()));
            } else if suspect(input, counts) {
                contents.foreign.push((input.name(), counts.clone()));
            } else if !counts.is_empty() {
                contents.unrelated.push(input.name());
            }
        }
        Ok(contents)
    }

    /// Whether anything was lost that may have been an event.
    pub fn is_incomplete(&self) -> bool {
        !self.foreign.is_empty() || self.total.skipped.may_hide_events() || self.total.broken_gzip
    }
}
