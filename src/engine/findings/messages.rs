//! The lines that clients and Events carry: rejections, warnings and summaries.

use std::time::Duration;

use crate::engine::context::WriteContext;
use crate::engine::enforce::breaker::Opening;
use crate::engine::findings::advice;
use crate::engine::write::Reference;
use crate::policy::MODE_KEY;
use crate::report::{Cause, Finding, FindingKind};

/// Names come from the cluster, and these lines end up in terminals and HTTP headers.
fn one_line(text: &str) -> String {
    let reorders =
        |c| matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() || reorders(c), "\u{fffd}")
}

pub fn fields(finding: &Finding) -> String {
    one_line(&finding.fields.join(", "))
}

/// What a finding says of one of its objects, with the advice.
pub fn summary(finding: &Finding, name: &str) -> String {
    let Finding { controller, resource, count, advice, .. } = finding;
    let (object, fields) = (format!("{resource} {name}"), fields(finding));
    let what = match (finding.kind, finding.cause) {
        (FindingKind::Dangling, _) => {
            return one_line(&format!("{object} points to a Service that is gone. {advice}"));
        }
        (FindingKind::Recreate, _) => format!("keeps re-creating {object} unchanged"),
        (FindingKind::NoOp, _) => format!("keeps updating {object} to no effect"),
        (FindingKind::Cosmetic, _) => {
            format!("keeps making cosmetic changes to {fields} of {object}")
        }
        (FindingKind::Fight, _) => {
            format!("fights {} over {fields} of {object}", finding.opponent.as_deref().unwrap_or_default())
        }
        (FindingKind::Hot, Some(Cause::Replacement)) => format!("keeps replacing {object}"),
        (FindingKind::Hot, _) => format!("keeps rewriting {fields} of {object}"),
        (FindingKind::Runaway, _) => format!("keeps creating identical {resource} for {name}"),
        (FindingKind::Failing, _) => format!("keeps failing to write {object}"),
    };
    let others = if finding.object_count > 1 {
        format!(" on {} objects", finding.object_count)
    } else {
        String::new()
    };
    one_line(&format!("{controller} {what} ({count} times{others}). {advice}"))
}

pub fn warning(finding: &Finding, name: &str) -> String {
    format!("churnguard: {}", summary(finding, name))
}

pub fn first_recreation(context: &WriteContext<'_>) -> String {
    one_line(&format!(
        "churnguard: {} {} was deleted and has been created again unchanged",
        context.resource, context.name
    ))
}

pub fn second_no_op(context: &WriteContext<'_>) -> String {
    one_line(&format!(
        "churnguard: this update of {} {} changes nothing, and neither did the last one",
        context.resource, context.name
    ))
}

pub fn deleting_a_called_service(reference: &Reference) -> String {
    let (from, consequence) = (&reference.from, advice::consequence(reference));
    one_line(&format!(
        "churnguard: {} {} still points to this Service. Remove that too, or {consequence}",
        from.kind, from.name
    ))
}

pub fn rejected_delete(context: &WriteContext<'_>, opening: Opening) -> String {
    let (resource, name, often, until) =
        (&context.resource, context.name, how_often(opening), until(opening));
    rejection(
        context,
        &format!(
            "{resource} {name} was deleted and created again unchanged {often}, so this controller's DELETE is rejected {until}"
        ),
    )
}

/// Without an opening, the mode is strict.
pub fn rejected_no_op(context: &WriteContext<'_>, opening: Option<Opening>) -> String {
    let why = opening.map_or_else(
        || "strict mode rejects every such update".to_owned(),
        |opening| {
            format!(
                "this controller did so {}, so its no-ops are rejected {}",
                how_often(opening),
                until(opening)
            )
        },
    );
    rejection(
        context,
        &format!(
            "this update of {} {} changes nothing, and {why}. A real change passes at once",
            context.resource, context.name
        ),
    )
}

fn how_often(opening: Opening) -> String {
    match opening.repeats {
        1 => "once".to_owned(),
        repeats => format!("{repeats} times in {}s", opening.within.as_secs() + 1),
    }
}

fn until(opening: Opening) -> String {
    let rounded_up = opening.until_wall.checked_add(Duration::from_millis(999)).unwrap_or(opening.until_wall);
    format!("until {rounded_up:.0}")
}

fn rejection(context: &WriteContext<'_>, reason: &str) -> String {
    let namespace =
        if context.namespace.is_empty() { String::new() } else { format!(" -n {}", context.namespace) };
    let lift = format!("kubectl annotate --overwrite {} {}{namespace}", context.resource, context.name);
    one_line(&format!("churnguard: {reason}. To lift this now: {lift} {MODE_KEY}=audit"))
}
