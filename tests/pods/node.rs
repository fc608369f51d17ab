//! The one-node cluster that these tests run inside, and the guard installed in it.

use std::{env, fs, path::PathBuf, process::Command};

use kube::config::Kubeconfig;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{objects::named, *};

pub const NAMESPACE: &str = "churnguard-system";
pub const CONFIGURATIONS: &str = "validatingwebhookconfiguration,mutatingwebhookconfiguration";

/// Runs a command line of words, from the root of the repository.
pub async fn attempt(line: &str) -> Ran {
    let mut words = line.split_whitespace();
    let program = words.next().unwrap();
    let mut command = Command::new(match program {
        "churnguard" => tools::churnguard(),
        other => other.into(),
    });
    command.args(words).current_dir(env!("CARGO_MANIFEST_DIR"));
    run(command).await
}

/// Runs kubectl in the guard's namespace, and expects it to succeed.
pub async fn kubectl(words: &str) -> String {
    attempt(&format!("kubectl -n {NAMESPACE} {words}")).await.ok()
}

pub async fn helm(words: &str) -> String {
    attempt(&format!("helm -n {NAMESPACE} {words}")).await.ok()
}

pub async fn get(what: &str) -> Value {
    serde_json::from_str(&kubectl(&format!("get {what} -o json")).await).unwrap()
}

pub struct Node {
    dir: PathBuf,
    pub admin: Actor,
}

impl Node {
    /// The node as it is. It refuses any other cluster, since these tests break what they find.
    pub async fn attach() -> Self {
        let dir = env::var_os("NODE_DIR").expect("run these tests with tests/pods/run, as root");
        let dir = PathBuf::from(dir);
        let kubeconfig = dir.join("kubeconfig");
        assert_eq!(env::var_os("KUBECONFIG"), Some(kubeconfig.clone().into()));
        let admin = Actor::connect(&kubeconfig, "admin").await.within(NAMESPACE);
        let route = objects::route("sample");
        admin.apply(&objects::definition(&route)).await.unwrap();
        eventually("Routes to be served", async || admin.list(&route).await.ok()).await;
        Self { dir, admin }
    }

    /// The node with no guard, and with an empty namespace for one.
    pub async fn empty() -> Self {
        let node = Self::attach().await;
        if node.has_release().await {
            node.uninstall().await;
        }
        let namespace = named("v1", "Namespace", NAMESPACE);
        node.admin.apply(&namespace).await.unwrap();
        node
    }

    /// The node with the chart installed. A test that changes its values uninstalls it at the end.
    pub async fn installed() -> Self {
        let node = Self::attach().await;
        if node.has_release().await {
            node.await_rollout().await;
        } else {
            node.install("").await;
        }
        node
    }

    async fn has_release(&self) -> bool {
        helm("list --short").await.contains("churnguard")
    }

    /// Installs or upgrades, and waits.
    pub async fn install(&self, options: &str) {
        let chart = "churnguard manifests/chart --create-namespace";
        helm(&format!("upgrade --install {chart} --wait --timeout 3m {options}")).await;
    }

    /// Waits until every replica is new and ready, and the old ones are gone.
    pub async fn await_rollout(&self) {
        kubectl("rollout status deployment/churnguard --timeout 3m").await;
        let wanted = get("deployment churnguard").await["spec"]["replicas"].clone();
        eventually_eq("the number of pods", wanted, async || json!(self.pods().await.len())).await;
    }

    pub async fn uninstall(&self) {
        helm("uninstall churnguard").await;
        self.expect_no_trace().await;
    }

    /// Lists every resource. The listing itself fails if discovery is broken.
    pub async fn expect_no_trace(&self) {
        const BUILT_IN: [&str; 3] =
            ["Namespace/churnguard-system", "ServiceAccount/default", "ConfigMap/kube-root-ca.crt"];
        eventually_eq("what is left of the guard", Some(Vec::<String>::new()), async || {
            let resources = attempt("kubectl api-resources --verbs list -o name").await.ok();
            let resources = resources.lines().filter(|name| !name.starts_with("events"));
            let resources = resources.collect::<Vec<_>>().join(",");
            let listed = attempt(&format!("kubectl get {resources} -A -o json")).await;
            // The CRD may go between the two commands.
            (listed.code == Some(0)).then(|| {
                let all: Value = serde_json::from_str(&listed.stdout).unwrap();
                let ours = all["items"].as_array().unwrap().iter().filter(|item| {
                    let metadata = &item["metadata"];
                    let marks = ["name", "namespace", "labels", "ownerReferences"].map(|key| &metadata[key]);
                    json!([item["apiVersion"], marks]).to_string().contains("churnguard")
                });
                // A test's own namespaces carry the mode label.
                ours.filter(|item| item["metadata"]["labels"]["churnguard.dev/mode"].is_null())
                    .map(|item| format!("{}/{}", item["kind"].as_str().unwrap(), objects::name(item)))
                    .filter(|name| !BUILT_IN.contains(&name.as_str()))
                    .collect()
            })
        })
        .await;
    }

