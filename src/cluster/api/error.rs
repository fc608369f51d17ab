//! What can go wrong with a cluster, each as one sentence for the person at the terminal.

use std::time::Duration;

use crate::report::printable;

/// A failure to reach, read or change the cluster.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no cluster is configured ({0}); set KUBECONFIG or pass --kubeconfig")]
    NoCluster(String),
    #[error("cannot reach the API server to {action}: {cause}")]
    Unreachable { action: &'static str, cause: String },
    #[error("the API server did not accept these credentials; log in again")]
    Unauthorized,
    #[error("no permission to {action}: {cause}")]
    Forbidden { action: &'static str, cause: String },
    #[error("cannot {action}: {cause}")]
    Refused { action: &'static str, code: u16, cause: String },
    #[error("this cluster has no ChurnReport resource, so churnguard is not installed in it")]
    NoCrd,
    #[error("this cluster has no webhook configuration `churnguard`, so no guard is watching it")]
    NoGuard,
    /// Another guard serves this cluster.
    #[error("{0}")]
    Occupied(String),
    /// The guard exists, but may have missed writes.
    #[error("{0}")]
    Blind(String),
    #[error("the system gave no random numbers: {0}")]
    Random(#[from] getrandom::Error),
}

impl Error {
    /// Names the failure of `action`, which completes "cannot ...".
    pub fn of(action: &'static str, error: &kube::Error) -> Self {
        let cause = explain(error);
        let code = match error {
            kube::Error::Api(status) => status.code,
            kube::Error::SerdeError(_) => 0,
            _ => return Self::Unreachable { action, cause },
        };
        match code {
            401 => Self::Unauthorized,
            403 => Self::Forbidden { action, cause },
            _ => Self::Refused { action, code, cause },
        }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { code: 404, .. })
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused { code: 409, .. })
    }

    /// Whether the API server said no, for a reason that trying again at once would not mend.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Refused { code, .. } => !matches!(code, 409 | 429),
            _ => matches!(self, Self::Forbidden { .. }),
        }
    }

    /// For a request about ChurnReports, where "not found" means that their definition is missing.
    pub fn or_no_crd(self) -> Self {
        if self.is_not_found() { Self::NoCrd } else { self }
    }
}

/// The cause of `error` in one line that quotes no response body and no credential.
pub fn explain(error: &kube::Error) -> String {
    let cause = match error {
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::SerdeError(_) => "the answer has an unexpected form".into(),
        // The error of a credential plugin includes what the plugin printed.
        kube::Error::Auth(_) => "the kubeconfig's credentials could not be obtained".into(),
        other => root_cause(other),
    };
    printable(&cause[..cause.floor_char_boundary(400)]).into_owned()
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// How long any request but a watch may take. Without a limit, a dead connection would hold its task for ever.
/// It outlasts the longest timeout that a webhook can be given, so that a probe always learns its fate.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 35 });

/// Awaits one request, for a limited time, and names its failure after `action`.
pub async fn attempt<T>(
    action: &'static str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    match tokio::time::timeout(REQUEST_TIMEOUT, Box::pin(request)).await {
        Ok(result) => result.map_err(|error| Error::of(action, &error)),
        Err(_) => {
            Err(Error::Unreachable { action, cause: format!("no answer in {} s", REQUEST_TIMEOUT.as_secs()) })
        }
    }
}
