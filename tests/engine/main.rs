//! The engine in virtual time: the promises as properties, and scenarios too long to wait for.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod absorbing;
mod breakers;
mod clients;
mod detectors;
mod differences;
mod evidence;
mod findings;
mod healthy;
mod limits;
mod loops;
mod objects;
mod promises;
mod recreations;
mod sim;
