//! Acting on churn: rejecting, absorbing and annotating.

pub mod absorb;
pub mod annotate;
pub mod breaker;
pub mod holds;
