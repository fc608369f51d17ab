//! Groups findings into problems: one bug shows once, however many namespaces it runs in.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::{HashMap, HashMapExt as _};

use crate::report::{Finding, FindingKey, FindingKind};

pub const ENDED: &str = "ended";

/// The namespace and name of a user that is a service account.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}

/// Findings that are shown as one. Never empty.
pub struct Problem<'a> {
    pub worst: &'a Finding,
    /// Worst first.
    pub findings: Vec<&'a Finding>,
}

impl<'a> Problem<'a> {
    /// The severity, or that it has ended everywhere.
    pub fn status(&self) -> &'static str {
        if self.worst.ended { ENDED } else { self.worst.severity.as_str() }
    }

    pub fn sum(&self, of: impl Fn(&Finding) -> u64) -> u64 {
        self.findings.iter().copied().map(of).fold(0, u64::saturating_add)
    }

    /// What is going on now; or what went on, once all has ended.
    pub fn rate_per_minute(&self) -> f64 {
        let current = self.findings.iter().filter(|f| f.ended == self.worst.ended);
        current.map(|f| f.rate_per_minute).sum()
    }

    pub fn namespaces(&self) -> BTreeSet<&'a str> {
        let all = self.findings.iter().map(|f| f.namespace.as_str());
        all.filter(|namespace| !namespace.is_empty()).collect()
    }

    /// Whether more than one service account has it.
    pub fn is_shared(&self) -> bool {
        self.findings.iter().any(|f| f.controller != self.worst.controller)
    }

    /// The controller's name, or a pattern for all of them that `--controller` takes.
    pub fn controller(&self) -> String {
        user_pattern(&self.worst.controller, self.is_shared())
    }

    pub fn opponent(&self) -> Option<String> {
        let several = self.findings.iter().any(|f| f.opponent != self.worst.opponent);
        Some(user_pattern(self.worst.opponent.as_ref()?, several))
    }
}

pub fn user_pattern(user: &str, any_namespace: bool) -> String {
    match service_account(user) {
        Some((_, name)) if any_namespace => format!("system:serviceaccount:*:{name}"),
        _ => user.to_owned(),
    }
}

/// A user without its namespace. The flag keeps a service account apart from a person of that name.
fn role(user: &str) -> (bool, &str) {
    service_account(user).map_or((false, user), |(_, name)| (true, name))
}

/// The problems, worst first.
pub fn group(findings: &[Finding]) -> Vec<Problem<'_>> {
    let mut sorted: Vec<_> = findings.iter().collect();
    sorted.sort_by(|a, b| a.worst_first(b));

    let mut problems = Vec::new();
    let mut places = HashMap::with_capacity(sorted.len());
    for finding in sorted {
        let key = (
            FindingKey { controller: "", opponent: None, namespace: "", ..finding.key() },
            role(&finding.controller),
            finding.opponent.as_deref().map(role),
            // Each dangling registration is mended by a command of its own.
            (finding.kind == FindingKind::Dangling).then_some(&finding.advice),
        );
        let place = *places.entry(key).or_insert_with(|| {
            problems.push(Problem { worst: finding, findings: Vec::new() });
            problems.len() - 1
        });
        problems[place].findings.push(finding);
    }
    problems.sort_by_cached_key(|p| (p.worst.ended, Reverse((p.worst.severity, p.sum(|f| f.count)))));
    problems
}
