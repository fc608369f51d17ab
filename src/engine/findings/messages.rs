//! The lines that clients and Events carry: rejections, warnings and summaries.

use super::advice;
use crate::engine::context::WriteContext;
use crate::engine::write::Reference;
use crate::policy::MODE_KEY;
use crate::report::{Cause, Finding, FindingKind, printable};

/// Names come from the cluster, and these lines end up in terminals and HTTP headers.
fn line(text: &str) -> String {
    printable(text).into_owned()
}

pub fn fields(finding: &Finding) -> String {
    line(&finding.fields.join(", "))
}

/// What a finding says of one of its objects, with the advice.
pub fn summary(finding: &Finding, name: &str) -> String {
    let Finding { controller, resource, count, advice, .. } = finding;
    let (object, fields) = (format!("{resource} {name}"), finding.fields.join(", "));
    let opponent = finding.opponent.as_deref().unwrap_or_default();
    let what = match (finding.kind, finding.cause) {
        (FindingKind::Dangling, _) => {
            return line(&format!("{object} points to a Service that is gone. {advice}"));
        }
        (_, Some(Cause::Deletion)) => format!("keeps deleting {object}, which {opponent} puts back"),
        (FindingKind::Recreate, _) => format!("keeps re-creating {object} unchanged"),
        (FindingKind::NoOp, _) => format!("keeps updating {object} to no effect"),
        (FindingKind::Cosmetic, _) => format!("keeps making cosmetic changes to {fields} of {object}"),
        (FindingKind::Fight, _) => format!("fights {opponent} over {fields} of {object}"),
        (FindingKind::Hot, Some(Cause::Replacement)) => format!("keeps replacing {object}"),
        (FindingKind::Hot, _) => format!("keeps rewriting {fields} of {object}"),
        (FindingKind::Runaway, _) => format!("keeps creating {resource} for {name}"),
        (FindingKind::Failing, _) => format!("keeps failing to write {object}"),
    };
    let others = if finding.object_count > 1 {
        format!(" on {} objects", finding.object_count)
    } else {
        String::new()
    };
    line(&format!("{controller} {what} ({count} times{others}). {advice}"))
}

pub fn warning(finding: &Finding, name: &str) -> String {
    format!("churnguard: {}", summary(finding, name))
}

/// Why `enforce` allows the writes of a finding, unless something more particular is known.
pub fn why_allowed(finding: &Finding) -> &'static str {
    match finding.kind {
        FindingKind::Recreate if finding.unproven => {
            "Its contents were not seen, so whether enforce would take this for a loop cannot be told."
        }
        FindingKind::Recreate => {
            "It has not come back often enough, with no real work in between, to be stopped as a loop."
        }
        FindingKind::NoOp => {
            "The no-ops are too slow, too brief or too mixed with real work to be stopped as a loop."
        }
        FindingKind::Cosmetic => "It does not repeat often enough to be absorbed.",
        FindingKind::Fight => "Each write is a real change, and nobody can tell which side is right.",
        FindingKind::Hot | FindingKind::Runaway => {
            "Each write may be a real change, and those are never rejected."
        }
        FindingKind::Dangling => "This is a broken reference, with no loop to stop.",
        FindingKind::Failing => "These writes fail already.",
    }
}

pub fn first_recreation(context: &WriteContext<'_>) -> String {
    line(&format!(
        "churnguard: {} {} was deleted and has been created again unchanged",
        context.resource, context.name
    ))
}

pub fn second_no_op(context: &WriteContext<'_>) -> String {
    let (resource, name) = (&context.resource, context.name);
    line(&format!(
        "churnguard: this update of {resource} {name} changes nothing, and neither did the last one"
    ))
}

pub fn deleting_a_called_service(reference: &Reference) -> String {
    let (from, consequence) = (&reference.from, advice::consequence(reference));
    line(&format!(
        "churnguard: {} {} still points to this Service. Remove that too, or {consequence}",
        from.kind, from.name
    ))
}

/// The text never varies, because a controller may copy it into its status. A new text would be a new write.
pub fn rejected_loop(context: &WriteContext<'_>, kind: FindingKind) -> String {
    let (resource, name) = (&context.resource, context.name);
    let what = if kind == FindingKind::Recreate {
        format!(
            "{resource} {name} keeps being deleted and created again unchanged, so this controller's DELETE is"
        )
    } else {
        format!("this controller keeps updating {resource} {name} to no effect, so its no-ops are")
    };
    let round = context.config.thresholds.breakers.open_for.0;
    rejection(context, &format!("{what} rejected for up to {round:?}. A retry after that goes through"))
}

pub fn rejected_by_strict(context: &WriteContext<'_>) -> String {
    let (resource, name) = (&context.resource, context.name);
    rejection(
        context,
        &format!(
            "this update of {resource} {name} changes nothing, and strict mode rejects every such update"
        ),
    )
}

fn rejection(context: &WriteContext<'_>, reason: &str) -> String {
    let namespace =
        if context.namespace.is_empty() { String::new() } else { format!(" -n {}", context.namespace) };
    let lift = format!("kubectl annotate --overwrite {} {}{namespace}", context.resource, context.name);
    line(&format!("churnguard: {reason}. To lift this now: {lift} {MODE_KEY}=audit"))
}
