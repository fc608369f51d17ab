//! The flags that narrow a report to some of its findings.

use std::sync::Arc;

use clap::builder::{PathBufValueParser, TypedValueParser as _};
use foldhash::HashSet;

use super::baseline::Baseline;
use crate::policy::{Glob, ResourceNames, ResourcePattern};
use crate::render::{Source, service_account};
use crate::report::{Finding, FindingKind, Report, Severity};

const HEADING: &str = "Filters on findings";

/// A finding must match every flag that is given, and any one value of each.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Filter {
    /// Only this writer or opponent: a user name, or a service account's NAME or NAMESPACE/NAME
    #[arg(long, value_name = "GLOB", value_parser = pattern::<Glob>, value_delimiter = ',', help_heading = HEADING)]
    controller: Vec<Glob>,

    /// Only objects in this namespace [default: all, and cluster-scoped objects]
    #[arg(short, long, value_name = "GLOB", value_parser = pattern::<Glob>, value_delimiter = ',', help_heading = HEADING)]
    namespace: Vec<Glob>,

    /// All namespaces, which is the default. It overrides -n
    #[arg(short = 'A', long, help_heading = HEADING)]
    all_namespaces: bool,

    /// Only this resource, such as deployments.apps, Deployment or deploy
    #[arg(long, value_name = "GLOB", value_parser = pattern::<ResourcePattern>, value_delimiter = ',', help_heading = HEADING)]
    resource: Vec<ResourcePattern>,

    /// Only this kind of finding: recreate, no_op, cosmetic, fight, hot, runaway, dangling or (in scan and trace) failing
    #[arg(long, value_parser = kind, value_delimiter = ',', help_heading = HEADING)]
    kind: Vec<FindingKind>,

    /// Only this severity or worse: low, medium or high
    #[arg(long, help_heading = HEADING)]
    severity: Option<Severity>,

    /// Only problems that this earlier `-o json` lacks. Those that it has, and those that are gone, are named
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    #[arg(value_parser = PathBufValueParser::new().try_map(|path| Baseline::read(path).map(Arc::new)))]
    baseline: Option<Arc<Baseline>>,
}

/// An empty pattern is usually an unset variable, and would pass a check by matching nothing.
fn pattern<T: From<String>>(pattern: &str) -> Result<T, &'static str> {
    match pattern {
        "" => Err("it is empty, and would match nothing"),
        _ => Ok(pattern.to_owned().into()),
    }
}

/// Also takes `no-op`, as prose spells it, and `NoOp`.
fn kind(text: &str) -> Result<FindingKind, String> {
    let letters = |text: &str| text.replace(['-', '_'], "").to_lowercase();
    let known = FindingKind::ALL.iter().find(|kind| letters(kind.as_str()) == letters(text));
    known.copied().map_or_else(|| text.parse(), Ok)
}

fn any<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

/// The names by which `--controller` takes a user.
pub fn user_names(user: &str) -> impl Iterator<Item = String> {
    let short =
        service_account(user).map(|(namespace, name)| [format!("{namespace}/{name}"), name.to_owned()]);
    [user.to_owned()].into_iter().chain(short.into_iter().flatten())
}

impl Filter {
    /// This filter, with `--resource` knowing the short names of a cluster's custom resources too.
    pub fn resolved(&self, names: &ResourceNames) -> Self {
        let mut filter = self.clone();
        filter.resource.iter_mut().for_each(|pattern| pattern.resolve(names));
        filter
    }

    /// This filter, with more values for `--controller`.
    pub fn with_controllers(&self, names: impl Iterator<Item = String>) -> Self {
        let mut filter = self.clone();
        filter.controller.extend(names.map(Glob::from));
        filter
    }

    /// The gate applies this, after the other flags.
    pub fn baseline(&self) -> Option<&Baseline> {
        self.baseline.as_deref()
    }

    /// Keeps the findings that match and their controllers. Returns how many findings it left out.
    pub fn apply(&self, report: &mut Report) -> usize {
        let before = report.findings.len();
        report.findings.retain(|finding| self.matches(finding));
        let left_out = before - report.findings.len();
        if left_out > 0 {
            let kept: HashSet<_> = report.findings.iter().map(|f| &f.controller).collect();
            report.controllers.retain(|controller| kept.contains(&controller.name));
        }
        left_out
    }

    /// As `apply`, with a note on what it left out, so that a mistyped name does not pass for quiet.
    pub fn narrow(&self, report: &mut Report) -> Option<String> {
        let left_out = self.apply(report) as u64;
        (left_out > 0)
            .then(|| format!("The filters left out {}.", crate::render::counted(left_out, "finding")))
    }

