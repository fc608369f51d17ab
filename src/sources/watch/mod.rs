//! Turns the API server's watch events into observed writes. It sends nothing but GET requests.
//!
//! - `discovery` says which resources there are, and `selection` which of them were asked for.
//! - A `target` is what one watch covers, and `stream` keeps that watch going.
//! - `watches` starts the streams and records how each fares, which `coverage` sums up.
//! - `judge` names the writer of each event and shows it to the replay. `followed` spells out
//!   the writes to objects that were asked for by name.
//! - `watcher` joins them all.

mod coverage;
mod discovery;
mod error;
mod followed;
mod judge;
mod namespaces;
mod request;
mod selection;
mod stream;
mod target;
mod watcher;
mod watches;

pub use coverage::WatchCoverage;
pub use error::WatchError;
pub use followed::{ChangedField, FollowedWrite, WriteKind};
pub use judge::JudgedEvents;
pub use selection::{Selection, Wanted};
pub use watcher::{News, Watched, Watcher};
pub use watches::MOST_WATCHES;
