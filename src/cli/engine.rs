//! Starts the engine for a command.

use anyhow::Result;

use crate::{
    engine::{Engine, EngineOptions},
    policy::Config,
};

/// An engine with a key of its own.
pub fn new_engine(config: Config) -> Result<Engine> {
    Ok(Engine::new(config, new_key()?))
}

/// An engine for `watch` and `trace`, which run on the user's machine and know a writer only by its client's name.
pub fn new_live_engine(config: Config, show_values: bool) -> Result<Engine> {
    let options = EngineOptions {
        memory_factor: EngineOptions::LOCAL_MEMORY_FACTOR,
        whole_timeline: true,
        show_values,
        names_clients: true,
    };
    Ok(new_engine(config)?.with_options(options))
}

/// A random key for the digests that stand in for values.
pub fn new_key() -> Result<[u8; 16]> {
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(|error| anyhow::anyhow!("no source of randomness: {error}"))?;
    Ok(key)
}
