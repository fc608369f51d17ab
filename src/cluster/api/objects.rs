//! Helpers for the objects that the guard writes.

use k8s_openapi::{api::rbac::v1::ClusterRole, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, PatchParams},
};

use crate::cluster::names::FIELD_MANAGER;

/// A reference that has an object collected together with this ClusterRole.
pub async fn owner_reference(client: &Client, cluster_role: &str) -> kube::Result<OwnerReference> {
    let roles = Api::<ClusterRole>::all(client.clone());
    let role = roles.get_metadata(cluster_role).await?;
    Ok(OwnerReference {
        api_version: ClusterRole::api_version(&()).into(),
        kind: ClusterRole::kind(&()).into(),
        name: cluster_role.into(),
        uid: role.metadata.uid.unwrap_or_default(),
        ..OwnerReference::default()
    })
}

/// Creates or updates an object by server-side apply, which RBAC can limit to one name even when it creates.
pub async fn apply<K>(
    api: &Api<K>,
    name: &str,
    object: &(impl serde::Serialize + std::fmt::Debug),
) -> kube::Result<ObjectMeta>
where
    K: Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let patch = kube::api::Patch::Apply(object);
    api.patch_metadata(name, &params, &patch).await.map(|stored| stored.metadata)
}
