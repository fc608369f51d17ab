//! AdmissionReviews laid out as the API server writes them, over varied objects, keys and users.

use super::{Fill, Template};

/// The bytes of a review that are not its objects.
const ENVELOPE: usize = 800;

/// A sort of write, with a known verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    NoOp,
    Changed,
    Cosmetic,
    Create,
    Delete,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::NoOp, Self::Changed, Self::Cosmetic, Self::Create, Self::Delete];

    /// The sort of the `n`th write of mixed traffic: half of it real updates.
    pub fn mixed(n: u64) -> Self {
        match n % 10 {
            0 | 5 => Self::NoOp,
            2 => Self::Cosmetic,
            4 => Self::Create,
            8 => Self::Delete,
            _ => Self::Changed,
        }
    }

    pub fn verdict(self) -> &'static str {
        match self {
            Self::NoOp => "no_op",
            Self::Cosmetic => "cosmetic",
            Self::Changed | Self::Create | Self::Delete => "changed",
        }
    }
}

/// Makes reviews of about one size. The same number always gives the same review.
pub struct Traffic {
    /// For reviews that hold two objects, and one.
    halves: Vec<Template>,
    wholes: Vec<Template>,
    /// How many objects the updates go round. Each CREATE and DELETE has an object of its own.
    pub objects: u64,
    pub users: u64,
}

impl Traffic {
    pub fn new(size: usize) -> Self {
        Self {
            halves: Template::all((size - ENVELOPE) / 2),
            wholes: Template::all(size - ENVELOPE),
            objects: 5003,
            users: 53,
        }
    }

    pub fn review(&self, kind: Kind, n: u64) -> String {
        let (templates, key) = match kind {
            Kind::Create | Kind::Delete => (&self.wholes, self.objects + n),
            _ => (&self.halves, n % self.objects),
        };
        let template = &templates[usize::try_from(key).unwrap() % templates.len()];
        let old = Fill { key, uid: key, version: n + 1, value: n, second: n };
        let later = n + self.objects;
        let (old, new) = match kind {
            Kind::NoOp => (Some(old), Some(old)),
            Kind::Changed => (Some(old), Some(Fill { value: later, ..old })),
            Kind::Cosmetic => (Some(old), Some(Fill { second: later, ..old })),
            Kind::Create => (None, Some(old)),
            Kind::Delete => (Some(old), None),
        };
        review(template, &self.user(key), old, new)
    }

    /// One half of the `key`th recreation: its DELETE, or the CREATE that brings the object back.
    pub fn recreation(&self, key: u64, creates: bool) -> String {
        let template = &self.wholes[usize::try_from(key).unwrap() % self.wholes.len()];
        let fill = Fill { key, uid: key * 2 + u64::from(creates), ..Fill::default() };
        let (old, new) = ((!creates).then_some(fill), creates.then_some(fill));
        review(template, &self.user(key), old, new)
    }

    fn user(&self, key: u64) -> String {
        format!("system:serviceaccount:ops-{}:operator", key % self.users)
    }
}

/// A CREATE, an UPDATE or a DELETE, according to the objects given.
pub fn review(template: &Template, user: &str, old: Option<Fill>, new: Option<Fill>) -> String {
    let (operation, options) = match (old, new) {
        (None, _) => ("CREATE", "CreateOptions"),
        (_, None) => ("DELETE", "DeleteOptions"),
        _ => ("UPDATE", "UpdateOptions"),
    };
    let fill = new.or(old).unwrap();
    let (name, namespace, serial) = (fill.name(), fill.namespace(), fill.version);
    let Template { group, kind, resource, .. } = template;
    let kind = format!(r#"{{"group":"{group}","version":"v1","kind":"{kind}"}}"#);
    let resource = format!(r#"{{"group":"{group}","version":"v1","resource":"{resource}"}}"#);
    let text = |fill: Option<Fill>| fill.map_or("null".into(), |fill| template.fill(fill));
    let (user, new, old) = (serde_json::json!(user), text(new), text(old));
    format!(
        "{{\"kind\":\"AdmissionReview\",\"apiVersion\":\"admission.k8s.io/v1\",\"request\":{{\
         \"uid\":\"0b7e6d1c-3f52-4a88-b6c3-{serial:012x}\",\"kind\":{kind},\"resource\":{resource},\
         \"requestKind\":{kind},\"requestResource\":{resource},\"name\":\"{name}\",\
         \"namespace\":\"{namespace}\",\"operation\":\"{operation}\",\"userInfo\":{{\
         \"username\":{user},\"uid\":\"7d0f4b6a-1c9e-4e35-8a27-5b3c9d1e0f42\",\
         \"groups\":[\"system:serviceaccounts\",\"system:authenticated\"]}},\
         \"object\":{new},\"oldObject\":{old},\"dryRun\":false,\
         \"options\":{{\"kind\":\"{options}\",\"apiVersion\":\"meta.k8s.io/v1\"}}}}}}\n"
    )
}
