//! The two ports and their routers: AdmissionReviews in and out on one, metrics and health on the other.
//!
//! A review passes through `port` (connection), `body` (limits), `review` (parsing), `webhook`
//! (the engine) and `answer`. Nothing on that path waits for anything but the caller.

mod answer;
pub mod body;
pub mod connections;
mod control;
mod cursor;
mod fault;
mod metrics;
mod monitor;
pub mod port;
pub mod response;
mod review;
mod series;
mod webhook;

pub use control::{Control, ReadinessHistory};
pub use fault::Fault;
pub use metrics::Metrics;
pub use monitor::Monitor;
pub use webhook::Webhook;
