//! The command that shows a problem again, for a bug report.

use super::origin::Source;
use super::problem::Problem;
use crate::report::FindingKind;

/// Long enough for this many repeats, which is more than most kinds of finding need.
const REPEATS: f64 = 12.0;

/// What the reader of a bug report needs to know, in Markdown, to run the command.
pub fn method(source: Source) -> &'static str {
    match source {
        Source::Guard => {
            "churnguard is an admission webhook that compares each write with what is stored. Install it in a test\n\
             cluster where the controller runs. Each command above exits 1 on that churn, and 0 once it is fixed."
        }
        Source::AuditLog => {
            "churnguard read the API server's audit log, and compared each write with the one before. On a log in\n\
             which the controller runs, each command above exits 1 on that churn, and 0 once it is fixed."
        }
        Source::Watch => {
            "churnguard watched the objects, which takes only read access, and compared each version with the one\n\
             before. While the controller runs, each command above exits 1 on that churn, and 0 once it is fixed."
        }
        Source::Trace => {
            "churnguard ran the controller behind a local proxy, and compared what it sent with what is stored. In\n\
             each command above, put in how to start it. That exits 1 on that churn, and 0 once it is fixed."
        }
    }
}

pub fn command(problem: &Problem<'_>, source: Source) -> String {
    let worst = problem.worst;
    let (controller, resource) = (as_glob(&problem.controller()), as_glob(&worst.resource));
    let filters = format!("--kind {} \\\n  --controller='{controller}'", worst.kind);
    let all_filters = format!("--resource='{resource}' {filters}");
    match source {
        // A registration dangles from the moment that its Service goes, so that has to happen during the check.
        Source::Guard if worst.kind == FindingKind::Dangling => {
            format!("churnguard check {all_filters} -- UNINSTALL_COMMAND")
        }
        Source::Guard => format!("churnguard check --for {}m {all_filters}", minutes(problem)),
        Source::AuditLog => format!("churnguard scan audit.log --check {all_filters}"),
        Source::Watch => {
            format!("churnguard watch '{resource}' --for {}m --check {filters}", minutes(problem))
        }
        Source::Trace => format!("churnguard trace --check {all_filters} -- COMMAND"),
    }
}

/// How long to watch, going by the pace of one object.
fn minutes(problem: &Problem<'_>) -> String {
    let worst = problem.worst;
    let life = worst.last_seen.duration_since(worst.first_seen).as_secs_f64() / 60.0;
    let average = life / worst.count.saturating_sub(1).max(1) as f64;
    let between_writes = if worst.rate_per_minute > 0.0 { worst.rate_per_minute.recip() } else { average };
    let period = between_writes * worst.object_count.max(1) as f64;
    format!("{:.0}", (REPEATS * period).ceil().clamp(5.0, 24.0 * 60.0))
}

/// Whatever a shell, Markdown or the flag would act on becomes the wildcard for one character.
fn as_glob(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !":.-_@*/".contains(c), "?")
}
