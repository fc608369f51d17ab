//! Requests to the API server: finding it, limiting our writes, and naming what went wrong.

mod client;
mod error;
mod limiter;
mod objects;

pub use client::{ClusterArgs, connect};
pub use error::{Error, attempt, explain};
pub use limiter::WriteLimiter;
pub use objects::{apply, owner_reference};
