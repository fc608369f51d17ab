//! What differs between two objects, and whether it matters.
//!
//! [`Difference`] compares the two sides of an UPDATE. [`Outline`] compares a deleted object with
//! the one created in its place. What is known about Kubernetes kinds is in the tables of `kinds`,
//! `assigned`, `unordered` and `meaning`.

mod assigned;
mod depth;
mod diff;
mod digest;
mod fingerprint;
mod json;
mod kinds;
mod lists;
mod managers;
mod meaning;
mod meta;
mod outline;
mod path;
mod quantity;
mod shown;
mod unordered;
mod update;

pub use depth::{MAX_DEPTH, too_deep};
pub use diff::{Change, Nature};
pub use digest::Digester;
pub use fingerprint::fingerprint;
pub use json::Json;
pub use kinds::Kind;
pub use managers::{managers, writing_manager};
pub use meta::{Meta, Owner};
pub use outline::{Outline, Successor, likeness};
pub use path::Path;
pub use shown::shown;
pub use update::{Difference, Stage};

/// The annotation on a recreated object: how many times it has been recreated.
pub const RECREATED_KEY: &str = "churnguard.dev/recreated";
