//! A namespace for one test, and the plane and guard that most tests share.

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Actor, Guard, Plane, objects};

/// One control plane with kube-controller-manager, the custom kinds and a `RequestResponse` audit log,
/// and one guard with the default configuration. Tests must not stop, reconfigure or break either.
pub struct Shared {
    pub plane: Plane,
    pub guard: Guard,
}

pub async fn shared() -> &'static Shared {
    static SHARED: OnceCell<Shared> = OnceCell::const_new();
    static STARTED: std::sync::Once = std::sync::Once::new();
    let start = async || {
        // Without this, each waiting test would in turn try again and wait out its own deadline.
        assert!(
            !STARTED.is_completed(),
            "the shared plane did not start: see the first test that failed"
        );
        STARTED.call_once(|| ());
        let plane = Plane::builder()
            .controller_manager()
            .audit("RequestResponse")
            .start_in(None)
            .await;
        plane.install_custom_kinds().await;
        let guard = plane.guard().start().await;
        Shared { plane, guard }
    };
    SHARED.get_or_init(|| Box::pin(start())).await
}

pub struct Namespace<'a> {
    pub name: String,
    pub plane: &'a Plane,
    /// The user `admin`, within this namespace.
    pub admin: Actor,
}

impl Namespace<'static> {
    /// A new namespace on the shared plane, labelled with `mode` unless that is empty.
    pub async fn shared(name: &str, mode: &str) -> Self {
        shared().await.plane.namespace(name, mode).await
    }
}

impl<'a> Namespace<'a> {
    pub(super) async fn create(plane: &'a Plane, name: &str, mode: &str) -> Self {
        let admin = plane.admin().await.within(name);
        admin
            .create(&objects::with(
                &objects::named("v1", "Namespace", name),
                label(mode),
            ))
            .await
            .unwrap();
        Self {
            name: name.into(),
            plane,
            admin,
        }
    }

    /// Sets the mode label, or removes it if `mode` is empty. The guard learns of it from a watch, soon after.
    pub async fn set_mode(&self, mode: &str) {
        self.admin
            .patch(
                &objects::named("v1", "Namespace", &self.name),
                "",
                label(mode),
            )
            .await
            .unwrap();
    }

    /// A new service account of this namespace that may do anything.
    pub async fn controller(&self, name: &str) -> Actor {
        self.plane.service_account(&self.name, name).await
    }

    /// A person or a pipeline, within this namespace.
    pub async fn user(&self, name: &str) -> Actor {
        self.plane.user(name).await.within(&self.name)
    }
}

fn label(mode: &str) -> Value {
    json!({"metadata": {"labels": {"churnguard.dev/mode": (!mode.is_empty()).then_some(mode)}}})
}
