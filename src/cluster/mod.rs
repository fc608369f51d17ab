//! Everything that talks to the API server: registration, the Lease, reports, Events and watches.
//!
//! A [`Member`] does the guard's side, and [`Guard`], [`Observation`] and [`list_reports`] are the reader's. No review
//! ever waits for anything here: the two meet only in the engine and in a bounded channel of notices.

pub mod active_pod;
pub mod certificate;
mod client;
mod context;
mod error;
mod events;
mod heartbeat;
mod lease;
mod member;
mod names;
mod probe;
mod reading;
mod registration;
mod reports;
mod watches;
mod writer;

pub use client::{Target, connect};
pub use context::{Hooks, Placement, State, owner_reference};
pub use error::{Error, explain};
pub use heartbeat::Heartbeat;
pub use member::{Member, Settings};
pub use probe::ProbeAnswer;
pub use reading::{Guard, Observation};
pub use registration::{Address, Coverage, Endpoint, discover, new_token};
pub use reports::{CRD_NAME, ChurnReport, Listing, list_cached_reports, list_reports};

/// The name of both webhook configurations, and of the Lease.
pub const NAME: &str = "churnguard";
/// How long after a change the guard may learn of it from a watch.
pub const WATCH_LAG: std::time::Duration = std::time::Duration::from_secs(2);
/// The field manager of all that the guard writes.
pub const FIELD_MANAGER: &str = "churnguard";
