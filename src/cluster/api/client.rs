//! Finds the cluster as kubectl does.

use std::{path::PathBuf, time::Duration};

use clap::builder::NonEmptyStringValueParser;
use hyper::Uri;
use kube::{
    Client, Config,
    config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::error::{Error, explain};
use super::token_file::new_client;
use crate::policy::duration_within;

const HEADING: &str = "Finding the cluster, as in kubectl";

/// Which cluster to talk to, and as whom.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub context: Option<String>,
    /// The kubeconfig cluster [default: the context's]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub cluster: Option<String>,
    /// The kubeconfig user [default: the context's]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub user: Option<String>,
    /// The API server's URL [default: the cluster's]
    #[arg(short, long, value_name = "URL", value_parser = server_url, help_heading = HEADING)]
    pub server: Option<Uri>,
    /// A bearer token, in place of the user's credentials
    #[arg(long, value_parser = NonEmptyStringValueParser::new(), help_heading = HEADING)]
    pub token: Option<String>,
    /// Give up on an API server that is silent for this long, such as 10s. 0 keeps the built-in limits
    #[arg(long, value_name = "DURATION", value_parser = request_timeout, help_heading = HEADING)]
    pub request_timeout: Option<Duration>,
    /// Impersonate this user or service account
    #[arg(long = "as", value_name = "USER", value_parser = NonEmptyStringValueParser::new(), help_heading = HEADING)]
    pub as_user: Option<String>,
    /// Impersonate this group too. Repeat it for several
    #[arg(long, value_name = "GROUP", requires = "as_user", help_heading = HEADING)]
    pub as_group: Vec<String>,
    /// Impersonate this UID too
    #[arg(long, value_name = "UID", requires = "as_user", help_heading = HEADING)]
    pub as_uid: Option<String>,
}

fn server_url(text: &str) -> Result<Uri, &'static str> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("https" | "http")));
    url.ok_or("expected a URL, such as https://127.0.0.1:6443")
}

/// As in kubectl, a bare number is seconds.
fn request_timeout(text: &str) -> Result<Duration, &'static str> {
    let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    duration_within(&[text, unit].concat(), Duration::ZERO..=Duration::from_hours(24))
        .ok_or("expected a length of time up to 24h, such as 10s or 2m")
}

impl ClusterArgs {
    /// The address and the credentials. With no kubeconfig at all, inside a pod, those are the pod's own.
    pub async fn config(&self) -> Result<Config, Error> {
        let named = self.kubeconfig.is_some() || [&self.context, &self.cluster, &self.user] != [&None; 3];
        let mut config = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => self.select(file).await?,
            Err(error @ (KubeconfigError::FindPath | KubeconfigError::ReadConfig(..))) if !named => {
                let given = || self.server.clone().map(Config::new);
                Config::incluster().ok().or_else(given).ok_or_else(|| no_cluster(&error))?
            }
            Err(error) => return Err(no_cluster(&error)),
        };
        if let Some(server) = &self.server {
            config.cluster_url = server.clone();
        }
        if let Some(token) = &self.token {
            config.auth_info = AuthInfo { token: Some(token.clone().into()), ..AuthInfo::default() };
        }
        if let limit @ Some(_) = self.request_timeout.filter(|limit| !limit.is_zero()) {
            (config.connect_timeout, config.read_timeout, config.write_timeout) = (limit, limit, limit);
        }
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_uid.clone_from(&self.as_uid);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        // kube would repeat a throttled request fifteen times, outside our limit on writes.
        config.default_retry = false;
        Ok(config)
    }

    async fn select(&self, file: Kubeconfig) -> Result<Config, Error> {
        // For a user that it cannot find, kube would go on with no credentials.
        if let Some(user) = &self.user
            && !file.auth_infos.iter().any(|known| known.name == *user)
        {
            return Err(Error::NoCluster(format!("the kubeconfig has no user {user:?}")));
        }
        let Self { context, cluster, user, .. } = self.clone();
        let selected =
            Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, cluster, user }).await;
        selected.map_err(|error| no_cluster(&error))
    }
}

pub async fn connect(target: &ClusterArgs) -> Result<Client, Error> {
    new_client(target.config().await?).map_err(|error| Error::NoCluster(explain(&error)))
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
        KubeconfigError::LoadClusterOfContext(name) => format!("the kubeconfig has no cluster {name:?}"),
        KubeconfigError::CurrentContextNotSet => "the kubeconfig has no current context".into(),
        other => other.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn refusal(kubeconfig: &str, target: ClusterArgs) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig).unwrap();
        let target = ClusterArgs { kubeconfig: Some(file.path().into()), ..target };
        connect(&target).await.err().unwrap().to_string()
    }

    #[tokio::test]
    async fn a_malformed_kubeconfig_is_located_but_not_quoted() {
        let message =
            refusal("users:\n- name: a\n  user: {token: hunter2, ]\n", ClusterArgs::default()).await;
        assert!(message.contains("malformed at line 3"), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }

    #[test]
    fn a_request_timeout_is_written_as_in_kubectl() {
        for (text, seconds) in [("0", Some(0)), ("5", Some(5)), ("2m", Some(120)), ("-1s", None), ("", None)]
        {
            assert_eq!(request_timeout(text).ok(), seconds.map(Duration::from_secs), "{text}");
        }
    }

    #[tokio::test]
    async fn an_unknown_context_cluster_or_user_is_named() {
        let (staging, none) = (|| Some("staging".to_owned()), ClusterArgs::default);
        for (what, target) in [
            ("context", ClusterArgs { context: staging(), ..none() }),
            ("cluster", ClusterArgs { cluster: staging(), ..none() }),
            ("user", ClusterArgs { user: staging(), ..none() }),
        ] {
            let kubeconfig = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n";
            let message = refusal(kubeconfig, target).await;
            assert!(message.contains(&format!(r#"no {what} "staging""#)), "{message}");
        }
    }
}
