//! What differs between two objects, and whether it matters.

mod json;

pub use json::Json;
