//! The configuration file, and which mode applies to a write.

mod checks;
mod config;
mod glob;
mod mode;
mod thresholds;
mod watch;

pub use config::{Config, ConfigError, Rule};
pub use glob::Glob;
pub use mode::{MODE_KEY, Mode, Subject};
pub use thresholds::{Breakers, Findings, Rate, Span, Thresholds, duration_within};
pub use watch::{Watch, qualified};
