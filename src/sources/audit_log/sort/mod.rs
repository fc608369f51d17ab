//! Puts the writes of all inputs in the order in which they took effect, in bounded memory.

pub mod last_writes;
pub mod merge;
pub mod spill;
pub mod stored_order;
