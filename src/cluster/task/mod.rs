//! What the tasks of one replica share. The tasks themselves are in the folders beside this one.

mod context;
mod health;
mod signals;
mod watch;

pub use context::{Placement, ReplicaState, ServerHooks, TaskContext};
pub use health::ReplicaHealth;
pub use signals::Signals;
pub use watch::{follow, follow_or_note_loss};
