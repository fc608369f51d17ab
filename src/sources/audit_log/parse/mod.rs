//! From text to writes: `line` finds the audit events, and `writes` takes what the replay needs of each.

pub mod line;
pub mod writes;
