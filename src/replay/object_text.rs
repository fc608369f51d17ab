//! An object's text, kept together with the proof that it is JSON.
//!
//! Checking takes nearly as long as judging. This way it happens once for each object, and can be
//! done on another thread than the engine's.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::compare::Json;

self_cell::self_cell!(
    struct Checked {
        owner: String,
        #[covariant]
        dependent: Json,
    }
);

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct ObjectText(Arc<Checked>);

impl ObjectText {
    pub fn json(&self) -> Json<'_> {
        self.0.borrow_dependent().clone()
    }

    pub fn text(&self) -> &str {
        self.0.borrow_owner()
    }
}

impl Serialize for ObjectText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text().serialize(serializer)
    }
}

impl TryFrom<String> for ObjectText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let checked = Checked::try_new(text, |text| Json::parse(text).ok_or("not JSON"))?;
        Ok(Self(Arc::new(checked)))
    }
}

impl TryFrom<Cow<'_, str>> for ObjectText {
    type Error = &'static str;

    fn try_from(text: Cow<'_, str>) -> Result<Self, Self::Error> {
        text.into_owned().try_into()
    }
}
