//! A lone `churnguard serve`, a client that can misbehave, and reviews to send it.

mod client;
mod objects;
mod server;
mod traffic;

pub use client::{Answer, Client, Endpoint};
pub use objects::{Fill, Template};
pub use server::Server;
pub use traffic::{Kind, Traffic, review};

/// One of the reviews that the README sends with curl.
pub fn sample(name: &str) -> String {
    let path = format!("{}/../examples/reviews/{name}.json", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

/// The sample no-op, grown to about `size` bytes.
pub fn padded_no_op(size: usize) -> String {
    let padded = format!(r#""padding": "{}", "replicas""#, "x".repeat(size / 2));
    sample("no-op-update").replace(r#""replicas""#, &padded)
}
