//! A real control plane on loopback: etcd, kube-apiserver and, on request, the controller manager and the scheduler.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Actor, GuardBuilder, Namespace, Port, Process, Ran, eventually, objects, run, scratch, tools};

/// Planes beside the shared one. More than this starve each other on two cores.
static SLOTS: Semaphore = Semaphore::const_new(3);

#[derive(Default)]
pub struct PlaneBuilder {
    controller_manager: bool,
    scheduler: bool,
    audit_policy: Option<Value>,
    api_server_args: Vec<String>,
}

impl PlaneBuilder {
    /// Also runs kube-controller-manager, each controller under its own service account.
    pub fn controller_manager(mut self) -> Self {
        self.controller_manager = true;
        self
    }

    /// Also runs kube-scheduler, under its usual user name. [`super::Kubelet`] gives it nodes.
    pub fn scheduler(mut self) -> Self {
        self.scheduler = true;
        self
    }

    /// Writes an audit log of all writes, at `Metadata`, `Request` or `RequestResponse` level.
    pub fn audit(self, level: &str) -> Self {
        let verbs = ["create", "update", "patch", "delete", "deletecollection"];
        self.audit_policy(
            json!({"omitStages": ["RequestReceived"], "rules": [{"level": level, "verbs": verbs}]}),
        )
    }

    /// Writes an audit log by this policy, which needs no `apiVersion` or `kind`.
    pub fn audit_policy(mut self, mut policy: Value) -> Self {
        policy["apiVersion"] = json!("audit.k8s.io/v1");
        policy["kind"] = json!("Policy");
        self.audit_policy = Some(policy);
        self
    }

    pub fn api_server_arg(mut self, arg: &str) -> Self {
        self.api_server_args.push(arg.into());
        self
    }

    /// Waits for a free slot, and then until the plane serves.
    pub async fn start(self) -> Plane {
        self.start_in(Some(SLOTS.acquire().await.unwrap())).await
    }

    pub(super) async fn start_in(mut self, slot: Option<SemaphorePermit<'static>>) -> Plane {
        let dir = scratch("plane");
        let ports = Ports { api_server: Port::reserve(), etcd: Port::reserve(), etcd_peer: Port::reserve() };
        let token = write_credentials(&dir);
        if let Some(policy) = &self.audit_policy {
            fs::write(dir.join("audit-policy.json"), policy.to_string()).unwrap();
            let flags = [
                "--audit-policy-file=audit-policy.json",
                "--audit-log-path=audit.log",
                "--audit-log-maxsize=10000",
            ];
            self.api_server_args.extend(flags.map(String::from));
        }
        let mut plane = Plane {
            controller_manager: None,
            scheduler: None,
            etcd: start_etcd(&dir, &ports),
            api_server: start_api_server(&dir, &ports, &self.api_server_args).into(),
            api_server_args: self.api_server_args,
            kubeconfig: PathBuf::new(),
            dir,
            token,
            ports,
            _slot: slot,
        };
        plane.kubeconfig = plane.kubeconfig_with(&json!({"token": plane.token}));
        plane.wait_until_ready().await;
        if self.controller_manager {
            plane.start_controller_manager().await;
        }
        if self.scheduler {
            plane.start_scheduler().await;
        }
        plane
    }
}

struct Ports {
    api_server: Port,
    etcd: Port,
    etcd_peer: Port,
}

/// A running control plane. Dropping it kills it.
pub struct Plane {
    controller_manager: Option<Process>,
    scheduler: Option<Process>,
    api_server: Mutex<Process>,
    etcd: Process,
    api_server_args: Vec<String>,
    dir: PathBuf,
    kubeconfig: PathBuf,
    token: String,
    ports: Ports,
    _slot: Option<SemaphorePermit<'static>>,
}

impl Plane {
    pub fn builder() -> PlaneBuilder {
        PlaneBuilder::default()
    }

