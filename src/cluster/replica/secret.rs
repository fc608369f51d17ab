//! The Secret in which replicas share the caller token and, if self-managed, their certificates.
//!
//! Every replica keeps it in order. Each write names the version that it read, so of two replicas
//! that start at once one wins, and the other takes up what the winner stored.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
    runtime::{WatchStreamExt, watcher},
};
use tokio::time::{sleep, timeout};

use crate::{
    clock,
    cluster::{
        api::{Error, WriteLimiter, attempt, owner_reference},
        names::{FIELD_MANAGER, NAME},
        registration::new_token,
        task::ServerHooks,
    },
    tls::{
        self, Identity,
        rotation::{Entries, Schedule},
    },
};

const TOKEN: &str = "token";
const ACTION: &str = "keep the Secret churnguard";
/// Between rounds, so that neither a failure nor another writer makes a hot loop.
const PAUSE: Duration = Duration::from_secs(1);
/// Timers stand still while a machine is suspended, so the date is looked at this often.
const RECHECK: Duration = Duration::from_hours(1);

/// What the Secret holds.
pub struct Credentials {
    pub token: String,
    /// The certificate to serve and the bundle that vouches for it, if they are self-managed.
    pub certificate: Option<(Identity, Vec<u8>)>,
}

pub struct CredentialsSecret {
    client: Client,
    secrets: Api<Secret>,
    schedule: Option<Schedule>,
    limiter: WriteLimiter,
}

impl CredentialsSecret {
    /// With no `schedule`, the Secret holds the token alone.
    pub fn new(client: Client, namespace: &str, schedule: Option<Schedule>, hooks: ServerHooks) -> Self {
        Self {
            secrets: Api::namespaced(client.clone(), namespace),
            client,
            schedule,
            limiter: WriteLimiter::new(hooks.on_write_error),
        }
    }

    /// Passes on what is stored, at the start and whenever it changes. It ends only if no certificate can be made.
    pub async fn run(&self, mut on_change: impl FnMut(Credentials)) -> tls::TlsError {
        let ours = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
        let changes = watcher(self.secrets.clone(), ours).default_backoff();
        let mut changes = changes.ready_chunks(64).boxed();
        let mut known = Entries::new();
        loop {
            let due_in = match self.reconcile().await {
                Ok(contents) => {
                    if contents.entries != known {
                        known = contents.entries;
                        on_change(contents.credentials);
                    }
                    contents.due_in.min(RECHECK)
                }
                Err(SecretError::Certificate(error)) => return error,
                Err(SecretError::Cluster(error)) => {
                    if !error.is_conflict() {
                        self.limiter.log_failure(ACTION, &error);
                    }
                    Duration::ZERO
                }
            };
            let _ = tokio::join!(timeout(due_in, changes.next()), sleep(PAUSE));
        }
    }

    /// Reads the Secret, and writes it if anything is missing or due.
    async fn reconcile(&self) -> Result<SecretContents, SecretError> {
        let mut secret = match attempt(ACTION, self.secrets.get_opt(NAME)).await? {
            Some(secret) => secret,
            None => self.create().await?,
        };
        let stored = secret.data.take().into_iter().flatten();
        let stored: Entries = stored.map(|(key, value)| (key, value.0)).collect();
        let contents = self.complete(stored.clone())?;
        if contents.entries != stored {
            let entries = contents.entries.clone().into_iter();
            secret.data = Some(entries.map(|(key, value)| (key, ByteString(value))).collect());
            let params =
                PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
            let update = self.secrets.replace(NAME, &params, &secret);
            let written = self.limiter.write(ACTION, update).await?;
            tracing::info!(secret = written.name_any(), "credentials renewed");
        }
        Ok(contents)
    }

    /// Creates it empty. Only an apply can be limited to one name by RBAC, and an apply of data could
    /// overwrite another replica's. Once the owner is gone this fails, so a dying pod leaves nothing.
    async fn create(&self) -> Result<Secret, Error> {
        let owner = attempt(ACTION, owner_reference(&self.client, NAME)).await?;
        let empty = Patch::Apply(Secret {
            metadata: ObjectMeta {
                name: Some(NAME.to_owned()),
                labels: Some([("app.kubernetes.io/name".to_owned(), NAME.to_owned())].into()),
                owner_references: Some(vec![owner]),
                ..ObjectMeta::default()
            },
            ..Secret::default()
        });
        let params = PatchParams::apply(FIELD_MANAGER);
        let apply = self.secrets.patch(NAME, &params, &empty);
        self.limiter.write(ACTION, apply).await
    }

    /// Entries that it has no use for stay, since a replica with other settings may need them during an upgrade.
    fn complete(&self, mut entries: Entries) -> Result<SecretContents, SecretError> {
        let token = match entries.get(TOKEN).and_then(|text| valid_token(text)) {
            Some(token) => token.to_owned(),
            None => new_token()?,
        };
        entries.insert(TOKEN.to_owned(), token.clone().into());
        let (mut certificate, mut due_in) = (None, Duration::MAX);
        if let Some(schedule) = &self.schedule {
            let now = clock::now().wall;
            let keyring = schedule.renew(&entries, now)?;
            entries.extend(keyring.entries());
            certificate = Some((keyring.identity()?, keyring.bundle()));
            due_in = schedule.due_in(&keyring, now);
        }
        Ok(SecretContents { entries, credentials: Credentials { token, certificate }, due_in })
    }
}

struct SecretContents {
    entries: Entries,
    credentials: Credentials,
    due_in: Duration,
}

#[derive(Debug, thiserror::Error)]
enum SecretError {
    #[error(transparent)]
    Cluster(#[from] Error),
    #[error(transparent)]
    Certificate(#[from] tls::TlsError),
}

/// A token must be too long to guess, and fit in a Service path.
fn valid_token(text: &[u8]) -> Option<&str> {
    let hex = text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    str::from_utf8(text).ok().filter(|_| hex && (32..=64).contains(&text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_made_token_is_kept_and_an_unsafe_one_is_not() {
        let made = new_token().unwrap();
        assert_eq!(valid_token(made.as_bytes()), Some(made.as_str()));
        for bad in ["", "abc", &format!("{made}\n"), &"F".repeat(32)] {
            assert_eq!(valid_token(bad.as_bytes()), None, "{bad:?}");
        }
    }
}
