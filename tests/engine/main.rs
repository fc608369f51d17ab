//! The engine in virtual time: the promises as properties, and scenarios too long to wait for.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod absorbing;
mod breakers;
mod differences;
mod findings;
mod limits;
mod objects;
mod promises;
mod recreations;
mod sim;
