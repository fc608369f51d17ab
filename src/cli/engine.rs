//! Starts the engine for a command.

use anyhow::Result;

use crate::{engine::Engine, policy::Config};

/// An engine with a key of its own.
pub fn new_engine(config: Config) -> Result<Engine> {
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(|error| anyhow::anyhow!("no source of randomness: {error}"))?;
    Ok(Engine::new(config, key))
}
