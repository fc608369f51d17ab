//! An observed write, with what only an audit log knows of it.

use serde::{Deserialize, Serialize};

use crate::engine::digest;
use crate::replay::{Effect, ObjectText, ObservedWrite};

/// The order of writes: by time, and where times are equal, as the inputs have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogPosition {
    pub microsecond: i64,
    pub input: usize,
    pub offset: u64,
}

/// How much the audit policy had the server log of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AuditLevel {
    Metadata,
    Request,
    RequestResponse,
}

/// The number of a cluster among those that the inputs name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClusterId(pub u16);

/// The key of an object, an incarnation or a version, with the cluster in which it is unique.
pub type ClusterKey = (ClusterId, u64);

/// On its way into the sort, its object is still borrowed from the log.
#[derive(Serialize, Deserialize)]
pub struct LoggedWrite<T = ObjectText> {
    /// The same in every copy of one request.
    pub request: u64,
    pub cluster: ClusterId,
    pub level: AuditLevel,
    pub write: ObservedWrite<T>,
}

impl<T> LoggedWrite<T> {
    /// Stands for the object's name in its cluster.
    pub fn object_key(&self) -> ClusterKey {
        (self.cluster, self.write.object_key())
    }

    /// Stands for the resourceVersion that a successful PUT named, if the log lacks its response.
    pub fn unlogged_put_key(&self) -> Option<ClusterKey> {
        let write = &self.write;
        let version = write.based_on.filter(|_| write.effect == Effect::Updated && write.object.is_none())?;
        Some((self.cluster, digest((write.object_key(), version))))
    }
}
