//! Counts of what went through the proxy, from which a report says what it may have missed.

use std::sync::Arc;

use parking_lot::Mutex;

pub type SharedTraffic = Arc<Mutex<Traffic>>;

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// Requests that the API server answered, having accepted the credentials.
    pub served: u64,
    /// Requests that lacked the proxy's token.
    pub refused: u64,
    /// Requests that did not get through to the API server or past its authentication, and why the last did not.
    pub undelivered: u64,
    pub last_error: Option<String>,
    /// Whether the latest request was among those.
    pub is_cut_off: bool,
    /// Writes to watched resources, dry runs aside. Those that are not answered were cut off.
    pub writes: u64,
    pub answered_writes: u64,
    /// Writes that came faster than they could be judged.
    pub dropped_writes: u64,
    /// Writes whose request or response could not be read.
    pub unreadable_writes: u64,
    /// Writes to an object whose earlier state had not passed the proxy.
    pub uncompared_writes: u64,
}
