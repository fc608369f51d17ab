//! One identity's client. It speaks plain JSON, as controllers in any language do, and records its writes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use http_body_util::BodyExt;
use hyper::{Method, Request};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    config::{KubeConfigOptions, Kubeconfig},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::objects;

const JSON: &str = "application/json";

/// Why a request failed. The code is 0 if no answer came.
#[derive(Debug, Clone)]
pub struct Failure {
    pub code: u16,
    pub message: String,
}

impl Failure {
    /// Whether it was the guard that said no.
    pub fn is_rejection(&self) -> bool {
        self.code == 429 && self.message.contains("churnguard")
    }
}

pub type Outcome<T = Value> = Result<T, Failure>;

/// A write that an actor sent.
#[derive(Debug, Clone)]
pub struct Sent {
    pub at: Instant,
    pub method: Method,
    pub path: String,
    pub failure: Option<Failure>,
    pub warnings: Vec<String>,
}

/// The ways to update an object.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    Put,
    MergePatch,
    StrategicPatch,
    Apply,
}

/// Methods take a whole object, and find its URL from its `apiVersion`, `kind` and `metadata`.
/// Clones share the record of writes.
#[derive(Clone)]
pub struct Actor {
    /// The user name, which is what the guard calls the controller.
    pub name: String,
    pub kubeconfig: PathBuf,
    client: kube::Client,
    namespace: String,
    manager: String,
    dry_run: bool,
    sent: Arc<Mutex<Vec<Sent>>>,
}

impl Actor {
    pub async fn connect(kubeconfig: &Path, name: &str) -> Self {
        Self {
            name: name.into(),
            kubeconfig: kubeconfig.into(),
            client: client(kubeconfig, false).await,
            namespace: "default".into(),
            manager: name.into(),
            dry_run: false,
            sent: Arc::default(),
        }
    }

    /// Sets the namespace of objects that name none.
    pub fn within(mut self, namespace: &str) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Sets the field manager.
    pub fn managing_as(mut self, manager: &str) -> Self {
        self.manager = manager.into();
        self
    }

