//! Which mode applies to a write.

use std::fmt::Display;

use super::config::{Config, Rule};
use super::glob::Glob;
use super::mode::Mode;
use crate::report::FindingKind;

/// What a rule is matched against.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub controller: &'a str,
    /// As kubectl spells it: `deployments.apps`.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// The platform's own namespaces, which are enforced only when asked for by name.
fn is_platform(namespace: &str) -> bool {
    namespace.starts_with("kube-") || namespace.starts_with("openshift-")
}

impl Rule {
    fn matches(&self, subject: Subject<'_>) -> bool {
        let fits = |glob: &Option<Glob>, text| glob.as_ref().is_none_or(|glob| glob.matches(text));
        fits(&self.controller, subject.controller)
            && fits(&self.namespace, subject.namespace)
            && fits(&self.name, subject.name)
            && self.resource.as_ref().is_none_or(|pattern| pattern.matches(subject.resource))
    }

    /// Whether it names a kind of finding or a field, and so leaves the mode of a write as it is.
    pub fn only_silences(&self) -> bool {
        self.kind.is_some() || self.field.is_some()
    }

    fn names_platform(&self) -> bool {
        self.namespace.as_ref().is_some_and(|glob| is_platform(&glob.pattern()))
    }
}

impl Config {
    /// Whether a rule silences this kind of finding, either wholly or on `field`. A field's pattern also
    /// covers all that lies below it.
    pub fn silences(&self, subject: Subject<'_>, kind: FindingKind, field: Option<&dyn Display>) -> bool {
        let covers = |glob: &Glob| {
            let path = field.map(ToString::to_string).unwrap_or_default();
            let ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
            field.is_some() && ends.into_iter().any(|end| glob.matches(&path[..end]))
        };
        self.rules.iter().any(|rule| {
            rule.only_silences()
                && rule.kind.is_none_or(|named| named == kind)
                && rule.matches(subject)
                && rule.field.as_ref().is_none_or(covers)
        })
    }

    /// The mode from the first matching rule, else the namespace's label, else the default.
    /// The object's own annotation is not considered here; it can only weaken the result.
    pub fn mode_for(&self, subject: Subject<'_>, label: Option<Mode>) -> Mode {
        let rule = self.rules.iter().find(|rule| !rule.only_silences() && rule.matches(subject));
        let mode = rule.map(|rule| rule.mode).or(label).unwrap_or(self.mode);
        if is_platform(subject.namespace) && !rule.is_some_and(Rule::names_platform) {
            mode.min(label.unwrap_or_default().max(Mode::Audit))
        } else {
            mode
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: &str = "
mode: enforce
rules:
  - {controller: '*:noisy', resource: deployments, mode: off}
  - {namespace: openshift-ingress*, mode: strict}
  - {name: 'test-?', mode: strict}
";

    #[test]
    fn first_rule_then_label_then_default() {
        use Mode::{Audit, Enforce, Off, Strict};
        let config = Config::parse(RULES).unwrap();
        for (why, controller, namespace, name, label, expected) in [
            ("default", "a", "shop", "x", None, Enforce),
            ("label beats default", "a", "shop", "x", Some(Audit), Audit),
            ("rule beats label", "sa:noisy", "shop", "test-1", Some(Strict), Off),
            ("later rule", "a", "shop", "test-1", Some(Off), Strict),
            ("default spares the platform", "a", "kube-public", "x", None, Audit),
            ("so does a rule that does not name it", "a", "openshift-dns", "test-1", None, Audit),
            ("a label names it", "a", "kube-public", "x", Some(Enforce), Enforce),
            ("a label turns it off", "a", "kube-public", "x", Some(Off), Off),
            ("a rule names it", "a", "openshift-ingress", "x", None, Strict),
        ] {
            let subject = Subject { controller, resource: "deployments.apps", namespace, name };
            assert_eq!(config.mode_for(subject, label), expected, "{why}");
        }
    }
}
