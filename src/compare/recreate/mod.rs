//! Comparing a deleted object with the one created in its place: first by `fingerprint`, then by `outline`.

pub mod fingerprint;
mod leaves;
pub mod outline;
pub mod values;
