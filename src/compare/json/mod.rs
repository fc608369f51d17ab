//! JSON as text: values, paths into them, digests of them, and lining up two lists.

pub mod digest;
pub mod index;
pub mod lists;
pub mod members;
pub mod path;
pub mod value;
