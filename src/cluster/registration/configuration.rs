//! One type for both kinds of webhook configuration.

use std::borrow::Cow;

use k8s_openapi::{
    ClusterResourceScope,
    api::admissionregistration::v1::{
        MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
    },
};
use kube::{
    Resource,
    api::{ApiResource, ObjectMeta, TypeMeta},
};
use serde::{Deserialize, Serialize};

use crate::compare::Stage;

/// The validating configuration comes first, since the guard can work with that one alone.
pub const STAGES: [Stage; 2] = [Stage::Validating, Stage::Mutating];

pub fn configuration_resource(stage: Stage) -> ApiResource {
    match stage {
        Stage::Validating => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        Stage::Mutating => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WebhookConfiguration {
    #[serde(flatten)]
    pub types: Option<TypeMeta>,
    pub metadata: ObjectMeta,
    /// A validating webhook has the fields of a mutating one, less the optional `reinvocationPolicy`.
    #[serde(default)]
    pub webhooks: Vec<MutatingWebhook>,
}

impl WebhookConfiguration {
    pub fn new(stage: Stage, metadata: ObjectMeta, webhooks: Vec<MutatingWebhook>) -> Self {
        let ApiResource { api_version, kind, .. } = configuration_resource(stage);
        Self { types: Some(TypeMeta { api_version, kind }), metadata, webhooks }
    }
}

impl Resource for WebhookConfiguration {
    type DynamicType = Stage;
    type Scope = ClusterResourceScope;

    fn kind(stage: &Stage) -> Cow<'_, str> {
        configuration_resource(*stage).kind.into()
    }

    fn group(stage: &Stage) -> Cow<'_, str> {
        configuration_resource(*stage).group.into()
    }

    fn version(stage: &Stage) -> Cow<'_, str> {
        configuration_resource(*stage).version.into()
    }

    fn plural(stage: &Stage) -> Cow<'_, str> {
        configuration_resource(*stage).plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
