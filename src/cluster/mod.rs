//! Everything that talks to the API server. Each module imports only those above it in this list.
//!
//! - `names`, `api`: our objects' names, and single requests.
//! - `heartbeat`, `seen_names`: what the active replica says of itself on its Lease.
//! - `task`: what the tasks of one replica share.
//! - `reports`, `probe`, `registration`, `watches`, `events`: those tasks.
//! - `replica`: the election, which starts and stops the tasks.
//! - `reading`: the side of the commands that ask after a guard.
//!
//! No review ever waits for anything here: the two meet only in the engine and in a bounded channel of notices.

mod api;
mod events;
mod heartbeat;
mod names;
mod probe;
mod reading;
mod registration;
mod replica;
mod reports;
mod seen_names;
mod task;
mod watches;

pub use api::{ClusterArgs, Error, attempt, connect, explain, new_client};
pub use heartbeat::Heartbeat;
pub use names::NAME;
pub use reading::{Observation, RegisteredGuard};
pub use registration::{Address, Coverage, Endpoint, discover_names, new_token};
pub use replica::{ActivePod, CredentialsSecret, Replica, ReplicaSettings};
pub use reports::{CRD_NAME, ChurnReport, ReportListing};
pub use task::{Placement, ReplicaState, ServerHooks};
pub use watches::WATCH_LAG;
