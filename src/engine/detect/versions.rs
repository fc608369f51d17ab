//! Telling a new write from the API server's own retry of one, which is reviewed again.

use crate::engine::context::WriteContext;

/// The resource versions that the latest writes were made against.
#[derive(Default)]
pub struct Versions([u64; 4]);

impl Versions {
    /// Only one write against a version can be stored, so each controller's counts once.
    pub fn is_new(&mut self, context: &WriteContext<'_>) -> bool {
        let Some(version) =
            context.meta().map(|meta| meta.resource_version).filter(|version| !version.is_empty())
        else {
            return true;
        };
        let digest = context.digester.fast((context.controller_id, version));
        let is_new = !self.0.contains(&digest);
        if is_new {
            self.0.rotate_right(1);
            self.0[0] = digest;
        }
        is_new
    }
}
