//! The configuration of a command that only observes writes, with no guard.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::filter::Filter;
use crate::policy::{Config, Mode, Span};

/// Longer than any run or log: a finding from its first day must last until its end.
const FOR_EVER: Span = Span(Duration::from_hours(24 * 365 * 20));

/// The guard's file or else the defaults, widened to the namespaces that `filter` asks for.
pub fn load(path: Option<&Path>, filter: &Filter) -> Result<Config> {
    let mut config = match path {
        Some(path) => {
            let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            Config::parse(&text).with_context(|| path.display().to_string())?
        }
        None => Config::default(),
    };
    // A guard that is switched off is no reason to find nothing.
    config.mode = Mode::Audit;
    config.thresholds.findings.expire_after = FOR_EVER;
    config.watch.exclude_namespaces.retain(|namespace| !filter.names_namespace(namespace));
    if !config.watch.namespaces.is_empty() {
        config.watch.namespaces.extend(filter.named_namespaces());
    }
    Ok(config)
}
