//! What the tasks of the active replica have established about it, from which its heartbeats are made.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::cluster::heartbeat::Heartbeat;

/// With no probe arriving for this long, writes may have passed unseen. It allows for one failed attempt.
const LONGEST_SILENCE: Duration = Duration::from_secs(7);

#[derive(Default)]
pub struct ReplicaHealth {
    /// Whether the API server is known to hold our full rules.
    covered: bool,
    calls: Option<ProbeRun>,
    rules_problem: Option<String>,
    probe_problem: Option<String>,
    pub reported_until: Option<Timestamp>,
    /// Something that happened at this time may yet become a finding.
    pub undecided_since: Option<Timestamp>,
    pub backlog: u32,
    pub report_problem: Option<String>,
    pub mutating_refused: Option<String>,
}

/// An unbroken run of probes that arrived.
struct ProbeRun {
    since: Timestamp,
    until: Timestamp,
    latest: Instant,
}

impl ReplicaHealth {
    pub fn is_called(&self) -> bool {
        self.calls.is_some()
    }

    /// A probe has shown that the full rules are in effect.
    pub fn rules_proven(&mut self, now: Timestamp) {
        self.covered = true;
        self.rules_problem = None;
        if self.calls.is_none() {
            self.probe_arrived(now, Instant::now());
        }
    }

    pub fn rules_lost(&mut self, why: String) {
        self.covered = false;
        self.calls = None;
        self.rules_problem = Some(why);
    }

    /// Takes the time at which the probe was sent, on both clocks.
    pub fn probe_arrived(&mut self, sent: Timestamp, latest: Instant) {
        self.probe_problem = None;
        // After the clock is set back, new findings would seem older than a reader's window.
        let unbroken = |calls: &ProbeRun| {
            latest.duration_since(calls.latest) <= LONGEST_SILENCE
                && calls.until.duration_since(sent).as_secs() < 2
        };
        let earlier = self.calls.take().filter(unbroken);
        self.calls = self.covered.then(|| ProbeRun {
            since: earlier.map_or(sent, |calls| calls.since),
            until: sent,
            latest,
        });
    }

    /// The API server took the probe and did not deliver it, so other writes went unseen too.
    pub fn probe_lost(&mut self, why: String) {
        self.calls = None;
        self.probe_problem = Some(why);
    }

    /// The probe could not be sent, which proves nothing until it lasts.
    pub fn probe_failed(&mut self, why: String, now: Instant) {
        self.calls.take_if(|calls| now.duration_since(calls.latest) > LONGEST_SILENCE);
        self.probe_problem = Some(why);
    }

    pub fn heartbeat(&self, mode: String, time: Timestamp) -> Heartbeat {
        let problems = [&self.probe_problem, &self.rules_problem, &self.report_problem];
        Heartbeat {
            version: env!("CARGO_PKG_VERSION").into(),
            mode,
            time,
            backlog: self.backlog,
            called_since: self.calls.as_ref().map(|calls| calls.since),
            called_until: self.calls.as_ref().map(|calls| calls.until),
            reported_until: self.reported_until,
            mutating_refused: self.mutating_refused.clone(),
            problem: problems.into_iter().find_map(Clone::clone),
            ..Heartbeat::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct TimedProbes(ReplicaHealth, Instant);

    impl TimedProbes {
        fn covered() -> Self {
            let mut health = ReplicaHealth::default();
            health.rules_proven(Timestamp::UNIX_EPOCH);
            Self(health, Instant::now())
        }

        /// Lets a probe arrive at this second, and returns since which second the guard has been called.
        fn arrive(&mut self, second: u8) -> Option<i64> {
            let after = Duration::from_secs(second.into());
            self.0.probe_arrived(Timestamp::UNIX_EPOCH + after, self.1 + after);
            let heartbeat = self.0.heartbeat(String::new(), Timestamp::UNIX_EPOCH);
            heartbeat.called_since.map(Timestamp::as_second)
        }
    }

    #[test]
    fn one_probe_that_could_not_be_sent_is_no_gap() {
        let mut probes = TimedProbes::covered();
        assert_eq!(probes.arrive(2), Some(0));
        let later = probes.1 + Duration::from_secs(4);
        probes.0.probe_failed("throttled".into(), later);
        assert_eq!(probes.arrive(6), Some(0));
    }

    #[test]
    fn one_lost_probe_is_a_gap() {
        let mut probes = TimedProbes::covered();
        probes.0.probe_lost("firewall".into());
        assert!(!probes.0.is_called());
        assert_eq!(probes.arrive(4), Some(4));
    }

    #[test]
    fn a_long_silence_is_a_gap() {
        assert_eq!(TimedProbes::covered().arrive(9), Some(9));
    }

    #[test]
    fn probes_prove_nothing_without_the_full_rules() {
        let mut probes = TimedProbes::covered();
        probes.0.rules_lost("deleted".into());
        assert_eq!(probes.arrive(2), None);
    }
}
