//! The two ports: AdmissionReviews in and out on one, metrics and health on the other.
//!
//! A review passes through `port` (connection), `body` (limits), `review` (parsing), `webhook`
//! (the engine) and `answer`. Nothing on that path waits for anything but the caller.

mod answer;
pub mod body;
mod connections;
mod control;
mod cursor;
mod fault;
mod metrics;
mod monitor;
pub mod port;
mod review;
mod series;
mod webhook;

pub use control::{Control, History};
pub use fault::Fault;
pub use metrics::Metrics;
pub use monitor::Monitor;
pub use webhook::{Stage, Webhook};
