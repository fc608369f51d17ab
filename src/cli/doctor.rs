//! `doctor`: follows the path of a write, since a webhook that fails open fails in silence.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use kube::Client;

use super::{filter::Filter, gaps, gate::COULD_NOT_TELL, output, scope};
use crate::cluster::{
    self, ClusterArgs, Coverage, Error, Heartbeat, Observation, RegisteredGuard, ReportListing,
};
use crate::policy::{Glob, Mode};
use crate::render::{Diagnosis, Health, counted};

const INSTALL: &str = "Install the chart or manifests/install.yaml, or run `churnguard serve --kubeconfig FILE`. \
    If it is installed, no replica has become active: `kubectl get pods -A -l app.kubernetes.io/name=churnguard`.";
const REWRITE: &str = "Look at the guard's log: it writes this configuration itself, and cannot.";
const WITHOUT_MUTATING: &str = "Recreated objects are not annotated, and `enforce` absorbs no cosmetic update, so \
    such loops go on. Findings, warnings and rejections are not affected.";
const ALLOW_MUTATING: &str =
    "If the cause can be mended, the guard registers it within 10 minutes, or when it restarts.";
const WIDEN: &str =
    "Change the mode or the watched namespaces in the configuration, or the namespace's labels.";
const UNBLOCK: &str = "Let the control plane reach the guard's port (firewall, NetworkPolicy, or the chart's \
    hostNetwork), and check that the certificate is valid. The API server's log has the cause, after \
    `failed calling webhook`.";

#[derive(Debug, clap::Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    target: ClusterArgs,

    /// Also check that this namespace is watched
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
}

pub async fn run(args: DoctorArgs) -> Result<ExitCode> {
    let client = cluster::connect(&args.target).await?;
    let mut doctor = Doctor { client, found: Vec::new() };
    doctor.examine(args.namespace.as_deref()).await?;

    let any = |health| doctor.found.contains(&health);
    let (verdict, code) = if any(Health::Broken) {
        ("The guard is not working as it should.", 1)
    } else if any(Health::Unknown) {
        ("Could not tell whether the guard is working.", COULD_NOT_TELL)
    } else {
        ("The guard is installed and is being called.", 0)
    };
    super::stdio::print(&format!("\n{verdict}\n"))?;
    Ok(ExitCode::from(code))
}

struct Doctor {
    client: Client,
    found: Vec<Health>,
}

impl Doctor {
    /// Prints each result as it comes, since some take seconds.
    fn say(&mut self, health: Health, subject: &str, finding: &str, remedy: Option<&str>) -> Result<()> {
        self.found.push(health);
        super::stdio::print(&Diagnosis { health, subject, finding, remedy }.render(output::terminal())?)
    }

    fn ok(&mut self, subject: &str, finding: &str) -> Result<()> {
        self.say(Health::Ok, subject, finding, None)
    }

    fn broken(&mut self, subject: &str, finding: &str, remedy: &str) -> Result<()> {
        self.say(Health::Broken, subject, finding, Some(remedy))
    }

    /// Tells a fault of the guard from a limit of our own rights or connection.
    fn failed(&mut self, subject: &str, error: &Error, remedy: &str) -> Result<()> {
        match error {
            Error::Forbidden { .. } | Error::Unauthorized | Error::Unreachable { .. } => {
                self.say(Health::Unknown, subject, &error.to_string(), None)
            }
            _ => self.broken(subject, &error.to_string(), remedy),
        }
    }

    async fn examine(&mut self, namespace: Option<&str>) -> Result<()> {
        let guard = match RegisteredGuard::find(&self.client).await {
            Err(absent @ Error::NoGuard) => {
                return self.broken("webhooks", &absent.to_string(), INSTALL);
            }
            found => found?,
        };
        self.webhooks(&guard)?;
        let heartbeat = self.replica(&guard).await?;
        // Without a live replica, or with edited webhooks, the probe would only blame the network.
        if self.found.last() != Some(&Health::Broken) && !guard.coverage.edited {
            self.probe(&guard).await?;
        }
        if let Some(heartbeat) = &heartbeat {
            self.mutating(&guard, heartbeat)?;
        }
        if guard.coverage.problem.is_none() {
            self.coverage(&guard.coverage)?;
            if let Some(heartbeat) = &heartbeat {
                self.modes(&guard.coverage, heartbeat, namespace).await?;
            }
        }
        if heartbeat.is_some() && !self.found.contains(&Health::Broken) {
            self.reports(guard).await?;
        }
        heartbeat.map_or(Ok(()), |heartbeat| self.losses(&heartbeat))
    }

    /// A memory that is full now is a fault. One that was, and unexamined writes, only leave the reports short.
    fn losses(&mut self, heartbeat: &Heartbeat) -> Result<()> {
        let health =
            if heartbeat.recent_losses().dropped.is_empty() { Health::Warning } else { Health::Broken };
        let lost = gaps::lost(&Filter::default(), &heartbeat.standing_losses());
        lost.iter().try_for_each(|sentence| self.say(health, "losses", sentence, None))
    }

    fn webhooks(&mut self, guard: &RegisteredGuard) -> Result<()> {
        match guard.coverage.problem.as_ref().or(guard.mutating_edit.as_ref()) {
            Some(problem) => self.say(Health::Broken, "webhooks", problem, None),
            None => self.ok("webhooks", &format!("registered, and point to {}", guard.location)),
        }
    }

