//! Acting on churn: rejecting, absorbing and annotating.
//!
//! `reject` decides each rejection. It asks `loops` whether the write is part of a loop, `exemptions` whether it
//! may be rejected at all, `missing` whether this is a safe moment, and `breaker` whether a pass is due.

pub mod absorb;
pub mod annotate;
mod breaker;
mod exemptions;
mod loops;
mod missing;
pub mod reject;
