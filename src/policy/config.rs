//! The configuration file: its shape, and reading it from text.

use std::num::NonZeroU16;

use serde::Deserialize;

use super::checks;
use super::glob::Glob;
use super::mode::Mode;
use super::resource::ResourcePattern;
use super::thresholds::{Breakers, Thresholds};
use super::watch::Watch;
use crate::report::FindingKind;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The mode where no rule and no namespace label says otherwise.
    pub mode: Mode,
    #[serde(deserialize_with = "checks::blank_as_default")]
    pub rules: Vec<Rule>,
    #[serde(deserialize_with = "checks::blank_as_default")]
    pub watch: Watch,
    #[serde(deserialize_with = "checks::blank_as_default")]
    pub thresholds: Thresholds,
    /// The bound on everything that the engine remembers.
    #[serde(rename = "memoryMiB")]
    pub memory_mib: NonZeroU16,
}

/// Sets the mode of the writes that match all of its patterns.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default, deserialize_with = "checks::pattern")]
    pub controller: Option<Glob>,
    #[serde(default, deserialize_with = "checks::resource")]
    pub resource: Option<ResourcePattern>,
    #[serde(default, deserialize_with = "checks::pattern")]
    pub namespace: Option<Glob>,
    #[serde(default, deserialize_with = "checks::pattern")]
    pub name: Option<Glob>,
    /// With either of these two, the rule only silences findings of that kind, or on that field.
    #[serde(default)]
    pub kind: Option<FindingKind>,
    #[serde(default, deserialize_with = "checks::pattern")]
    pub field: Option<Glob>,
    pub mode: Mode,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0}")]
    Yaml(String),
    #[error("thresholds.breakers.openFor is over 3m, and rejections must end within 3 minutes")]
    OpenTooLong,
    #[error("rule {0} has a kind or a field, and such a rule can only silence: give it mode: off")]
    CanOnlySilence(usize),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            rules: Vec::new(),
            watch: Watch::default(),
            thresholds: Thresholds::default(),
            memory_mib: const { NonZeroU16::MIN.saturating_add(31) },
        }
    }
}

impl Config {
    /// Every pattern for resources, in `watch` and in the rules.
    pub fn resource_patterns(&mut self) -> impl Iterator<Item = &mut ResourcePattern> {
        let in_rules = self.rules.iter_mut().filter_map(|rule| rule.resource.as_mut());
        self.watch.resources.iter_mut().chain(&mut self.watch.exclude_resources).chain(in_rules)
    }

    /// Reads YAML or JSON. An empty text is the default configuration.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let config = serde_saphyr::from_str::<Option<Self>>(text)
            .map_err(|error| ConfigError::Yaml(in_plain_words(&error)))?
            .unwrap_or_default();
        if config.thresholds.breakers.open_for.0 > Breakers::LONGEST_REJECTION {
            return Err(ConfigError::OpenTooLong);
        }
        match config.rules.iter().position(|rule| rule.only_silences() && rule.mode != Mode::Off) {
            Some(place) => Err(ConfigError::CanOnlySilence(place + 1)),
            None => Ok(config),
        }
    }
}

fn in_plain_words(error: &serde_saphyr::Error) -> String {
    let message = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
    message.replace("u16", "count (1 to 65535)")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = Config::parse("mode: off\nrules:\n- name: a\n  mode: strict\n").unwrap();
        assert_eq!((clean.mode, clean.rules.len()), (Mode::Off, 1));
        let saved = "\u{feff}---\r\n\r\nmode: off  \r\n\r\nrules:\r\n- name: a\r\n  mode: strict";
        assert_eq!(Config::parse(saved).unwrap(), clean);
        for empty in ["", "\n", "# nothing yet\n", "{}", "rules:\nwatch:\n", "thresholds:\n  findings:\n"] {
            assert_eq!(Config::parse(empty).unwrap(), Config::default(), "{empty:?}");
        }
    }

    #[test]
    fn the_manual_gives_the_true_defaults() {
        let manual = include_str!("../../docs/configuration.md");
        let examples = manual.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next());
        let configs: Vec<_> = examples.map(|text| Config::parse(text).unwrap()).collect();
        assert_eq!(configs.last(), Some(&Config::default()));
    }

    #[test]
    fn errors_name_the_line_and_the_cause() {
        for (text, parts) in [
            ("mode: audit\nrulez: []", ["line 2", "rulez"]),
            ("\n\nmode: block", ["line 3", "block"]),
            ("rules:\n- mode: off\n  nmae: x", ["line 3", "nmae"]),
            ("rules:\n- name: x", ["line 2", "mode"]),
            ("mode: audit\nmode: enforce", ["line 2", "duplicate"]),
            ("mode: audit\n---\nmode: off", ["line 3", "single"]),
            ("\nmemoryMiB: 100000", ["line 2", "65535"]),
            ("rules:\n- namespace:\n  mode: strict", ["line 2", "blank"]),
            ("rules:\n- resource: apps/deployments\n  mode: off", ["line 2", "deployments.apps"]),
            ("watch:\n  excludeResources: [v1/Secret]", ["line 2", "not a resource"]),
            ("watch:\n  namespaces: [ci-*]", ["line 2", "exact names"]),
            ("thresholds:\n  breakers:\n    openFor: 30", ["line 3", "30s"]),
            ("thresholds:\n  findings:\n    noOp: 0", ["line 3", "nonzero"]),
            ("rules:\n- kind: Secret\n  mode: off", ["line 2", "no_op"]),
            ("rules:\n- field: data\n  mode: audit", ["rule 1", "mode: off"]),
            ("thresholds: {breakers: {openFor: 4m}}", ["openFor", "3 minutes"]),
        ] {
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(parts.iter().all(|part| error.contains(part)), "{text:?} gave: {error}");
        }
    }
}
