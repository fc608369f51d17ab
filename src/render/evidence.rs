//! Words what backs a problem up: its cost, and its last writes.

use super::problem::{Activity, Problem, short_name};
use super::prose::{NAMES_SHOWN, Prose, bytes, counted, duration, measure, percent};
use super::view::View;
use crate::report::{Cost, Finding, RecentWrite};

/// An hourly cost that is worked out from less than this would make a burst look like a lasting load.
const SHORTEST_MINUTES: f64 = 5.0;

/// The cost at the pace that a finding kept while it went on, unless it was only a burst.
fn past_cost(finding: &Finding) -> Option<Cost> {
    let minutes = finding.last_seen.duration_since(finding.first_seen).as_secs_f64() / 60.0;
    (minutes >= SHORTEST_MINUTES).then(|| {
        let mut past = finding.clone();
        past.set_rate(finding.count as f64 / minutes);
        past.cost
    })
}

/// What it costs an hour, or did, and what it has cost in all.
pub fn cost(problem: &Problem<'_>, view: &View<'_>) -> Prose {
    let findings = problem.findings.iter();
    let (costs, hour): (Vec<_>, _) = if problem.activity == Activity::Running {
        (findings.filter(|f| f.is_running(view.origin.now)).map(|f| f.cost).collect(), "an hour")
    } else {
        (findings.filter_map(|f| past_cost(f)).collect(), "an hour while it went on")
    };
    let hourly = |of: fn(&Cost) -> f64| Some(costs.iter().map(of).sum()).filter(|sum| *sum > 0.0);
    let total = |of: fn(&Cost) -> u64| Some(problem.sum(|f| of(&f.cost))).filter(|sum| *sum > 0);
    let an_hour = [
        hourly(|cost| cost.requests_per_hour).map(|requests| format!("{} requests", measure(requests))),
        hourly(|cost| cost.stored_bytes_per_hour).map(|stored| format!("{} stored", bytes(stored))),
    ];
    let in_all = [
        total(|cost| cost.stored_bytes).map(|stored| format!("{} stored", bytes(stored as f64))),
        total(|cost| cost.rollouts).map(|rollouts| format!("{} started", counted(rollouts, "rollout"))),
    ];
    let clauses = [(an_hour, hour), (in_all, "in all")].into_iter().filter_map(|(parts, span)| {
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("{} {span}", parts.join(" and ")))
    });
    Prose::default().plain(&clauses.collect::<Vec<_>>().join("; "))
}

pub fn missing(problem: &Problem<'_>) -> Option<Prose> {
    let longest = problem.findings.iter().filter_map(|f| f.missing_seconds).reduce(f64::max)?;
    let total: f64 = problem.findings.iter().map(|f| f.cost.missing_seconds).sum();
    let in_all = if total > longest { format!(", and {} in all", duration(total)) } else { String::new() };
    Some(Prose::default().plain(&format!("for up to {} at a time{in_all}", duration(longest))))
}

pub fn wasted(problem: &Problem<'_>, view: &View<'_>) -> Option<Prose> {
    let totals = view.totals(&problem.findings);
    let whose = if problem.is_shared() { "these controllers'" } else { "this controller's" };
    let (share, writes) = (totals.wasted_share(), counted(totals.reviews(), "write"));
    (share > 0.0).then(|| Prose::default().plain(&format!("{} of {whose} {writes}", percent(share))))
}

/// The last writes in the one place that was written to last, so that they read as a sequence.
pub fn recent(problem: &Problem<'_>) -> Vec<Prose> {
    let finding = problem.latest();
    let is_spread = problem.findings.iter().any(|f| f.namespace != finding.namespace);
    let namespace = if is_spread && !finding.namespace.is_empty() {
        format!("{}/", finding.namespace)
    } else {
        String::new()
    };
    let day = |time: jiff::Timestamp| time.as_second().div_euclid(86_400);
    let is_one_day = finding.recent.iter().all(|write| day(write.time) == day(finding.last_seen));
    let line = |(place, write): (usize, &RecentWrite)| {
        let time = write.time.strftime(if is_one_day { "%T%.3f " } else { "%F %T%.3f " });
        let line = Prose::default().plain(&time.to_string()).plain(&write.verb).plain(" ");
        let mut line =
            line.name(&namespace).name(&write.object).plain(" by ").name(&short_name(&write.writer));
        let is_as_before = finding.recent[..place].last().is_some_and(|before| before.fields == write.fields);
        if is_as_before && !write.fields.is_empty() {
            line = line.plain(if write.fields.len() == 1 { ": the same field" } else { ": the same fields" });
        } else if !write.fields.is_empty() {
            line = line.plain(": ").names(write.fields.iter().take(NAMES_SHOWN), write.fields.len() as u64);
        }
        match &write.audit_id {
            Some(id) => line.plain(" (audit ID ").name(id).plain(")"),
            None => line,
        }
    };
    finding.recent.iter().enumerate().map(line).collect()
}
