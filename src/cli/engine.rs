//! Starts the engine for a command.

use anyhow::Result;

use crate::{engine::Engine, policy::Config};

/// An engine with a key of its own.
pub fn new_engine(config: Config) -> Result<Engine> {
    Ok(Engine::new(config, new_key()?))
}

/// A random key for the digests that stand in for values.
pub fn new_key() -> Result<[u8; 16]> {
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(|error| anyhow::anyhow!("no source of randomness: {error}"))?;
    Ok(key)
}
