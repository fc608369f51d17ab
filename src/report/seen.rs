//! The names that a run has seen, by which a mistyped filter is told from a quiet controller.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::finding::Finding;

/// The writers, namespaces and resources of all writes that were judged, healthy ones too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    pub controllers: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    /// As kubectl spells them: `deployments.apps`.
    pub resources: BTreeSet<String>,
    /// False once a name has been left out for lack of room.
    pub complete: bool,
}

impl Default for Seen {
    fn default() -> Self {
        Self {
            controllers: BTreeSet::new(),
            namespaces: BTreeSet::new(),
            resources: BTreeSet::new(),
            complete: true,
        }
    }
}

impl Seen {
    pub fn extend(&mut self, more: Self) {
        self.controllers.extend(more.controllers);
        self.namespaces.extend(more.namespaces);
        self.resources.extend(more.resources);
        self.complete &= more.complete;
    }

    /// Adds the names of findings, which an earlier process may have raised.
    pub fn add_findings(&mut self, findings: &[Finding]) {
        let add = |names: &mut BTreeSet<String>, name: &String| {
            if !name.is_empty() && !names.contains(name) {
                names.insert(name.clone());
            }
        };
        for finding in findings {
            add(&mut self.controllers, &finding.controller);
            finding.opponent.iter().for_each(|opponent| add(&mut self.controllers, opponent));
            add(&mut self.namespaces, &finding.namespace);
            add(&mut self.resources, &finding.resource);
        }
    }
}
