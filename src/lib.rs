//! churnguard finds Kubernetes writes that change nothing, and stops the loops behind them.

pub mod cli;
