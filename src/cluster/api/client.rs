//! Finds the cluster as kubectl does.

use std::path::PathBuf;

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::error::{Error, explain};

/// Which cluster to talk to.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

/// A client for the target. With no kubeconfig at all, inside a pod, that is the pod's own cluster.
pub async fn connect(target: &ClusterArgs) -> Result<Client, Error> {
    let options = KubeConfigOptions { context: target.context.clone(), ..KubeConfigOptions::default() };
    let loaded = match &target.kubeconfig {
        Some(path) => match Kubeconfig::read_from(path) {
            Ok(file) => Config::from_custom_kubeconfig(file, &options).await,
            Err(error) => Err(error),
        },
        None => Config::from_kubeconfig(&options).await,
    };
    let named = target.kubeconfig.is_some() || target.context.is_some();
    let mut config = match loaded {
        Ok(config) => config,
        Err(error @ (KubeconfigError::FindPath | KubeconfigError::ReadConfig(..))) if !named => {
            Config::incluster().map_err(|_| no_cluster(&error))?
        }
        Err(error) => return Err(no_cluster(&error)),
    };
    // kube would repeat a throttled request fifteen times, outside our limit on writes.
    config.default_retry = false;
    Client::try_from(config).map_err(|error| Error::NoCluster(explain(&error)))
}

fn no_cluster(error: &KubeconfigError) -> Error {
    Error::NoCluster(match error {
        KubeconfigError::ReadConfig(cause, path) => {
            format!("cannot read {}: {cause}", path.display())
        }
        // The parser quotes the lines around the fault, and those may hold a token.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(at) => format!("the kubeconfig is malformed at line {}", at.line()),
            None => "the kubeconfig is malformed".into(),
        },
        KubeconfigError::LoadContext(name) => format!("the kubeconfig has no context {name:?}"),
        KubeconfigError::CurrentContextNotSet => "the kubeconfig has no current context".into(),
        other => other.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn refusal(kubeconfig: &str, context: Option<&str>) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig).unwrap();
        let target = ClusterArgs { kubeconfig: Some(file.path().into()), context: context.map(String::from) };
        connect(&target).await.err().unwrap().to_string()
    }

    #[tokio::test]
    async fn a_malformed_kubeconfig_is_located_but_not_quoted() {
        let message = refusal("users:\n- name: a\n  user: {token: hunter2, ]\n", None).await;
        assert!(message.contains("malformed at line 3"), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }

    #[tokio::test]
    async fn an_unknown_context_is_named() {
        let message = refusal("current-context: a\n", Some("staging")).await;
        assert!(message.contains(r#"no context "staging""#), "{message}");
    }
}
