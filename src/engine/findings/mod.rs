//! From repeats to findings.
//!
//! A detector counts repeats in a `counter`. Once that passes its threshold, the `recorder` adds them to a finding
//! in the `store`. `severity`, `advice` and `messages` say what the finding means.

pub mod advice;
pub mod counter;
pub mod messages;
pub mod recorder;
pub mod severity;
pub mod store;
pub mod stored;
