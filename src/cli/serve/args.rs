//! The flags of `serve`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};

use super::{exit_report::ExitReportArgs, listen::ListenAddress, logs::LogFormat};
use crate::{
    policy::{Mode, duration_within},
    tls::rotation::{LONGEST_PERIOD, SHORTEST_PERIOD},
};

#[derive(Debug, clap::Args)]
pub struct ServeArgs {
    /// The configuration file, reloaded when it changes
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// The default mode, over the file's: off, audit, enforce or strict
    #[arg(long)]
    pub mode: Option<Mode>,

    /// Where to serve /validate and /mutate, over TLS. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    pub listen: ListenAddress,

    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub metrics_listen: ListenAddress,

    /// The folder of tls.crt and tls.key, made if missing [default: ~/.local/state/churnguard]
    #[arg(long, value_name = "DIR")]
    pub cert_dir: Option<PathBuf>,

    /// Register with this cluster while running: for envtest, kind and other test clusters
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    pub context: Option<String>,

    #[command(flatten)]
    pub installed: InstalledArgs,

    /// The format of the log [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    #[command(flatten)]
    pub exit_report: ExitReportArgs,
}

#[derive(Debug, clap::Args)]
pub struct InstalledArgs {
    /// Run as one of the Helm chart's pods, named by POD_NAME. Certificates are self-managed unless --cert-dir is given
    #[arg(long, conflicts_with = "kubeconfig")]
    pub in_cluster: bool,

    /// How often self-managed certificates are replaced [default: 2160h]
    #[arg(long, value_name = "DURATION", value_parser = period, requires = "in_cluster", conflicts_with = "cert_dir")]
    pub rotate_every: Option<Duration>,
}

fn period(text: &str) -> Result<Duration> {
    duration_within(text, SHORTEST_PERIOD..=LONGEST_PERIOD)
        .context("expected a length of time from 5s to 2160h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_that_would_let_certificates_lapse_or_spin_is_refused() {
        assert_eq!(period("2160h").unwrap(), LONGEST_PERIOD);
        assert_eq!(period("1m30s").unwrap(), Duration::from_secs(90));
        for bad in ["2161h", "1s", "-1h", "soon"] {
            assert!(period(bad).is_err(), "{bad}");
        }
    }
}
