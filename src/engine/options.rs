//! How an engine that replays writes differs from the guard's.

use std::num::NonZeroUsize;

/// The default is the guard's.
#[derive(Clone, Copy, Debug)]
pub struct EngineOptions {
    /// Multiplies `memoryMiB`.
    pub memory_factor: NonZeroUsize,
    /// Whether a finding's timeline covers all its writes, rather than the last hour.
    pub whole_timeline: bool,
    /// Whether findings show values that might be secret. Those of a Secret are never shown.
    pub show_values: bool,
    /// Whether writers are named by field manager or user agent, because their user name is not known.
    pub names_clients: bool,
}

impl EngineOptions {
    /// A command on the user's own machine has more memory to spend than a pod.
    pub const LOCAL_MEMORY_FACTOR: NonZeroUsize = NonZeroUsize::MIN.saturating_add(7);
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            memory_factor: NonZeroUsize::MIN,
            whole_timeline: false,
            show_values: false,
            names_clients: false,
        }
    }
}
