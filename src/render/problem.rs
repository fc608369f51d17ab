//! Groups findings into problems: one bug shows once, however many namespaces it runs in.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::{HashMap, HashMapExt as _};
use jiff::Timestamp;

use crate::report::{Finding, FindingKey, FindingKind, UnderEnforce, printable};

pub const ENDED: &str = "ended";

/// The namespace and name of a user that is a service account.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}

/// A service account as `namespace/name`, which `--controller` also takes.
pub fn short_name(user: &str) -> String {
    match service_account(user) {
        Some((namespace, name)) => printable(&format!("{namespace}/{name}")).into_owned(),
        None => printable(user).into_owned(),
    }
}

/// How alive a finding is, in the order in which findings are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Running,
    /// It has fallen behind its own pace, but has not been silent for long enough to count as ended.
    Stopped,
    Ended,
}

impl Activity {
    pub fn of(finding: &Finding, now: Timestamp) -> Self {
        if finding.ended {
            Self::Ended
        } else if finding.is_running(now) {
            Self::Running
        } else {
            Self::Stopped
        }
    }
}

/// The present rate of those that are running. A dangling registration is a state, and has none.
pub fn rate_per_minute(findings: &[&Finding], now: Timestamp) -> Option<f64> {
    let running = findings.iter().filter(|f| f.kind != FindingKind::Dangling && f.is_running(now));
    running.map(|f| f.rate_per_minute).reduce(|a, b| a + b)
}

/// How often they happened from the minute of `since` on, and whether their timelines reach back that far.
pub fn count_since(findings: &[&Finding], since: Timestamp) -> (u64, bool) {
    let of_one = |finding: &&Finding| {
        let timeline = &finding.timeline;
        let ends_later =
            |start: Timestamp| start.as_second() + i64::from(timeline.step_seconds) > since.as_second();
        let steps = timeline.steps().filter(|(start, _)| ends_later(*start));
        if finding.first_seen >= since {
            return (finding.count, true);
        }
        let is_whole = !timeline.is_empty()
            && (timeline.start <= since || finding.last_seen.duration_since(since).as_mins() < 59);
        (steps.map(|(_, count)| u64::from(count)).sum::<u64>().max(1), is_whole)
    };
    findings.iter().map(of_one).fold((0, true), |all, one| (all.0.saturating_add(one.0), all.1 && one.1))
}

/// The most that `enforce` does to any of them, with the worst finding that it does so to.
pub fn under_enforce<'a>(findings: &[&'a Finding]) -> Option<(UnderEnforce, &'a Finding)> {
    let known = findings.iter().rev().filter_map(|f| Some((f.under_enforce?, *f)));
    known.max_by_key(|(outcome, _)| *outcome)
}

/// Findings that are shown as one. Never empty.
pub struct Problem<'a> {
    pub worst: &'a Finding,
    /// That of the liveliest finding.
    pub activity: Activity,
    /// Worst first.
    pub findings: Vec<&'a Finding>,
}

impl<'a> Problem<'a> {
    /// The severity, or that it has ended everywhere.
    pub fn status(&self) -> &'static str {
        if self.worst.ended { ENDED } else { self.worst.severity.as_str() }
    }

    /// What follows its title, to say why it stands below lesser problems.
    pub fn remark(&self) -> &'static str {
        if self.activity == Activity::Stopped { " (stopped)" } else { "" }
    }

    pub fn sum(&self, of: impl Fn(&Finding) -> u64) -> u64 {
        self.findings.iter().copied().map(of).fold(0, u64::saturating_add)
    }

    /// The finding with the latest write.
    pub fn latest(&self) -> &'a Finding {
        self.findings.iter().rev().max_by_key(|f| f.last_seen).unwrap_or(&self.worst)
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

/// The problems: those that are running first, and then the worst.
pub fn group(findings: &[Finding], now: Timestamp) -> Vec<Problem<'_>> {
    let mut sorted: Vec<_> = findings.iter().map(|f| (Activity::of(f, now), f)).collect();
    sorted.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.worst_first(b.1)));

    let mut problems = Vec::new();
    let mut places = HashMap::with_capacity(sorted.len());
    for (activity, finding) in sorted {
        let key = (
            FindingKey { controller: "", opponent: None, namespace: "", ..finding.key() },
            role(&finding.controller),
            finding.opponent.as_deref().map(role),
            // Each dangling registration is mended by a command of its own.
            (finding.kind == FindingKind::Dangling).then_some(&finding.advice),
        );
        let place = *places.entry(key).or_insert_with(|| {
            problems.push(Problem { worst: finding, activity, findings: Vec::new() });
            problems.len() - 1
        });
        problems[place].findings.push(finding);
    }
    problems.sort_by_cached_key(|p| (p.activity, Reverse((p.worst.severity, p.sum(|f| f.count)))));
    problems
}
