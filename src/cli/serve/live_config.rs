//! Gives the engine its configuration: the latest file, read with the resource names that the cluster has had.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;

use crate::{
    cli::suggest::nearest,
    engine::Engine,
    policy::{Config, ResourceNames},
};

pub struct LiveConfig {
    engine: Arc<Engine>,
    /// Held while the engine's configuration is replaced, since the file and discovery change on different threads.
    discovered: Mutex<Discovered>,
}

#[derive(Default)]
struct Discovered {
    /// Names are never forgotten, so that they outlast failing discovery, and a test suite that removes its CRDs.
    names: ResourceNames,
    /// The patterns that have been logged for matching nothing.
    unmatched: BTreeSet<String>,
}

impl LiveConfig {
    pub fn new(engine: Arc<Engine>) -> Arc<Self> {
        Arc::new(Self { engine, discovered: Mutex::default() })
    }

    pub fn set_file(&self, config: Config) {
        let mut discovered = self.discovered.lock();
        self.engine.set_config(discovered.resolve(config));
    }

    pub fn add_names(&self, names: ResourceNames) {
        let mut discovered = self.discovered.lock();
        discovered.names.extend(names);
        let current = self.engine.config();
        let resolved = discovered.resolve(Config::clone(&current));
        if resolved != *current {
            self.engine.set_config(resolved);
        }
    }

    pub fn names(&self) -> ResourceNames {
        self.discovered.lock().names.clone()
    }
}

impl Discovered {
    fn resolve(&mut self, mut config: Config) -> Config {
        for pattern in config.resource_patterns() {
            pattern.resolve(&self.names);
            let written = pattern.as_written();
            if !self.names.resources().any(|resource| pattern.matches(resource))
                && let Some(nearest) = nearest(written, self.names.resources())
                && self.unmatched.insert(written.to_owned())
            {
                tracing::warn!(
                    pattern = written,
                    nearest,
                    "no resource of the cluster matches the configuration's pattern"
                );
            }
        }
        config
    }
}
