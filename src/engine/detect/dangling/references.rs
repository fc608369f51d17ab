//! Finds the Services that an APIService, a webhook configuration or a CRD calls.

use crate::compare::Json;
use crate::engine::write::{ObjectRef, Reference};

/// A resource that can point to a Service.
struct Holder {
    resource: &'static str,
    api_version: &'static str,
    kind: &'static str,
    /// The list of named items that `path` starts from, if it does not start from the object.
    list: Option<&'static str>,
    path: &'static [&'static str],
}

const HOLDERS: &[Holder] = &[
    Holder {
        resource: "apiservices.apiregistration.k8s.io",
        api_version: "apiregistration.k8s.io/v1",
        kind: "APIService",
        list: None,
        path: &["spec", "service"],
    },
    Holder {
        resource: "customresourcedefinitions.apiextensions.k8s.io",
        api_version: "apiextensions.k8s.io/v1",
        kind: "CustomResourceDefinition",
        list: None,
        path: &["spec", "conversion", "webhook", "clientConfig", "service"],
    },
    Holder {
        resource: "mutatingwebhookconfigurations.admissionregistration.k8s.io",
        api_version: "admissionregistration.k8s.io/v1",
        kind: "MutatingWebhookConfiguration",
        list: Some("webhooks"),
        path: &["clientConfig", "service"],
    },
    Holder {
        resource: "validatingwebhookconfigurations.admissionregistration.k8s.io",
        api_version: "admissionregistration.k8s.io/v1",
        kind: "ValidatingWebhookConfiguration",
        list: Some("webhooks"),
        path: &["clientConfig", "service"],
    },
];

impl Reference {
    /// Whether objects of this resource, as kubectl spells it, can point to a Service.
    pub fn can_be_in(resource: &str) -> bool {
        HOLDERS.iter().any(|holder| holder.resource == resource)
    }

    /// The references in `object`. Their Services are taken to exist.
    pub fn all_in(resource: &str, object: &Json<'_>) -> Vec<Self> {
        let Some(holder) = HOLDERS.iter().find(|holder| holder.resource == resource) else {
            return Vec::new();
        };
        let text = |json: &Json<'_>, path: &[&str]| Some(json.at(path)?.as_str()?.into_owned());
        let reference = |start: &Json<'_>, prefix: String| {
            let service = start.at(holder.path)?;
            Some(Self {
                from: ObjectRef {
                    api_version: holder.api_version.into(),
                    kind: holder.kind.into(),
                    namespace: String::new(),
                    name: text(object, &["metadata", "name"])?,
                    uid: text(object, &["metadata", "uid"]).unwrap_or_default(),
                },
                resource: resource.into(),
                field: prefix + &holder.path.join("."),
                service_namespace: text(&service, &["namespace"])?,
                service_name: text(&service, &["name"])?,
                service_exists: true,
            })
        };
        let Some(list) = holder.list else {
            return Vec::from_iter(reference(object, String::new()));
        };
        let items = object.get(list).into_iter().flat_map(|list| list.items());
        items
            .filter_map(|item| reference(&item, format!("{list}[name={}].", text(&item, &["name"])?)))
            .collect()
    }
}
