//! The JSON report as a user's script reads it: by its documented keys, not through the crate's types.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Clone, Deserialize)]
pub struct Report {
    pub controllers: Vec<Value>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub controller: String,
    pub resource: String,
    pub namespace: Option<String>,
    pub objects: Vec<String>,
    pub count: u64,
    pub fields: Vec<String>,
    pub advice: String,
    pub opponent: Option<Value>,
    /// Every other key, such as `severity`.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Report {
    pub fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_else(|error| panic!("not a report: {error}\n{json}"))
    }

    pub fn within(&self, namespace: &str) -> Vec<Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.namespace.as_deref() == Some(namespace))
            .cloned()
            .collect()
    }

    pub fn of(&self, controller: &str) -> Vec<Finding> {
        self.findings.iter().filter(|finding| finding.controller == controller).cloned().collect()
    }
}
