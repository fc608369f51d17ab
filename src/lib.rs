//! churnguard finds Kubernetes writes that change nothing, and stops the loops behind them.

pub mod cli;
pub mod clock;
pub mod cluster;
pub mod compare;
pub mod engine;
pub mod policy;
pub mod render;
pub mod replay;
pub mod report;
pub mod server;
pub mod sources;
pub mod tls;
