//! Words one problem: a title and labelled facts, which every format shows alike.

use std::collections::BTreeSet;

use super::problem::Problem;
use super::prose::{Prose, counted, measure, number, period};
use crate::report::{Cause, Finding, FindingKind};

const NAMES_SHOWN: usize = 3;

pub struct Card {
    /// The resource, and what happens to it.
    pub title: Prose,
    /// Each label with its lines, of which there is at least one.
    pub facts: Vec<(&'static str, Vec<Prose>)>,
    pub advice: Prose,
}

impl Card {
    pub fn of(problem: &Problem<'_>) -> Self {
        let worst = problem.worst;
        let opponent = match worst.kind {
            FindingKind::Fight => "against",
            _ => "deleted by",
        };
        let mut facts = vec![
            ("controller", vec![controller(problem)]),
            ("user agent", named(worst.user_agent.as_deref())),
            (opponent, Vec::from_iter(opposing(problem))),
            ("namespace", vec![namespaces(problem)]),
            ("objects", vec![objects(problem)]),
            ("owner", named(worst.owner.as_deref())),
            ("fields", fields(worst)),
            ("how often", vec![how_often(problem)]),
            ("when", vec![when(problem)]),
            ("missing", Vec::from_iter(missing(problem))),
            ("the guard", vec![stopped(problem)]),
            ("unproven", Vec::from_iter(worst.unproven.then(unproven))),
        ];
        facts.retain(|(_, lines)| lines.iter().any(|line| !line.is_empty()));
        Self { title: title(worst), facts, advice: Prose::sentence(&worst.advice) }
    }
}

/// The finding's kind, and whether it is unproven.
pub fn kind(finding: &Finding) -> String {
    let doubt = if finding.unproven { " (unproven)" } else { "" };
    format!("{}{doubt}", finding.kind)
}

fn title(finding: &Finding) -> Prose {
    let what = match (finding.kind, finding.cause) {
        (FindingKind::Recreate, _) if finding.unproven => "deleted and re-created",
        (FindingKind::Recreate, _) => "deleted and re-created unchanged",
        (FindingKind::NoOp, _) => "updated with no change",
        (FindingKind::Cosmetic, Some(Cause::Timestamp)) => "updated only to move a timestamp",
        (FindingKind::Cosmetic | FindingKind::Hot, Some(Cause::Order)) => "updated only to reorder",
        (FindingKind::Cosmetic, Some(Cause::Spelling)) => "updated only to respell a value",
        (FindingKind::Cosmetic, _) => "updated only in its managedFields",
        (FindingKind::Fight, _) => "overwritten by two writers in turn",
        (FindingKind::Hot, Some(Cause::BackAndForth)) => "changed back and forth",
        (FindingKind::Hot, Some(Cause::Replacement)) => "replaced over and over",
        (FindingKind::Hot, _) => "rewritten over and over",
        (FindingKind::Runaway, _) => "created without end for one owner",
        (FindingKind::Dangling, _) => "pointing to a Service that is gone",
        (FindingKind::Failing, Some(Cause::Conflict)) => "writes failing with Conflict",
        (FindingKind::Failing, Some(Cause::AlreadyExists)) => "writes failing with AlreadyExists",
        (FindingKind::Failing, Some(Cause::NotFound)) => "writes failing with NotFound",
        (FindingKind::Failing, _) => "writes failing",
    };
    let resource = Prose::default().name(&finding.resource);
    match &finding.subresource {
        Some(subresource) => resource.name("/").name(subresource),
        None => resource,
    }
    .plain(" ")
    .plain(what)
}

fn named(name: Option<&str>) -> Vec<Prose> {
    Vec::from_iter(name.map(|name| Prose::default().name(name)))
}

fn writer(user: &str, field_manager: Option<&str>) -> Prose {
    let user = Prose::default().name(user);
    match field_manager {
        Some(manager) => user.plain(" (field manager ").name(manager).plain(")"),
        None => user,
    }
}

fn controller(problem: &Problem<'_>) -> Prose {
    writer(&problem.controller(), problem.worst.field_manager.as_deref())
}

fn opposing(problem: &Problem<'_>) -> Option<Prose> {
    Some(writer(&problem.opponent()?, problem.worst.opponent_field_manager.as_deref()))
}

fn namespaces(problem: &Problem<'_>) -> Prose {
    let all = problem.namespaces();
    let total = all.len() as u64;
    let lead = match total {
        0 | 1 => String::new(),
        _ => format!("{}: ", counted(total, "namespace")),
    };
    Prose::default().plain(&lead).names(all.iter().take(NAMES_SHOWN), total)
}

fn objects(problem: &Problem<'_>) -> Prose {
    let total = problem.sum(|f| f.object_count);
    if let [only] = problem.findings.as_slice() {
        return Prose::default().names(&only.objects, total);
    }
    let names: BTreeSet<_> = problem.findings.iter().flat_map(|f| &f.objects).collect();
    let lead = match names.len() {
        0 => "",
        1..=NAMES_SHOWN => ", named ",
        _ => ", such as ",
    };
    let total = Prose::default().plain(&number(total));
    total.plain(lead).names(names.iter().take(NAMES_SHOWN), 0)
}

fn fields(finding: &Finding) -> Vec<Prose> {
    let path = |field: &str| Prose::default().name(field);
    let has_values = |field: &String| finding.values.iter().any(|v| v.field == *field);
    let between = match finding.kind {
        FindingKind::Fight => " against ",
        _ => " in place of ",
    };
    let valued = (finding.values.iter())
        .map(|v| path(&v.field).plain(": ").name(&v.value).plain(between).name(&v.other));
    let bare = finding.fields.iter().filter(|field| !has_values(field));
    valued.chain(bare.map(|field| path(field))).collect()
}

fn how_often(problem: &Problem<'_>) -> Prose {
    // A dangling registration is a state, so it has no frequency.
    if problem.worst.kind == FindingKind::Dangling {
        return Prose::default();
    }
    let times = Prose::default().plain(&counted(problem.sum(|f| f.count), "time"));
    match problem.rate_per_minute() {
        rate @ 1.0.. => times.plain(&format!(", {} a minute", measure(rate))),
        rate if rate > 0.0 => times.plain(&format!(", {} an hour", measure(rate * 60.0))),
        _ => times,
    }
}

fn when(problem: &Problem<'_>) -> Prose {
    let worst = problem.worst;
    let (first, last) = (problem.findings.iter()).fold((worst.first_seen, worst.last_seen), |seen, f| {
        (seen.0.min(f.first_seen), seen.1.max(f.last_seen))
    });
    let state = match problem.sum(|f| f.ended.into()) {
        _ if worst.ended => "ended".to_owned(),
        0 => "ongoing".to_owned(),
        ended => format!("ongoing, but ended in {}", counted(ended, "place")),
    };
    Prose::default().plain(&format!("{}; {state}", period(first, last)))
}

fn missing(problem: &Problem<'_>) -> Option<Prose> {
    let gaps = problem.findings.iter().filter_map(|f| f.missing_seconds);
    let longest = match gaps.reduce(f64::max)? {
        seconds @ 1.0.. => format!("{} s", measure(seconds)),
        seconds => format!("{:.0} ms", (seconds * 1000.0).ceil()),
    };
    Some(Prose::default().plain(&format!("for up to {longest} at a time")))
}

fn stopped(problem: &Problem<'_>) -> Prose {
    let acts = [("rejected", problem.sum(|f| f.rejected)), ("absorbed", problem.sum(|f| f.absorbed))];
    let done: Vec<_> = (acts.iter().filter(|(_, count)| *count > 0))
        .map(|(act, count)| format!("{act} {}", counted(*count, "request")))
        .collect();
    Prose::default().plain(&done.join(" and "))
}

fn unproven() -> Prose {
    Prose::default().plain("The objects' contents were not logged, so these may be real changes.")
}