    /// Whether `-n` asks for this namespace.
    pub fn names_namespace(&self, namespace: &str) -> bool {
        self.namespaces().iter().any(|glob| glob.matches(namespace))
    }

    /// The namespaces that `-n` gives without a wildcard.
    pub fn named_namespaces(&self) -> Vec<String> {
        self.namespaces().iter().filter(|glob| !glob.is_wild()).map(Glob::pattern).collect()
    }

    pub fn controllers(&self) -> &[Glob] {
        &self.controller
    }

    pub fn namespaces(&self) -> &[Glob] {
        if self.all_namespaces { &[] } else { &self.namespace }
    }

    pub fn resources(&self) -> &[ResourcePattern] {
        &self.resource
    }

    /// Whether `--kind` takes in this kind.
    pub fn asks_for(&self, kind: FindingKind) -> bool {
        any(&self.kind, |wanted| *wanted == kind)
    }

    /// Fails if `--kind` asks for what this source never finds.
    pub fn require_kinds_of(&self, source: Source) -> anyhow::Result<()> {
        let Some(kind) = self.kind.iter().find(|kind| !source.can_find(**kind)) else {
            return Ok(());
        };
        let why = match kind {
            FindingKind::Failing => "only `churnguard scan` and `churnguard trace` see writes fail",
            _ => "a watch sees only writes that are stored",
        };
        anyhow::bail!("--kind {} would match nothing: {why}", kind.as_str())
    }

    /// Whether `--controller` and `--resource` take in such a write.
    pub fn covers(&self, controller: &str, resource: &str) -> bool {
        any(&self.controller, |glob| user_names(controller).any(|name| glob.matches(&name)))
            && any(&self.resource, |pattern| pattern.matches(resource))
    }

    /// Whether `--resource` and `-n` may take in a write, of which an empty name is not known.
    pub fn may_cover(&self, resource: &str, namespace: &str) -> bool {
        any(&self.resource, |pattern| resource.is_empty() || pattern.matches(resource))
            && any(self.namespaces(), |glob| namespace.is_empty() || glob.matches(namespace))
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        self.matches_anywhere(finding) && any(self.namespaces(), |glob| glob.matches(&finding.namespace))
    }

    /// Whether it matches, its namespace aside.
    pub fn matches_anywhere(&self, finding: &Finding) -> bool {
        let mut writers = std::iter::once(&finding.controller).chain(&finding.opponent);
        writers.any(|user| self.covers(user, &finding.resource))
            && self.asks_for(finding.kind)
            && self.severity.is_none_or(|least| finding.severity >= least)
    }
}

#[cfg(test)]
pub mod tests {
    use clap::Parser;

    use super::*;
    use crate::report::Controller;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        filter: Filter,
    }

    pub fn parse(flags: &str) -> Result<Filter, clap::Error> {
        Ok(Flags::try_parse_from(["test"].into_iter().chain(flags.split(' ')))?.filter)
    }

    #[test]
    fn each_flag_narrows_findings_and_controllers() {
        let fight = Finding {
            kind: FindingKind::Fight,
            severity: Severity::Medium,
            controller: "system:serviceaccount:ops:shop".into(),
            opponent: Some("alice".into()),
            resource: "deployments.apps".into(),
            namespace: "prod".into(),
            ..Finding::default()
        };
        let whole = Report {
            controllers: vec![Controller { name: fight.controller.clone(), ..Controller::default() }],
            findings: vec![fight],
        };
        for (flags, kept) in [
            ("--controller system:serviceaccount:*:shop", 1),
            ("--controller ops/shop", 1),
            ("--controller bob --controller shop", 1),
            ("--controller bob,shop", 1),
            ("--controller alice", 1),
            ("--controller sho", 0),
            ("-n test,pro*", 1),
            ("-n ops", 0),
            ("--resource deployments", 1),
            ("--resource deployments.apps", 1),
            ("--resource cm,Deployment", 1),
            ("--resource secrets", 0),
            ("--kind no_op,fight", 1),
            ("--kind no-op,Fight", 1),
            ("--kind NoOp", 0),
            ("-n ops -A", 1),
            ("-A -n ops", 1),
            ("--kind fight -n ops", 0),
            ("--severity low", 1),
            ("--severity medium", 1),
            ("--severity high", 0),
        ] {
            let mut report = whole.clone();
            let note = parse(flags).unwrap().narrow(&mut report);
            assert_eq!((report.findings.len(), report.controllers.len()), (kept, kept), "{flags}");
            assert_eq!(note.is_none(), kept == 1, "{flags}");
        }
    }

    #[test]
    fn values_that_could_match_nothing_are_refused() {
        for flags in ["--controller=", "--namespace=", "--kind nop", "--severity critical"] {
            assert!(parse(flags).is_err(), "{flags}");
        }
    }
}