    /// Starts etcd and kube-apiserver alone.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.ports.api_server.addr())
    }

    pub fn etcd_url(&self) -> String {
        format!("http://{}", self.ports.etcd.addr())
    }

    /// The kubeconfig of the user `admin`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes a kubeconfig with this `user` entry.
    pub fn kubeconfig_with(&self, user: &Value) -> PathBuf {
        let cluster = json!({"server": self.url(), "certificate-authority": self.dir.join("tls.crt")});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let (_, path) =
            tempfile::NamedTempFile::with_prefix_in("kubeconfig-", &self.dir).unwrap().keep().unwrap();
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// The audit log, if the builder asked for one.
    pub fn audit_log(&self) -> PathBuf {
        self.dir.join("audit.log")
    }

    /// The user `admin`, who may do anything.
    pub async fn admin(&self) -> Actor {
        Actor::connect(&self.kubeconfig, "admin").await
    }

    /// A kube client for `admin`. It works only on the calling test's runtime.
    pub async fn client(&self) -> kube::Client {
        self.admin().await.client()
    }

    /// A person or a pipeline of this name, who may do anything.
    pub async fn user(&self, name: &str) -> Actor {
        let user = json!({"token": self.token, "as": name, "as-groups": ["system:masters"]});
        Actor::connect(&self.kubeconfig_with(&user), name).await
    }

    /// A new service account with no rights.
    pub async fn powerless(&self, namespace: &str, name: &str) -> Actor {
        let admin = self.admin().await.within(namespace);
        let account = objects::named("v1", "ServiceAccount", name);
        admin.create(&account).await.unwrap();
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let issued = admin.post(&account, "token", &request).await.unwrap();
        let kubeconfig = self.kubeconfig_with(&json!({"token": issued["status"]["token"]}));
        let actor = Actor::connect(&kubeconfig, &format!("system:serviceaccount:{namespace}:{name}")).await;
        actor.within(namespace).managing_as(name)
    }

    /// A new service account that may do anything. Its field manager is `name`.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Actor {
        let actor = self.powerless(namespace, name).await;
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
            "metadata": {"name": format!("{namespace}:{name}")},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        });
        self.admin().await.create(&binding).await.unwrap();
        let own = objects::named("v1", "Namespace", namespace);
        eventually("the new account's rights", async || actor.get(&own).await.ok()).await;
        actor
    }

    /// Creates a namespace, labelled with `mode` unless that is empty.
    pub async fn namespace(&self, name: &str, mode: &str) -> Namespace<'_> {
        Namespace::create(self, name, mode).await
    }

    /// Installs the custom kinds of [`objects`]. Do so before starting a guard that should watch them at once.
    pub async fn install_custom_kinds(&self) {
        let admin = self.admin().await;
        for (definition, sample) in objects::custom_kinds() {
            admin.create(&definition).await.unwrap();
            eventually("a custom kind to be served", async || admin.list(&sample).await.ok()).await;
        }
    }

    pub fn guard(&self) -> GuardBuilder {
        GuardBuilder::new(&self.kubeconfig)
    }

    /// A command whose `KUBECONFIG` is this plane's, and whose caches stay in the plane's folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", &self.dir);
        command
    }

    /// As [`Self::command`], with kubectl and churnguard on `PATH`: what `scripts/sandbox` gives its command.
    pub fn sandboxed(&self, program: impl AsRef<OsStr>) -> Command {
        let ours = [tools::churnguard(), tools::kubernetes("kubectl")];
        let ours = ours.map(|program| program.parent().unwrap().to_owned());
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(ours.into_iter().chain(env::split_paths(&inherited))).unwrap();
        let mut command = self.command(program);
        command.env("PATH", path).env("CHURNGUARD_SANDBOX", "1").env("AUDIT_LOG", self.audit_log());
        command
    }

    pub async fn kubectl(&self, args: &[&str]) -> Ran {
        self.run(tools::kubernetes("kubectl"), args).await
    }

    pub async fn helm(&self, args: &[&str]) -> Ran {
        self.run(tools::kubernetes("helm"), args).await
    }

    pub async fn churnguard(&self, args: &[&str]) -> Ran {
        self.run(tools::churnguard(), args).await
    }

    async fn run(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Ran {
        let mut command = self.command(program);
        command.args(args);
        run(command).await
    }

    pub fn api_server_pid(&self) -> u32 {
        self.api_server.lock().pid()
    }

    pub fn kill_api_server(&self) {
        self.api_server.lock().kill();
    }

    /// Kills the API server if it runs, and starts another on the same port and data.
    pub async fn restart_api_server(&self) {
        self.kill_api_server();
        *self.api_server.lock() = start_api_server(&self.dir, &self.ports, &self.api_server_args);
        self.wait_until_ready().await;
    }

    async fn wait_until_ready(&self) {
        let admin = self.admin().await;
        eventually("kube-apiserver to be ready", async || {
            self.etcd.assert_running();
            self.api_server.lock().assert_running();
            admin.get_text("/readyz").await.ok()?;
            admin.get_text("/api/v1/namespaces/default").await.ok()
        })
        .await;
    }

    async fn start_scheduler(&mut self) {
        let mut command = Command::new(tools::kubernetes("kube-scheduler"));
        command.arg("--kubeconfig").arg(self.user("system:kube-scheduler").await.kubeconfig);
        command.args(["--secure-port=0", "--leader-elect=false"]);
        self.scheduler = Some(Process::spawn(&mut command, &self.dir.join("kube-scheduler.log")));
    }

    async fn start_controller_manager(&mut self) {
        let mut command = Command::new(tools::kubernetes("kube-controller-manager"));
        command.current_dir(&self.dir).arg("--kubeconfig").arg(&self.kubeconfig).args([
            "--secure-port=0",
            "--leader-elect=false",
            "--use-service-account-credentials",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=tls.crt",
            // One plane serves many tests at once, and the default of 20 requests a second would queue them.
            "--kube-api-qps=50",
            "--kube-api-burst=50",
        ]);
        let process = Process::spawn(&mut command, &self.dir.join("kube-controller-manager.log"));
        let admin = self.admin().await;
        let account = objects::named("v1", "ServiceAccount", "default");
        eventually("kube-controller-manager to work", async || {
            process.assert_running();
            admin.get(&account).await.ok()
        })
        .await;
        self.controller_manager = Some(process);
    }
}

