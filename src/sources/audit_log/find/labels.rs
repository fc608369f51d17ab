//! What the JSON around an event says about it: which cluster it is from, and when it was logged.

use std::sync::Arc;

use jiff::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct WrapperLabels {
    pub cluster: Option<Arc<str>>,
    /// Stands in for the event's own time, which comes late in it and so is lost when it is cut short.
    pub time: Option<Timestamp>,
}

impl WrapperLabels {
    pub fn is_empty(&self) -> bool {
        self.cluster.is_none() && self.time.is_none()
    }

    /// Takes from `other` what is missing here.
    pub fn fill(&mut self, other: &Self) {
        self.cluster = self.cluster.take().or_else(|| other.cluster.clone());
        self.time = self.time.or(other.time);
    }
}

#[derive(Clone, Copy)]
enum Label {
    Cluster,
    /// An Azure resource ID or a CloudWatch log group, which may or may not be a cluster's.
    CloudResource,
    AwsAccount,
    Time,
}

/// Reads the keys and values of wrappers, in the order written.
///
/// A label's name is followed by its value, though not always directly: OTLP has
/// `{"key": "cluster.id", "value": {"stringValue": "…"}}`.
#[derive(Default)]
pub struct LabelReader {
    expected: Option<Label>,
    aws_account: String,
}

impl LabelReader {
    pub fn key(&mut self, key: &[u8]) {
        let label = match key {
            b"cluster" | b"cluster_id" | b"cluster_name" | b"clusterName" => Some(Label::Cluster),
            b"resourceId" | b"_ResourceId" | b"logGroup" | b"logGroupName" => Some(Label::CloudResource),
            b"owner" => Some(Label::AwsAccount),
            b"time" | b"timestamp" | b"TimeGenerated" => Some(Label::Time),
            _ => attribute(key),
        };
        self.expected = label.or(self.expected);
    }

    /// Reads a string without its quotes, or a number.
    pub fn value(&mut self, value: &[u8], labels: &mut WrapperLabels) {
        let Some(label) = std::mem::replace(&mut self.expected, attribute(value)) else {
            return;
        };
        let text = String::from_utf8_lossy(value);
        match label {
            Label::Cluster => labels.cluster = (!text.is_empty()).then(|| text.into()),
            Label::CloudResource => {
                let id = text.replace('\\', "");
                labels.cluster = aks_cluster(&id).or_else(|| self.eks_cluster(&id)).map(Arc::from);
            }
            Label::AwsAccount => self.aws_account = text.into(),
            Label::Time => labels.time = time(&text),
        }
    }

    pub fn expects_value(&self) -> bool {
        self.expected.is_some()
    }

    /// The name that was just read had no value of any use, such as `null`.
    pub fn skip_value(&mut self) {
        self.expected = None;
    }

    /// `ACCOUNT/NAME`, from `[ACCOUNT:]/aws/eks/NAME/cluster`.
    fn eks_cluster(&self, log_group: &str) -> Option<String> {
        let (account, name) = log_group.strip_suffix("/cluster")?.split_once("/aws/eks/")?;
        Some(match account.strip_suffix(':').unwrap_or(&self.aws_account) {
            "" => name.to_owned(),
            account => format!("{account}/{name}"),
        })
    }
}

/// The names that also occur as the value of a member such as `key` or `field`.
fn attribute(name: &[u8]) -> Option<Label> {
    match name {
        b"cluster.id" | b"k8s.cluster.name" | b"k8s.cluster.uid" | b"openshift.cluster.uid" => {
            Some(Label::Cluster)
        }
        b"@log" => Some(Label::CloudResource),
        b"@timestamp" => Some(Label::Time),
        _ => None,
    }
}

/// `SUBSCRIPTION/GROUP/NAME`, in lower case, since Azure spells one resource ID in several ways.
pub fn aks_cluster(resource_id: &str) -> Option<String> {
    let id = resource_id.to_ascii_lowercase();
    let mut parts = id.split('/').skip(2).step_by(2);
    let (subscription, group, provider, name) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    (provider == "microsoft.containerservice").then(|| [subscription, group, name].join("/"))
}

/// RFC 3339, the same in UTC without an offset, or milliseconds as CloudWatch has them.
pub fn time(text: &str) -> Option<Timestamp> {
    const MILLISECOND_DIGITS: usize = 13;
    if text.len() == MILLISECOND_DIGITS {
        return Timestamp::from_millisecond(text.parse().ok()?).ok();
    }
    text.parse().or_else(|_| format!("{text}Z").parse()).ok()
}
