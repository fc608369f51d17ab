//! Requests to the API server: finding it, limiting our writes, and naming what went wrong.

mod client;
mod error;
mod limiter;
mod objects;
mod token_file;

pub use client::{ClusterArgs, connect};
pub use error::{Error, attempt, explain};
pub use limiter::WriteLimiter;
pub use objects::{apply, owner_reference};
pub use token_file::new_client;
