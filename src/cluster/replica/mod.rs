//! One replica of the guard: its election, and the tasks that it runs while it is active.

mod active_pod;
mod election;
mod lifecycle;
mod secret;

pub use active_pod::ActivePod;
pub use lifecycle::{Replica, ReplicaSettings};
pub use secret::CredentialsSecret;
