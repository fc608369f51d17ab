//! The connection to the real API server, with the user's credentials.
//!
//! kube renews tokens by itself. A client certificate, or a token that names no expiry, takes a new client.

use std::error::Error;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::{Request, Response, StatusCode};
use jiff::Timestamp;
use kube::client::{AuthError, Body};
use kube::{Client, Config};
use tokio::sync::Mutex;

/// Keeps a stream of refusals from running a credential plugin for each.
const RENEW_AT_MOST_EVERY: Duration = Duration::from_secs(1);
/// A certificate is renewed this long before it expires.
const RENEW_AHEAD: Duration = Duration::from_secs(10);

/// Makes a client, with the credentials as they are now.
pub type NewClient = fn(Config) -> kube::Result<Client>;

/// Why a request did not reach the API server. It quotes no credential.
#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error("cannot get credentials for the cluster: {0}")]
    Credentials(String),
    #[error("cannot reach the cluster: {0}")]
    Connection(String),
}

impl From<kube::Error> for UpstreamError {
    fn from(error: kube::Error) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        match causes().find_map(|cause| cause.downcast_ref::<AuthError>()) {
            // kube's own messages quote what the plugin printed.
            Some(AuthError::AuthExecRun { cmd, out }) => {
                Self::Credentials(format!("{cmd} ended with {}", out.status))
            }
            Some(AuthError::AuthExecParse(_)) => {
                Self::Credentials("the plugin printed no ExecCredential".into())
            }
            Some(error) => Self::Credentials(error.to_string()),
            None => Self::Connection(causes().last().map(ToString::to_string).unwrap_or_default()),
        }
    }
}

pub struct Upstream {
    /// Read once, so that a change of the current context cannot send the command to another cluster.
    config: Config,
    new_client: NewClient,
    current: Mutex<CurrentClient>,
}

struct CurrentClient {
    client: Client,
    made: Instant,
    was_refused: bool,
}

impl CurrentClient {
    async fn new(config: Config, new_client: NewClient) -> Result<Self, UpstreamError> {
        // This may run a credential plugin.
        let client =
            tokio::task::spawn_blocking(move || new_client(config).map_err(UpstreamError::from)).await;
        let client = client.map_err(|error| UpstreamError::Credentials(error.to_string()))??;
        Ok(Self { client, made: Instant::now(), was_refused: false })
    }

    fn is_due(&self) -> bool {
        let expires = self.client.valid_until().is_some_and(|end| Timestamp::now() + RENEW_AHEAD >= end);
        (expires || self.was_refused) && self.made.elapsed() >= RENEW_AT_MOST_EVERY
    }
}

impl Upstream {
    pub async fn connect(mut config: Config, new_client: NewClient) -> Result<Self, UpstreamError> {
        // Retries and timeouts are the command's own business.
        (config.default_retry, config.read_timeout, config.write_timeout) = (false, None, None);
        Ok(Self { current: CurrentClient::new(config.clone(), new_client).await?.into(), config, new_client })
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, UpstreamError> {
        let (client, made) = {
            let mut current = self.current.lock().await;
            if current.is_due() {
                *current = CurrentClient::new(self.config.clone(), self.new_client).await?;
            }
            (current.client.clone(), current.made)
        };
        let response = client.send(request.map(Body::from)).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            // As in client-go, this request fails and a later one has new credentials.
            let mut current = self.current.lock().await;
            current.was_refused |= current.made == made;
        }
        Ok(response)
    }
}
