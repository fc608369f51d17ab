//! `--baseline`: the problems of an earlier run, which fail no gate.

mod identity;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use crate::render::Source;
use crate::report::{Finding, FindingKind, printable};
use identity::ProblemIdentity;

/// The part of `-o json` that a baseline needs.
#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "an object with the key `findings`")]
pub struct Baseline {
    /// 0.1.0 does not say. Both of its sources name writers as the guard does.
    #[serde(default)]
    source: Source,
    findings: Vec<Finding>,
    /// A run that had a baseline itself lists the problems that it knew apart.
    #[serde(default, rename = "baseline")]
    earlier: EarlierBaseline,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct EarlierBaseline {
    known: Vec<Finding>,
}

impl Baseline {
    /// The argument parser calls this, so that a bad file is refused before a long run, and not after it.
    pub fn read(path: PathBuf) -> Result<Self, String> {
        let file = File::open(path).map_err(|error| format!("cannot read it: {error}"))?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        serde_json::from_reader(BufReader::new(text)).map_err(|error| {
            let cause = printable(&error.to_string()).chars().take(300).collect::<String>();
            let what = if error.is_io() { "cannot read it" } else { "it is not the output of `-o json`" };
            format!("{what}: {cause}")
        })
    }

    fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(&self.earlier.known)
    }

    /// Takes out the findings that the baseline has too.
    pub fn take_known(&self, findings: &mut Vec<Finding>, source: Source) -> Vec<Finding> {
        let earlier = ProblemIndex::of(self.findings(), self.source);
        let is_known = |finding: &mut Finding| {
            let identity = ProblemIdentity::of(finding, source);
            identity.is_covered_by(earlier.like(finding))
        };
        findings.extract_if(.., is_known).collect()
    }

    /// Those of its findings that the run looked for, and of which nothing is left.
    pub fn gone(
        &self,
        found: &[Finding],
        source: Source,
        looked_for: impl Fn(&Finding) -> bool,
    ) -> Vec<Finding> {
        let present = ProblemIndex::of(found.iter(), source);
        let is_gone = |finding: &&Finding| {
            let identity = ProblemIdentity::of(finding, self.source);
            !present.like(finding).any(|other| identity.overlaps(other))
        };
        let in_sight = self.findings().filter(|f| source.can_find(f.kind) && looked_for(f));
        in_sight.filter(is_gone).cloned().collect()
    }
}

/// Identities by kind and resource, which two findings of one problem always share.
struct ProblemIndex<'a>(HashMap<(FindingKind, &'a str), HashSet<ProblemIdentity>>);

impl<'a> ProblemIndex<'a> {
    fn of(findings: impl Iterator<Item = &'a Finding>, source: Source) -> Self {
        let mut index = HashMap::<_, HashSet<_>>::default();
        for finding in findings {
            index
                .entry((finding.kind, finding.resource.as_str()))
                .or_default()
                .insert(ProblemIdentity::of(finding, source));
        }
        Self(index)
    }

    fn like<'s>(&'s self, finding: &'s Finding) -> impl Iterator<Item = &'s ProblemIdentity> {
        let index: &HashMap<(FindingKind, &str), _> = &self.0;
        index.get(&(finding.kind, finding.resource.as_str())).into_iter().flatten()
    }
}
