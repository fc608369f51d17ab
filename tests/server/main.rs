//! The real `churnguard serve` with no cluster, called over TLS as the API server would call it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers fail the test")]

mod in_process;

mod bad_input;
mod fuzz;
mod lifecycle;
mod overload;
mod reviews;
mod routers;
mod token;
