//! How the tasks of the active replica wake each other.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Signals {
    /// A CRD or an APIService has changed, so discovery may have.
    pub apis_changed: Notify,
    /// One of our webhook configurations has changed, or something else that the registrar waits for.
    pub registration_changed: Notify,
    /// There is a webhook for the probe to arrive by.
    pub registered: Notify,
    /// The ChurnReport CRD was deleted, and all reports with it.
    pub reports_lost: Notify,
    pub namespaces_listed: AtomicBool,
}

impl Signals {
    /// Until it does, the engine acts in no namespace, and the guard must not call itself ready.
    pub fn knows_namespaces(&self) -> bool {
        self.namespaces_listed.load(Ordering::Relaxed)
    }
}
