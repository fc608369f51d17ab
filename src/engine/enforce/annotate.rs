//! The annotation on a recreated object. The old object is gone by then, so it must never make the CREATE fail.

use foldhash::HashSet;

use crate::compare::{Kind, RECREATED_KEY};
use crate::engine::context::{Object, WriteContext};
use crate::engine::decision::Patch;
use crate::engine::detect::recreate::AnnotationClaim;
use crate::engine::write::ValidatorRule;
use crate::engine::writers;

/// The API server allows 256 KiB of annotations, and later webhooks may add some of their own.
const MOST_ANNOTATION_BYTES: usize = 240 << 10;
/// etcd refuses objects from 1.5 MiB.
const MOST_OBJECT_BYTES: usize = 1 << 20;
/// Past this many refused resources, every resource counts as refused.
const MOST_REFUSED: usize = 4096;

#[derive(Default)]
pub struct Annotator {
    pub validators: Validators,
    /// The resources for which an annotated CREATE seems to have been refused.
    refused: HashSet<u64>,
}

/// What is known of the other validating webhooks and policies.
#[derive(Default)]
pub enum Validators {
    /// The guard runs with no cluster to ask.
    #[default]
    NoCluster,
    /// They may cover anything.
    NotListed,
    Listed(Vec<ValidatorRule>),
}

pub fn fits(object: &Object<'_>, kind: Kind) -> bool {
    let annotations = object.meta.annotations.as_ref().map_or(0, |annotations| annotations.text().len());
    kind != Kind::Pod && annotations <= MOST_ANNOTATION_BYTES && object.json.text().len() <= MOST_OBJECT_BYTES
}

impl Annotator {
    /// Whether this recreation may be annotated.
    ///
    /// A policy that runs after us can refuse the annotation. So where there is one, it goes only to a controller
    /// that is already looping and will try again.
    pub fn allows(&mut self, context: &WriteContext<'_>, claim: AnnotationClaim) -> bool {
        if matches!(&self.validators, Validators::Listed(rules) if !rules.iter().any(|rule| rule.covers(&context.resource)))
        {
            return !claim.is_retry;
        }
        let resource = context.digester.fast(&context.resource);
        if claim.is_retry && self.refused.len() < MOST_REFUSED {
            self.refused.insert(resource);
        }
        let will_try_again = (claim.is_looping || matches!(self.validators, Validators::NoCluster))
            && writers::is_service_account(context.controller)
            && !context.is_from_kubectl();
        will_try_again && !self.refused.contains(&resource) && self.refused.len() < MOST_REFUSED
    }
}

pub fn patch(object: &Object<'_>, recreation: u64) -> Option<Patch> {
    // Some controllers re-create on seeing any foreign annotation. A cycle without ours lets them settle.
    if recreation % 10 == 5 && object.meta.annotation(RECREATED_KEY).is_none() {
        return None;
    }
    let (path, value) = if object.meta.annotations.is_some() {
        (format!("/{}", RECREATED_KEY.replace('/', "~1")), format!(r#""{recreation}""#))
    } else {
        (String::new(), format!(r#"{{"{RECREATED_KEY}":"{recreation}"}}"#))
    };
    Some(Patch(format!(r#"[{{"op":"add","path":"/metadata/annotations{path}","value":{value}}}]"#)))
}