    pub fn dry_running(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// Turns on kube's own retrying of 429 answers, which hides rejections from the caller.
    pub async fn retrying(mut self) -> Self {
        self.client = client(&self.kubeconfig, true).await;
        self
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn sent(&self) -> Vec<Sent> {
        self.sent.lock().clone()
    }

    /// How many writes with this method succeeded.
    pub fn succeeded(&self, method: &str) -> u64 {
        self.sent.lock().iter().filter(|sent| sent.method == method && sent.failure.is_none()).count() as u64
    }

    pub fn failures(&self) -> Vec<Failure> {
        self.sent.lock().iter().filter_map(|sent| sent.failure.clone()).collect()
    }

    /// How many writes the guard rejected.
    pub fn rejections(&self) -> u64 {
        self.failures().iter().filter(|failure| failure.is_rejection()).count() as u64
    }

    pub fn warnings(&self) -> Vec<String> {
        self.sent.lock().iter().flat_map(|sent| sent.warnings.clone()).collect()
    }

    pub async fn get_text(&self, path: &str) -> Outcome<String> {
        self.exchange(Method::GET, path, JSON, &Value::Null).await.0
    }

    pub async fn get(&self, object: &Value) -> Outcome {
        self.get_text(&self.path(object, "")).await.map(|text| parse(&text))
    }

    /// The object as the API server's watch cache has it, which is what an update starts from.
    pub async fn get_cached(&self, object: &Value) -> Outcome {
        self.get_text(&(self.path(object, "") + "?resourceVersion=0")).await.map(|text| parse(&text))
    }

    /// The stored object, or `None` if there is none.
    pub async fn find(&self, object: &Value) -> Outcome<Option<Value>> {
        match self.get(object).await {
            Err(Failure { code: 404, .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    /// All objects of the same kind in the namespace.
    pub async fn list(&self, like: &Value) -> Outcome<Vec<Value>> {
        let list = parse(&self.get_text(&self.collection(like)).await?);
        let typed = |item: &Value| {
            objects::with(item, json!({"apiVersion": like["apiVersion"], "kind": like["kind"]}))
        };
        Ok(list["items"].as_array().into_iter().flatten().map(typed).collect())
    }

    pub async fn create(&self, object: &Value) -> Outcome {
        self.write(Method::POST, &self.collection(object), JSON, object).await
    }

    pub async fn post(&self, object: &Value, subresource: &str, body: &Value) -> Outcome {
        self.write(Method::POST, &self.path(object, subresource), JSON, body).await
    }

    pub async fn replace(&self, object: &Value) -> Outcome {
        self.update(Style::Put, "", object).await
    }

    /// Server-side apply, taking over fields that others own.
    pub async fn apply(&self, object: &Value) -> Outcome {
        self.update(Style::Apply, "", object).await
    }

    /// Sends `object` itself as the body, to a subresource unless that is empty.
    pub async fn update(&self, style: Style, subresource: &str, object: &Value) -> Outcome {
        let path = self.path(object, subresource);
        let (method, path, content_type) = match style {
            Style::Put => (Method::PUT, path, JSON),
            Style::MergePatch => (Method::PATCH, path, "application/merge-patch+json"),
            Style::StrategicPatch => (Method::PATCH, path, "application/strategic-merge-patch+json"),
            Style::Apply => (Method::PATCH, path + "?force=true", "application/apply-patch+yaml"),
        };
        self.write(method, &path, content_type, object).await
    }

    /// A merge patch, of a subresource unless that is empty.
    pub async fn patch(&self, object: &Value, subresource: &str, patch: Value) -> Outcome {
        self.write(Method::PATCH, &self.path(object, subresource), "application/merge-patch+json", &patch)
            .await
    }

    pub async fn delete(&self, object: &Value) -> Outcome {
        self.delete_with(object, "Background").await
    }

    /// Deletes with a propagation policy: `Background`, `Foreground` or `Orphan`.
    pub async fn delete_with(&self, object: &Value, policy: &str) -> Outcome {
        self.write(Method::DELETE, &self.path(object, ""), JSON, &self.delete_options(policy)).await
    }

    /// `deletecollection` of the objects of this kind that match a label selector.
    pub async fn delete_all(&self, like: &Value, selector: &str) -> Outcome {
        let path = format!("{}?labelSelector={selector}", self.collection(like));
        self.write(Method::DELETE, &path, JSON, &self.delete_options("Background")).await
    }

    /// A DELETE that has a body takes its options from there alone.
    fn delete_options(&self, policy: &str) -> Value {
        json!({"propagationPolicy": policy, "dryRun": self.dry_run.then_some(["All"])})
    }

    /// Sends any write, and records it.
    pub async fn write(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Outcome {
        let separator = if path.contains('?') { '&' } else { '?' };
        let dry_run = if self.dry_run { "&dryRun=All" } else { "" };
        let url = format!("{path}{separator}fieldManager={}{dry_run}", self.manager);
        let at = Instant::now();
        let (outcome, warnings) = self.exchange(method.clone(), &url, content_type, body).await;
        let failure = outcome.as_ref().err().cloned();
        self.sent.lock().push(Sent { at, method, path: path.into(), failure, warnings });
        outcome.map(|text| parse(&text))
    }

    async fn exchange(
        &self,
        method: Method,
        url: &str,
        content_type: &str,
        body: &Value,
    ) -> (Outcome<String>, Vec<String>) {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(url).header("content-type", content_type);
        let request = request.header("user-agent", &self.manager).body(body.into()).unwrap();
        let unanswered =
            |error: kube::Error| (Err(Failure { code: 0, message: error.to_string() }), Vec::new());
        let (head, body) = match self.client.send(request).await {
            Ok(response) => response.into_parts(),
            Err(error) => return unanswered(error),
        };
        let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let text = match body.collect().await {
            Ok(body) => lossy(&body.to_bytes()),
            Err(error) => return unanswered(error),
        };
        let warnings = head.headers.get_all("warning").iter().map(|value| lossy(value.as_bytes())).collect();
        if head.status.is_success() {
            return (Ok(text), warnings);
        }
        let status: Value = serde_json::from_str(&text).unwrap_or_default();
        let message = status["message"].as_str().unwrap_or(&text).into();
        (Err(Failure { code: head.status.as_u16(), message }), warnings)
    }

    /// kube's handle on the objects of this kind, for watches.
    pub(super) fn api(&self, like: &Value) -> Api<DynamicObject> {
        match self.locate(like) {
            (resource, Some(namespace)) => Api::namespaced_with(self.client(), &namespace, &resource),
            (resource, None) => Api::all_with(self.client(), &resource),
        }
    }

    /// The resource of an object, and its namespace if its kind has them.
    pub(super) fn locate(&self, object: &Value) -> (ApiResource, Option<String>) {
        let (api_version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        let namespace = (!objects::is_cluster_scoped(kind)).then(|| namespace.to_owned());
        (ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)), namespace)
    }

    fn collection(&self, object: &Value) -> String {
        let (resource, namespace) = self.locate(object);
        <DynamicObject as kube::Resource>::url_path(&resource, namespace.as_deref())
    }

    fn path(&self, object: &Value, subresource: &str) -> String {
        let path = format!("{}/{}/{subresource}", self.collection(object), objects::name(object));
        path.trim_end_matches('/').into()
    }
}

async fn client(kubeconfig: &Path, retry: bool) -> kube::Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.default_retry = retry;
    // The plane is on loopback, where a proxy from the environment would not find it.
    config.proxy_url = None;
    config.try_into().unwrap()
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}
