//! From counted repeats to findings, and what they say.

pub mod advice;
pub mod counter;
pub mod messages;
pub mod recorder;
pub mod severity;
pub mod store;
