//! The request of an UPDATE, kept so that a no-op's finding can say how it differs from what is stored.

use serde::{Deserialize, Serialize};

use super::object_text::ObjectText;
use crate::compare::{Sent, SentFormat};

/// It has no `Debug`, since it may be a Secret. `T` holds JSON, as in [`super::ObservedWrite`].
#[derive(Clone, Serialize, Deserialize)]
pub struct SentRequest<T = ObjectText> {
    pub format: SentFormat,
    pub body: T,
    /// The name and the JSON Patch of each mutating webhook that changed the request, in order.
    pub webhooks: Vec<(String, T)>,
}

impl SentRequest {
    pub fn as_sent(&self) -> Sent<'_> {
        let webhooks = self.webhooks.iter().map(|(name, patch)| (name.as_str(), patch.json()));
        Sent { format: self.format, body: self.body.json(), webhooks: webhooks.collect() }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let webhooks = self.webhooks.iter().map(|(name, patch)| name.len() + patch.text().len());
        self.body.text().len() + webhooks.sum::<usize>()
    }
}
