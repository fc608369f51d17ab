//! Comparing the two sides of an UPDATE: `walk` lists the changes, and `difference` gives the verdict.

pub mod difference;
pub mod walk;
