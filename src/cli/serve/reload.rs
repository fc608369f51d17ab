//! Loads the configuration and the certificate from files, and follows changes to them.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use prometheus_client::metrics::gauge::Gauge;

use super::live_config::LiveConfig;
use crate::{
    policy::{Config, Mode},
    tls::{Resolver, files::PemFiles},
};

/// Contents are polled, because a mounted ConfigMap or Secret changes by a swap of symbolic links,
/// which a watch on the file does not see.
const POLL: Duration = Duration::from_millis(500);

/// `--config`, and the `--mode` that overrides it.
#[derive(Clone)]
pub struct ConfigSource {
    pub path: Option<PathBuf>,
    pub mode: Option<Mode>,
}

impl ConfigSource {
    pub fn read(&self) -> Result<String> {
        let Some(path) = &self.path else {
            return Ok(String::new());
        };
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn parse(&self, text: &str) -> Result<Config> {
        let path = self.path.as_deref().unwrap_or(Path::new("configuration"));
        let mut config = Config::parse(text).with_context(|| path.display().to_string())?;
        config.mode = self.mode.unwrap_or(config.mode);
        Ok(config)
    }

    /// Gives `live` each good version that comes after `loaded`.
    pub fn follow(self, loaded: String, live: Arc<LiveConfig>, healthy: Gauge) {
        if self.path.is_some() {
            let source = self.clone();
            let apply = move |text: &String| self.parse(text).map(|new| live.set_file(new));
            follow("configuration", loaded, healthy, move || source.read(), apply);
        }
    }
}

/// Gives `resolver` the certificate in `dir`, now and whenever it changes.
pub fn certificate(dir: PathBuf, resolver: Arc<Resolver>, healthy: Gauge) -> Result<()> {
    let read = move || Ok(PemFiles::read(&dir)?);
    let apply = move |pair: &PemFiles| {
        resolver.set(pair.identity()?);
        Ok(())
    };
    let loaded = read()?;
    apply(&loaded)?;
    follow("certificate", loaded, healthy, read, apply);
    Ok(())
}

fn follow<T: PartialEq + Send + 'static>(
    what: &'static str,
    loaded: T,
    healthy: Gauge,
    read: impl Fn() -> Result<T> + Send + 'static,
    apply: impl Fn(&T) -> Result<()> + Send + 'static,
) {
    let describe = |error: anyhow::Error| format!("{error:#}");
    std::thread::spawn(move || {
        let (mut handled, mut pending) = (Ok(loaded), None);
        loop {
            std::thread::sleep(POLL);
            let current = read().map_err(describe);
            let previous = pending.take();
            if current == handled {
                continue;
            }
            // A file caught half written can be valid, so it must read the same twice running.
            if previous.as_ref() != Some(&current) {
                pending = Some(current);
                continue;
            }
            handled = current;
            let contents = handled.as_ref().map_err(String::clone);
            let result = contents.and_then(|contents| apply(contents).map_err(describe));
            healthy.set(result.is_ok().into());
            match result {
                Ok(()) => tracing::info!("{what} reloaded"),
                Err(error) => {
                    tracing::error!(error, "{what} not reloaded; keeping the last good one");
                }
            }
        }
    });
}
