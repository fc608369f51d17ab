//! Where the request of a no-op differs from the object that is stored.
//!
//! The server fills in defaults and respells quantities before any webhook sees a request. A controller
//! that compares its own version with the stored one sees those as drift, so each is a suspect.

mod fold;
mod walk;

use serde::{Deserialize, Serialize};

use crate::compare::json::value::Json;
use crate::compare::shown::ValueDisplay;
use crate::report::Suspect;
use walk::SentExtent;

/// What the body of a request is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SentFormat {
    /// The object of a PUT, as the client sent it.
    Object,
    /// The object of a PUT as an audit log has it, with the server's defaults already filled in.
    DefaultedObject,
    MergePatch,
    StrategicMergePatch,
    JsonPatch,
    Apply,
}

/// The request of an UPDATE.
#[derive(Clone, Debug)]
pub struct Sent<'a> {
    pub format: SentFormat,
    pub body: Json<'a>,
    /// The name and the JSON Patch of each mutating webhook that changed the request, in order.
    pub webhooks: Vec<(&'a str, Json<'a>)>,
}

impl Sent<'_> {
    /// The suspects of a request that left `stored` as it was. An empty list means that the request says
    /// only what is stored, so the write is unconditional. `None` means that this cannot be told.
    pub fn suspects(
        &self,
        stored: &Json<'_>,
        subresource: &str,
        display: &ValueDisplay<'_>,
    ) -> Option<Vec<Suspect>> {
        let patched;
        let (sent, extent) = match self.format {
            SentFormat::Object | SentFormat::DefaultedObject => (self.body.clone(), SentExtent::Everything),
            SentFormat::MergePatch => (self.body.clone(), SentExtent::WholeLists),
            SentFormat::StrategicMergePatch | SentFormat::Apply => {
                (self.body.clone(), SentExtent::NamedParts)
            }
            SentFormat::JsonPatch => {
                patched = apply_json_patch(stored, &self.body)?;
                (Json::parse(&patched)?, SentExtent::Everything)
            }
        };
        if !sent.is_object() {
            return None;
        }
        let found = walk::differences(&sent, stored, subresource, extent, display.digester);
        let may_hide_some = self.format == SentFormat::DefaultedObject;
        Some(fold::suspects(&found, &self.webhooks, display)).filter(|all| !(all.is_empty() && may_hide_some))
    }
}

fn apply_json_patch(stored: &Json<'_>, patch: &Json<'_>) -> Option<String> {
    let mut object: serde_json::Value = serde_json::from_str(stored.text()).ok()?;
    let patch: json_patch::Patch = serde_json::from_str(patch.text()).ok()?;
    // Each `copy` can double the object, and a patch from a log has passed no server's limit.
    let copies = patch.iter().filter(|operation| matches!(operation, json_patch::PatchOperation::Copy(_)));
    if copies.count() > 4 {
        return None;
    }
    json_patch::patch(&mut object, &patch).ok()?;
    Some(object.to_string())
}

#[cfg(test)]
mod tests;
