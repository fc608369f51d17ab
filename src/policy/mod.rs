//! The configuration file, and which mode applies to a write.

mod checks;
mod config;
mod glob;
mod mode;
mod resource;
mod rules;
mod thresholds;
mod watch;

pub use config::{Config, ConfigError, Rule};
pub use glob::Glob;
pub use mode::{MODE_KEY, Mode};
pub use resource::{ResourceNames, ResourcePattern};
pub use rules::Subject;
pub use thresholds::{Breakers, Findings, Rate, Span, Thresholds, duration_within};
pub use watch::{Watch, may_be_mutated, qualified};
