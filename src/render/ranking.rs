//! Ranks the controllers, for `top` and for the page's chart.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::problem::{Problem, user_pattern};
use super::view::View;
use crate::report::Finding;

/// One controller, or the same-named service accounts that share a problem.
pub struct Rank<'a> {
    pub controller: String,
    pub worst: &'a Problem<'a>,
    pub problems: usize,
    pub findings: Vec<&'a Finding>,
}

impl Rank<'_> {
    pub fn count(&self) -> u64 {
        self.findings.iter().map(|f| f.count).fold(0, u64::saturating_add)
    }
}

/// Worst first.
pub fn rank<'a>(view: &'a View<'_>) -> Vec<Rank<'a>> {
    let sharing: HashSet<&str> = (view.problems.iter().filter(|p| p.is_shared()))
        .flat_map(|p| p.findings.iter().map(|f| f.controller.as_str()))
        .collect();

    let mut ranks = Vec::new();
    let mut places = HashMap::default();
    for problem in &view.problems {
        let user = problem.worst.controller.as_str();
        let controller = user_pattern(user, sharing.contains(user));
        let place = *places.entry(controller).or_insert_with_key(|controller: &String| {
            let controller = controller.clone();
            ranks.push(Rank { controller, worst: problem, problems: 0, findings: Vec::new() });
            ranks.len() - 1
        });
        ranks[place].problems += 1;
        ranks[place].findings.extend(&problem.findings);
    }
    ranks
        .sort_by_cached_key(|rank| (rank.worst.activity, Reverse((rank.worst.worst.severity, rank.count()))));
    ranks
}
