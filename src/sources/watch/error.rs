//! Why watching cannot begin or go on.

#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error("cannot discover the API groups")]
    Discovery(#[source] Box<kube::Error>),
    #[error("the API server lists no resource in aggregated discovery, which needs Kubernetes 1.27 or later")]
    NoResources,
    /// With all the resources that there are.
    #[error("the cluster has no resource {typed:?} that can be watched")]
    UnknownResource { typed: String, known: Vec<String> },
    #[error("{0} belong to no namespace, so -n would leave out all their findings")]
    NotNamespaced(String),
    #[error("to follow {0}, give -n a namespace's name with no wildcard")]
    WildNamespace(String),
    #[error("--resource leaves out every resource that was named")]
    NothingSelected,
    #[error("this would take more than {0} watches; name fewer resources or namespaces")]
    TooManyWatches(usize),
}
