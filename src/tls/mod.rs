//! The serving certificate: reading it, making it, and swapping it under live connections.

mod error;
pub mod files;
mod identity;
mod resolver;
pub mod rotation;

pub use error::TlsError;
pub use identity::{Identity, certificates_only};
pub use resolver::Resolver;