    fn mutating(&mut self, guard: &RegisteredGuard, heartbeat: &Heartbeat) -> Result<()> {
        match &heartbeat.mutating_refused {
            Some(cause) => {
                let finding =
                    format!("the cluster refuses the mutating configuration ({cause}). {WITHOUT_MUTATING}");
                self.say(Health::Warning, "mutating", &finding, Some(ALLOW_MUTATING))
            }
            None if guard.mutating => Ok(()),
            None => {
                self.broken("mutating", &format!("the configuration is missing. {WITHOUT_MUTATING}"), REWRITE)
            }
        }
    }

    async fn replica(&mut self, guard: &RegisteredGuard) -> Result<Option<Heartbeat>> {
        match guard.next_heartbeat().await {
            Ok(heartbeat) => {
                let holder = heartbeat.holder.as_deref().unwrap_or("a replica");
                self.ok("replica", &format!("{holder} is active, at version {}", heartbeat.version))?;
                Ok(Some(heartbeat))
            }
            Err(error) => {
                let remedy = if guard.installed {
                    format!(
                        "Look at the pods' events and logs: `kubectl -n {} describe pods`.",
                        guard.namespace
                    )
                } else {
                    "Start `churnguard serve --kubeconfig FILE` again, or remove what it left: \
                     `kubectl delete validatingwebhookconfiguration,mutatingwebhookconfiguration churnguard`."
                        .to_owned()
                };
                self.failed("replica", &error, &remedy).map(|()| None)
            }
        }
    }

    async fn probe(&mut self, guard: &RegisteredGuard) -> Result<()> {
        match guard.probe().await {
            Ok(Some(answer)) => {
                let (replica, ms) = (answer.replica, answer.round_trip.as_millis());
                self.ok(
                    "probe",
                    &format!("a dry run went through the API server to {replica}, and back, in {ms} ms"),
                )
            }
            Ok(None) => {
                let finding =
                    format!("the API server took a dry run, and never delivered it to {}", guard.location);
                self.broken("probe", &finding, UNBLOCK)
            }
            // The guard's own probes, which `reports` asks after, prove the same path.
            Err(error @ Error::Forbidden { .. }) => {
                self.say(Health::Note, "probe", &format!("relying on the guard's own probes: {error}"), None)
            }
            Err(error) => self.failed(
                "probe",
                &error,
                "Apply the chart or manifests/install.yaml again, or restart `churnguard serve`.",
            ),
        }
    }

    async fn reports(&mut self, guard: RegisteredGuard) -> Result<()> {
        let current = async {
            Observation::begin(guard).await?.catch_up().await?;
            ReportListing::fresh(&self.client).await.map(ReportListing::into_report)
        };
        match current.await {
            Ok(report) => {
                let findings = counted(report.findings.len() as u64, "finding");
                self.ok("reports", &format!("up to date, with {findings}"))
            }
            Err(error) => self.failed("reports", &error, "The guard's log has the details."),
        }
    }

    fn coverage(&mut self, coverage: &Coverage) -> Result<()> {
        let lists = [("all of the API groups", &coverage.groups), ("the resources", &coverage.resources)];
        for (what, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
            self.say(Health::Note, "watches", &format!("{what} {}", names.join(", ")), None)?;
        }
        let mut namespaces = match coverage.only_namespaces.as_slice() {
            [] => "every namespace".to_owned(),
            only => format!("the namespaces {}", only.join(", ")),
        };
        if !coverage.excluded_namespaces.is_empty() {
            namespaces = format!("{namespaces} but {}", coverage.excluded_namespaces.join(", "));
        }
        if !coverage.foreign_selectors.is_empty() {
            namespaces = format!("{namespaces}; only where {}", coverage.foreign_selectors.join(" and "));
        }
        self.say(Health::Note, "watches", &namespaces, None)
    }

    async fn modes(
        &mut self,
        coverage: &Coverage,
        heartbeat: &Heartbeat,
        namespace: Option<&str>,
    ) -> Result<()> {
        let labels = scope::mode_labels(&self.client).await;
        let mut parts = vec![format!("{} by default", heartbeat.mode)];
        match &labels {
            Ok(labels) => parts.extend(by_mode(labels)),
            Err(error) => parts.push(format!("namespace labels are unknown ({error})")),
        }
        self.say(Health::Note, "mode", &parts.join("; "), None)?;

        let names = Vec::from_iter(namespace.map(|name| Glob::from(name.to_owned())));
        match (scope::require_watched(&self.client, coverage, &heartbeat.mode, &names).await, namespace) {
            (Err(error), _) => self.failed("scope", &error, WIDEN),
            (Ok(notes), Some(name)) => {
                self.ok("scope", &format!("the namespace {name} is watched"))?;
                notes.iter().try_for_each(|note| self.say(Health::Note, "scope", note, None))
            }
            (Ok(_), None) => Ok(()),
        }
    }
}

/// "enforce in a, b", for each value that labels have.
fn by_mode(labels: &BTreeMap<String, String>) -> impl Iterator<Item = String> {
    const SHOWN: usize = 8;
    let mut namespaces = BTreeMap::<_, Vec<_>>::new();
    for (name, mode) in labels {
        namespaces.entry(mode).or_default().push(name.as_str());
    }
    namespaces.into_iter().map(|(mode, names)| {
        let place = match names.len() {
            ..=SHOWN => names.join(", "),
            many => counted(many as u64, "namespace"),
        };
        match mode.parse::<Mode>() {
            Ok(mode) => format!("{mode} in {place}"),
            Err(_) => format!("the label {mode:?}, which is no mode, in {place}"),
        }
    })
}
