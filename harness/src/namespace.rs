//! A namespace for one test, and the plane and guard that most tests share.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Actor, Failure, Guard, Plane, Ran, Report, eventually, objects, run, scratch, turns::take_turn};

/// One control plane with kube-controller-manager, the custom kinds and a `RequestResponse` audit log,
/// and one guard with the default thresholds. Tests must not stop, reconfigure or break either.
pub struct Shared {
    pub plane: Plane,
    pub guard: Guard,
}

/// For what a namespace label cannot say: a service account of such a name gets that mode.
const RULES: &str = "
rules:
  - {controller: '*:enforced-by-rule', mode: enforce}
  - {controller: '*:silenced-by-rule', mode: 'off'}
";

pub async fn shared() -> &'static Shared {
    static SHARED: OnceCell<Shared> = OnceCell::const_new();
    static STARTED: std::sync::Once = std::sync::Once::new();
    let start = async || {
        // Without this, each waiting test would in turn try again and wait out its own deadline.
        assert!(!STARTED.is_completed(), "the shared plane did not start: see the first test that failed");
        STARTED.call_once(|| ());
        let plane = Plane::builder().controller_manager().audit("RequestResponse").start_in(None).await;
        plane.install_custom_kinds().await;
        let guard = plane.guard().config(RULES).start().await;
        guard.extend_timeouts().await;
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
        let plane = &shared().await.plane;
        take_turn().await;
        let namespace = plane.namespace(name, mode).await;
        if !mode.is_empty() {
            namespace.wait_for_guard().await;
        }
        namespace
    }
}

impl<'a> Namespace<'a> {
    pub(super) async fn create(plane: &'a Plane, name: &str, mode: &str) -> Self {
        let admin = plane.admin().await.within(name);
        admin.create(&objects::with(&objects::named("v1", "Namespace", name), label(mode))).await.unwrap();
        Self { name: name.into(), plane, admin }
    }

    /// Sets the mode label, or removes it if `mode` is empty. The guard learns of it from a watch, soon after.
    pub async fn set_mode(&self, mode: &str) {
        self.admin.patch(&objects::named("v1", "Namespace", &self.name), "", label(mode)).await.unwrap();
    }

    /// Waits until the guard has seen this namespace as it is now.
    ///
    /// A watch delivers in order, so this makes a later, strict namespace and waits for a rejection there.
    /// Each try is a single no-op on an object of its own, which raises no finding.
    pub async fn wait_for_guard(&self) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let unique = || format!("marker-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let marker = self.plane.namespace(&unique(), "strict").await.user("marker").await;
        eventually("the guard to see a namespace's label", async || {
            let stored = marker.create(&objects::config_map(&unique(), "")).await.unwrap();
            marker.replace(&stored).await.err().filter(Failure::is_rejection)
        })
        .await;
    }

    /// A copy of this namespace's events from the plane's audit log, which on the shared plane is large.
    /// An event is written after its response, so this waits for all that `actors` have sent.
    pub async fn audit_log(&self, actors: &[&Actor]) -> PathBuf {
        let log = eventually("the log to catch up", async || {
            let mut grep = Command::new("grep");
            grep.args(["-F", &format!(r#""namespace":"{}""#, self.name)]).arg(self.plane.audit_log());
            let log = run(grep).await.stdout;
            let logged = |actor: &&Actor| {
                let user = format!(r#"{{"username":"{}""#, actor.name);
                log.lines().filter(|line| line.contains(&user)).count() >= actor.sent().len()
            };
            // The last line may be one that the API server is still writing.
            (actors.iter().all(logged) && log.ends_with("}\n")).then_some(log)
        })
        .await;
        let path = scratch("audit").join("audit.log");
        fs::write(&path, log).unwrap();
        path
    }

    /// What `churnguard scan` makes of [`Self::audit_log`].
    pub async fn scan(&self, actors: &[&Actor]) -> Report {
        let log = self.audit_log(actors).await;
        Report::parse(&self.plane.churnguard(&["scan", log.to_str().unwrap(), "-o", "json"]).await.ok())
    }

    /// Runs kubectl in this namespace, as `actor`.
    pub async fn kubectl(&self, actor: &Actor, args: &[&str]) -> Ran {
        self.plane.kubectl(&[args, &self.flags(actor)].concat()).await
    }

    /// Runs helm in this namespace, as `actor`.
    pub async fn helm(&self, actor: &Actor, args: &[&str]) -> Ran {
        self.plane.helm(&[args, &self.flags(actor)].concat()).await
    }

    fn flags<'b>(&'b self, actor: &'b Actor) -> [&'b str; 4] {
        ["--namespace", &self.name, "--kubeconfig", actor.kubeconfig.to_str().unwrap()]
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
