//! Bounded containers. What the engine remembers can never outgrow its `budget`.

pub mod budget;
pub mod cache;
pub mod digest_set;
pub mod recent_list;
pub mod recent_times;