/// Writes the serving certificate, the key that signs account tokens, and the admin's token, which it returns.
fn write_credentials(dir: &Path) -> String {
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let accounts = rcgen::KeyPair::generate().unwrap();
    let token = format!("{:x}{:x}", getrandom::u64().unwrap(), getrandom::u64().unwrap());
    for (name, content) in [
        ("tls.crt", serving.cert.pem()),
        ("tls.key", serving.signing_key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
    ] {
        fs::write(dir.join(name), content).unwrap();
    }
    token
}

fn start_etcd(dir: &Path, ports: &Ports) -> Process {
    let (client, peer) = (ports.etcd.addr(), ports.etcd_peer.addr());
    let mut command = Command::new(tools::kubernetes("etcd"));
    command.current_dir(dir).args(["--data-dir=etcd", "--unsafe-no-fsync"]).args([
        format!("--listen-client-urls=http://{client}"),
        format!("--advertise-client-urls=http://{client}"),
        format!("--listen-peer-urls=http://{peer}"),
        format!("--initial-advertise-peer-urls=http://{peer}"),
        format!("--initial-cluster=default=http://{peer}"),
    ]);
    Process::spawn(&mut command, &dir.join("etcd.log"))
}

fn start_api_server(dir: &Path, ports: &Ports, extra: &[String]) -> Process {
    let mut command = Command::new(tools::kubernetes("kube-apiserver"));
    // Memory is plentiful and processor time is not.
    command.env("GOGC", "400");
    command
        .current_dir(dir)
        .arg(format!("--etcd-servers=http://{}", ports.etcd.addr()))
        .arg(format!("--secure-port={}", ports.api_server.addr().port()))
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            // So that every 429 that a test sees is the guard's.
            "--enable-priority-and-fairness=false",
            "--max-requests-inflight=0",
            "--max-mutating-requests-inflight=0",
        ])
        .args(extra);
    Process::spawn(&mut command, &dir.join("kube-apiserver.log"))
}
