//! What differs between two objects, and whether it matters.
//!
//! `update` compares the two sides of an UPDATE, and `recreate` a deleted object with the one created
//! in its place. Both work on the text of `json`, with the tables of `kubernetes`.

mod json;
mod kubernetes;
mod recreate;
mod sent;
mod shown;
mod update;
mod writer;

pub use json::digest::Digester;
pub use json::index::{JsonError, MAX_DEPTH};
pub use json::path::Path;
pub use json::value::Json;
pub use kubernetes::fields::RECREATED_KEY;
pub use kubernetes::kinds::{Kind, starts_rollout};
pub use kubernetes::managed_fields::{managers, writing_manager};
pub use kubernetes::meta::{Meta, Owner};
pub use recreate::fingerprint::fingerprint;
pub use recreate::outline::{Outline, OutlineComparison, content_digest};
pub use recreate::values::Overlook;
pub use sent::{Sent, SentFormat};
pub use shown::ValueDisplay;
pub use update::difference::{Difference, Stage};
pub use update::walk::{Change, Nature};
pub use writer::ManagerGuess;
