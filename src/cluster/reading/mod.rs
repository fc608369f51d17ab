//! The reader's side: what `top`, `report`, `check` and `doctor` can learn of a guard through the API server.

mod guard;
mod observation;

pub use guard::RegisteredGuard;
pub use observation::Observation;
