//! Words one problem: a title and labelled facts, which every format shows alike.

use std::collections::BTreeSet;

use super::evidence;
use super::origin::Source;
use super::problem::{self, Activity, Problem, short_name};
use super::prose::{NAMES_SHOWN, Prose, age, counted, measure, number, period};
use super::view::View;
use crate::report::{Cause, Finding, FindingKind};

pub struct Card {
    /// The resource, and what happens to it.
    pub title: Prose,
    /// Each label with its lines, of which there is at least one.
    pub facts: Vec<(&'static str, Vec<Prose>)>,
    /// The last few writes, the latest last.
    pub recent: Vec<Prose>,
    pub advice: Prose,
}

impl Card {
    pub fn of(problem: &Problem<'_>, view: &View<'_>) -> Self {
        let worst = problem.worst;
        let opponent = match (worst.kind, worst.cause) {
            (FindingKind::Fight, _) => "against",
            (_, Some(Cause::Deletion)) => "put back by",
            _ => "deleted by",
        };
        let mut facts = vec![
            ("controller", vec![controller(problem)]),
            ("user agent", named(worst.user_agent.as_deref())),
            (opponent, Vec::from_iter(opposing(problem))),
            ("cluster", named(worst.cluster.as_deref())),
            ("namespace", vec![namespaces(problem)]),
            ("objects", vec![objects(problem)]),
            ("owner", named(worst.owner.as_deref())),
            ("fields", fields(worst)),
            ("suspects", suspects(worst)),
            ("how often", vec![how_often(problem, view)]),
            ("when", vec![when(problem, view)]),
            ("cost", vec![evidence::cost(problem, view)]),
            ("missing", Vec::from_iter(evidence::missing(problem))),
            ("wasted", Vec::from_iter(evidence::wasted(problem, view))),
            ("the guard", vec![held_back(problem)]),
            ("in enforce", Vec::from_iter(under_enforce(problem))),
            ("unproven", Vec::from_iter(worst.unproven.then(unproven))),
        ];
        facts.retain(|(_, lines)| lines.iter().any(|line| !line.is_empty()));
        let (recent, advice) = (evidence::recent(problem), Prose::sentence(&worst.advice));
        Self { title: title(worst), facts, recent, advice }
    }
}

/// A whole problem in one line.
pub fn brief(problem: &Problem<'_>) -> Prose {
    let worst = problem.worst;
    let line = title(worst).plain(" by ").name(&short_name(&problem.controller()));
    let line = match worst.kind {
        FindingKind::Dangling => line.plain(": ").names(&worst.objects, worst.object_count),
        _ if worst.fields.is_empty() => line,
        _ => line.plain(", at ").names(worst.fields.iter().take(NAMES_SHOWN), worst.fields.len() as u64),
    };
    Prose::default().name(&kind(worst)).plain(": ").then(&line)
}

/// The finding's kind, and whether it is unproven.
pub fn kind(finding: &Finding) -> String {
    let doubt = if finding.unproven { " (unproven)" } else { "" };
    format!("{}{doubt}", finding.kind)
}

fn title(finding: &Finding) -> Prose {
    let what = match (finding.kind, finding.cause) {
        (FindingKind::Recreate, Some(Cause::Deletion)) => {
            "deleted each time that another writer puts it back"
        }
        (FindingKind::Recreate, _) if finding.unproven => "deleted and re-created",
        (FindingKind::Recreate, _) => "deleted and re-created unchanged",
        (FindingKind::NoOp, _) => "updated with no change",
        (FindingKind::Cosmetic, Some(Cause::Timestamp)) => "updated only to move a timestamp",
        (FindingKind::Cosmetic | FindingKind::Hot, Some(Cause::Order)) => "updated only to reorder",
        (FindingKind::Cosmetic, Some(Cause::Spelling)) => "updated only to respell a value",
        (FindingKind::Cosmetic | FindingKind::Hot, Some(Cause::Message)) => {
            "updated only to reword a condition's message"
        }
        (FindingKind::Cosmetic, _) => "updated only in its managedFields",
        (FindingKind::Fight, _) => "overwritten by two writers in turn",
        (FindingKind::Hot, Some(Cause::BackAndForth)) => "changed back and forth",
        (FindingKind::Hot, Some(Cause::Replacement)) => "replaced over and over",
        (FindingKind::Hot, _) => "rewritten over and over",
        (FindingKind::Runaway, Some(Cause::FailedPods)) => {
            "created without end for one owner, as each one fails"
        }
        (FindingKind::Runaway, _) => "created without end for one owner",
        (FindingKind::Dangling, _) => "pointing to a Service that is gone",
        (FindingKind::Failing, Some(Cause::Conflict)) => "writes failing with Conflict",
        (FindingKind::Failing, Some(Cause::AlreadyExists)) => "writes failing with AlreadyExists",
        (FindingKind::Failing, Some(Cause::NotFound)) => "writes failing with NotFound",
        (FindingKind::Failing, Some(Cause::Invalid)) => "writes failing with Invalid",
        (FindingKind::Failing, Some(Cause::Forbidden)) => "writes failing with Forbidden",
        (FindingKind::Failing, Some(Cause::TooManyRequests)) => "writes failing with TooManyRequests",
        (FindingKind::Failing, Some(Cause::ServerError)) => "writes failing with a server error",
        (FindingKind::Failing, Some(Cause::Refused)) => "writes refused",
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
    let is_suspect = |field: &String| finding.suspects.iter().flatten().any(|s| s.field == *field);
    let between = match finding.kind {
        FindingKind::Fight => " against ",
        _ => " in place of ",
    };
    let valued = (finding.values.iter())
        .map(|v| path(&v.field).plain(": ").name(&v.value).plain(between).name(&v.other));
    let bare = finding.fields.iter().filter(|field| !has_values(field) && !is_suspect(field));
    valued.chain(bare.map(|field| path(field))).collect()
}

fn suspects(finding: &Finding) -> Vec<Prose> {
    let line = |text| Prose::default().plain(text);
    let lead = match finding.suspects.as_deref() {
        None => return Vec::new(),
        Some([]) => "None. What is sent equals what is stored, so the write is unconditional.",
        Some([_]) => "The controller may take this difference for drift:",
        Some(_) => "The controller may take any of these differences for drift:",
    };
    let each = finding.suspects.iter().flatten();
    let each =
        each.map(|suspect| Prose::default().name(&suspect.field).plain(": ").plain(&suspect.explanation()));
    std::iter::once(line(lead)).chain(each).collect()
}

fn how_often(problem: &Problem<'_>, view: &View<'_>) -> Prose {
    // A dangling registration is a state, so it has no frequency.
    if problem.worst.kind == FindingKind::Dangling {
        return Prose::default();
    }
    let count = problem.sum(|f| f.count);
    let part = match view.origin.since.map(|since| problem::count_since(&problem.findings, since)) {
        Some((part, true)) if part < count => format!(" ({} in this period)", number(part)),
        Some((part, false)) if part < count => format!(" (at least {} in this period)", number(part)),
        _ => String::new(),
    };
    let pace = match problem::rate_per_minute(&problem.findings, view.origin.now) {
        Some(rate @ 1.0..) => format!(", now {} a minute", measure(rate)),
        Some(rate) if rate > 0.0 => format!(", now {} an hour", measure(rate * 60.0)),
        _ => String::new(),
    };
    Prose::default().plain(&format!("{}{part}{pace}", counted(count, "time")))
}

fn when(problem: &Problem<'_>, view: &View<'_>) -> Prose {
    let (now, last) = (view.origin.now, problem.latest().last_seen);
    let first = problem.findings.iter().map(|f| f.first_seen).fold(last, Ord::min);
    let state = match (problem.activity, problem.sum(|f| (!f.is_running(now)).into())) {
        (Activity::Ended, _) => "ended".to_owned(),
        (Activity::Stopped, _) => "stopped".to_owned(),
        (Activity::Running, 0) => "ongoing".to_owned(),
        (Activity::Running, over) => format!("ongoing, but over in {}", counted(over, "place")),
    };
    // The present of an audit log is its last line.
    let ago = if view.origin.source == Source::AuditLog { "before the log ends" } else { "ago" };
    Prose::default().plain(&format!("{}; {state}, last seen {} {ago}", period(first, last), age(last, now)))
}

fn under_enforce(problem: &Problem<'_>) -> Option<Prose> {
    let (outcome, finding) = problem::under_enforce(&problem.findings)?;
    let places = match problem.sum(|f| (f.under_enforce == Some(outcome)).into()) {
        all if all == problem.findings.len() as u64 => String::new(),
        some => format!(" in {} of {} places", number(some), number(problem.findings.len() as u64)),
    };
    Some(Prose::sentence(format!("{outcome}{places}. {}", finding.under_enforce_reason).trim_end()))
}

fn held_back(problem: &Problem<'_>) -> Prose {
    let acts = [("rejected", problem.sum(|f| f.rejected)), ("absorbed", problem.sum(|f| f.absorbed))];
    let done: Vec<_> = (acts.iter().filter(|(_, count)| *count > 0))
        .map(|(act, count)| format!("{act} {}", counted(*count, "request")))
        .collect();
    Prose::default().plain(&done.join(" and "))
}

fn unproven() -> Prose {
    Prose::default().plain("The objects' contents were not logged, so these may be real changes.")
}
