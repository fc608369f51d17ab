//! What is known about Kubernetes objects, mostly as tables.

pub mod assigned;
pub mod fields;
pub mod kinds;
pub mod managed_fields;
pub mod meta;
pub mod quantity;
pub mod unordered;
