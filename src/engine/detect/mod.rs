//! One detector for each kind of finding.

pub mod dangling;
pub mod failing;
pub mod field_churn;
pub mod field_history;
pub mod idle_updates;
pub mod recreate;
pub mod runaway;
pub mod service_references;
pub mod tombstone;