    /// A controller of its own in the namespace `namespace`, which is labelled with `mode` unless that is empty.
    pub async fn controller(&self, namespace: &str, mode: &str) -> Actor {
        let labels = json!({"churnguard.dev/mode": (!mode.is_empty()).then_some(mode)});
        let object = named("v1", "Namespace", namespace);
        let object = objects::with(&object, json!({"metadata": {"labels": labels}}));
        self.admin.apply(&object).await.unwrap();

        let name = format!("system:serviceaccount:{namespace}:operator");
        let mut config = Kubeconfig::read_from(&self.admin.kubeconfig).unwrap();
        let user = config.auth_infos[0].auth_info.as_mut().unwrap();
        user.impersonate = Some(name.clone());
        user.impersonate_groups = Some(vec!["system:masters".into()]);
        let path = scratch(namespace).join("kubeconfig");
        fs::write(&path, serde_json::to_vec(&config).unwrap()).unwrap();
        Actor::connect(&path, &name).await.within(namespace).managing_as("operator")
    }

    /// How many recreations `churnguard report` lays at this controller's door.
    pub async fn recreations(&self, controller: &Actor) -> u64 {
        // An API server that has just started refuses this list until it has filled its cache.
        let cached = "/apis/churnguard.dev/v1alpha1/churnreports?resourceVersion=0";
        eventually("the reports to be served", async || self.admin.get_text(cached).await.ok()).await;
        let report = Report::parse(&attempt("churnguard report -o json").await.ok());
        let findings = report.of(&controller.name);
        findings.iter().filter(|it| it.kind == "recreate").map(|it| it.count).sum()
    }

    /// The operator's Route is re-created five times, and the report says exactly that.
    pub async fn expect_to_catch_a_loop(&self, namespace: &str) {
        let operator = self.controller(namespace, "").await;
        faults::recreate_route(&operator, 5).await;
        eventually_eq("the reported recreations", 5, async || self.recreations(&operator).await).await;
        attempt("churnguard doctor").await.ok();
    }

    pub async fn pods(&self) -> Vec<Value> {
        self.admin.list(&named("v1", "Pod", "")).await.unwrap()
    }

    /// The one pod that the Service selects.
    pub async fn active_pod(&self) -> Value {
        eventually("exactly one pod to be labelled active", async || {
            let mut pods = self.pods().await;
            pods.retain(|pod| pod["metadata"]["labels"]["churnguard.dev/active"] == "true");
            pods.pop().filter(|_| pods.is_empty())
        })
        .await
    }

    pub async fn metrics(&self, pod: &Value) -> Metrics {
        let address = format!("{}:8080", pod["status"]["podIP"].as_str().unwrap());
        Metrics(http_get(address.parse().unwrap(), "/metrics").await.unwrap().1)
    }

    /// A file of `scripts/node`, such as `audit.log`.
    pub fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join(file)).unwrap()).into_owned()
    }

    /// Kills the API server, which `scripts/node` then starts again.
    pub fn kill_api_server(&self) {
        let pid = self.read("kube-apiserver.pid").trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for words in
                ["get pods --show-labels", "logs --prefix --tail 25 -l app.kubernetes.io/name=churnguard"]
            {
                let _ = Command::new("kubectl").args(["-n", NAMESPACE]).args(words.split(' ')).status();
            }
        }
    }
}

/// Signals the guard's process in a pod. `/proc` shows only the node's own processes.
pub fn signal(pod: &Value, signal: Signal) {
    let wanted = format!("POD_NAME={}\0", objects::name(pod));
    let process = fs::read_dir("/proc").unwrap().flatten().find(|entry| {
        fs::read_to_string(entry.path().join("environ")).is_ok_and(|text| text.contains(&wanted))
    });
    let pid = process.expect("the pod should be running").file_name();
    kill_process(Pid::from_raw(pid.to_str().unwrap().parse().unwrap()).unwrap(), signal).unwrap();
}
