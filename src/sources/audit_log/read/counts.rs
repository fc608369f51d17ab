//! Counts what an input held.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::diagnosis::{DAMAGED, InputDiagnosis};
use crate::sources::audit_log::find::entry::SkippedText;

/// How many of the namespaces that were left out are named.
const MAX_LEFT_OUT: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct InputCounts {
    pub events: u64,
    /// Events that end a write of any kind.
    pub writes: u64,
    /// Writes whose objects the platform cut short or left out for their size.
    pub cut_short: u64,
    /// Entries of Google Cloud Logging that are not from Kubernetes.
    pub other_services: u64,
    /// Some of the namespaces that are not watched, and had writes to watched resources.
    pub left_out: BTreeSet<String>,
    /// When the first and the last event were logged.
    pub span: Option<(Timestamp, Timestamp)>,
    pub skipped: SkippedText,
    pub broken_gzip: bool,
    pub(super) diagnosis: Option<InputDiagnosis>,
}

impl InputCounts {
    pub fn event(&mut self, logged: Timestamp) {
        self.events += 1;
        self.widen(logged);
    }

    pub fn leave_out(&mut self, namespace: &str) {
        if !self.left_out.contains(namespace) {
            self.left_out.insert(namespace.to_owned());
        }
        if self.left_out.len() > MAX_LEFT_OUT {
            self.left_out.pop_last();
        }
    }

    fn widen(&mut self, to: Timestamp) {
        let (first, last) = self.span.unwrap_or((to, to));
        self.span = Some((first.min(to), last.max(to)));
    }

    pub fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.writes += other.writes;
        self.cut_short += other.cut_short;
        self.other_services += other.other_services;
        for namespace in &other.left_out {
            self.leave_out(namespace);
        }
        self.skipped.add(other.skipped);
        self.broken_gzip |= other.broken_gzip;
        if let Some((first, last)) = other.span {
            self.widen(first);
            self.widen(last);
        }
    }

    /// Of an input that gave no events: whether it is an archive, events in another format, or too damaged to say.
    pub fn may_hide_events(&self) -> bool {
        let by_start = self.other_services == 0 && self.diagnosis.is_some_and(|it| it.may_hide_events);
        by_start || self.broken_gzip || self.skipped.may_hide_events()
    }

    pub fn is_empty(&self) -> bool {
        self.diagnosis.is_none() && !self.broken_gzip
    }

    /// Why there were no events, if there were none.
    pub fn why_none(&self) -> &'static str {
        match self.diagnosis {
            _ if self.other_services > 0 => {
                "its entries are of other Google services; export those with protoPayload.serviceName=\"k8s.io\""
            }
            _ if self.skipped.too_long.count > 0 => "its events are longer than 16 MiB",
            Some(diagnosis) if diagnosis.may_hide_events => diagnosis.why_none,
            _ if self.broken_gzip => "its gzip data is damaged",
            _ if self.skipped.damaged.count > 0 => DAMAGED,
            Some(diagnosis) => diagnosis.why_none,
            None => "it is empty",
        }
    }
}
