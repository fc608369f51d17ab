//! Owners that keep getting new children with the same content.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::compare::{Json, Kind, Owner};
use crate::engine::cache::{Cache, CacheValue, RecentList, share};
use crate::engine::context::{Object, WriteContext};
use crate::engine::findings::counter::Counter;
use crate::engine::findings::recorder::{About, Recorder};
use crate::engine::write::ObjectRef;
use crate::report::{Finding, FindingKind};

#[derive(Default)]
pub struct RunawayDetector {
    /// By owner uid, resource and namespace.
    runaway: Cache<Children>,
    /// How many children each custom resource asks for, by uid.
    desired: Cache<u64>,
}

#[derive(Default)]
struct Children {
    /// Created, less deleted.
    alive: u64,
    /// By content_digest.
    surplus: RecentList<Counter, 4>,
}

impl CacheValue for Children {
    fn heap_bytes(&self) -> usize {
        self.surplus.heap_bytes(Counter::heap_bytes)
    }

    fn is_suspect(&self) -> bool {
        self.surplus.values().any(|counter| counter.has_reached(2))
    }
}

/// A number in `spec` whose name ends in one of these asks for that many children.
const COUNT_FIELDS: &[&str] =
    &["count", "size", "instances", "completions", "parallelism", "workers", "runners"];

/// How many children an object asks for; zero if it does not say. Replicas count at any depth.
pub fn desired_children(object: &Json<'_>) -> u64 {
    static REPLICAS: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#"eplicas":"#));
    let Some(spec) = object.get("spec") else {
        return 0;
    };
    let replicas = REPLICAS.find_iter(spec.text().as_bytes()).filter_map(|at| {
        let rest = spec.text()[at + REPLICAS.needle().len()..].trim_start();
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
    });
    let others = spec.members().filter_map(|(key, value)| {
        let number = value.text().parse::<u64>().ok()?;
        COUNT_FIELDS.iter().any(|word| key.to_ascii_lowercase().ends_with(word)).then_some(number)
    });
    replicas.chain(others).fold(0, u64::saturating_add)
}

/// The owner, if this could be one child too many.
pub fn parent<'a>(context: &WriteContext<'a>) -> Option<Owner<'a>> {
    let Object { meta, .. } = context.object?;
    let owner = meta.owner()?;
    // Kubernetes' own workloads make identical pods at any rate, and retry those that a quota refuses.
    let is_workload = context.kind == Kind::Pod && !owner.api_version.contains('.');
    // Children with chosen names, such as one for each tenant, are each wanted.
    let ends_at_random =
        |(_, end): (&str, &str)| end.len() >= 5 && end.contains(|c: char| c.is_ascii_digit());
    let is_unnamed = context.kind == Kind::Revision
        || meta.has_generated_name()
        || meta.name.rsplit_once('-').is_some_and(ends_at_random);
    (is_unnamed
        && !is_workload
        && context.kind != Kind::Endpoints
        && owner.name.len() + owner.kind.len() < 512)
        .then_some(owner)
}

fn key(context: &WriteContext<'_>, owner: Owner<'_>) -> u64 {
    context.digester.fast((owner.uid, &context.resource, context.namespace))
}

impl RunawayDetector {
    pub fn note_desired_children(&mut self, context: &WriteContext<'_>, desired_children: u64) {
        self.desired.change(context.uid(), context.capacity(share::MINOR), |noted| *noted = desired_children);
    }

    /// Counts a new child. If it may be surplus, says by how many the owner is over its stated desired_children.
    pub fn child_created(&mut self, context: &WriteContext<'_>, owner: Owner<'_>) -> Option<Excess> {
        let group = owner.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let asks_for_one = context.kind == Kind::Revision || Kind::of(group, "") != Kind::Custom;
        // An owner that has not been written since the guard started may ask for any number.
        let desired_children =
            if asks_for_one { Some(0) } else { self.desired.get(context.digester.fast(owner.uid)).copied() };
        let is_first = self.runaway.get(key(context, owner)).is_none();
        let alive = self.runaway.change(key(context, owner), context.capacity(share::MINOR), |children| {
            children.alive += 1;
            children.alive
        });
        match desired_children? {
            0 => (!is_first).then_some(Excess::Unasked),
            desired_children => (alive > desired_children).then(|| Excess::By(alive - desired_children)),
        }
    }

    pub fn child_deleted(&mut self, context: &WriteContext<'_>, owner: Owner<'_>) {
        self.runaway.amend(key(context, owner), context.capacity(share::MINOR), |children| {
            children.alive = children.alive.saturating_sub(1);
        });
    }

    pub fn count(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        owner: Owner<'_>,
        content_digest: u64,
        excess: Excess,
    ) {
        let child = recorder.context;
        let rate = child.config.thresholds.findings.runaway;
        // An owner that replaces its children is briefly one over each time, which is healthy.
        let is_far_over = !matches!(excess, Excess::By(excess) if excess < rate.count.get().into());
        self.runaway.amend(key(child, owner), child.capacity(share::MINOR), |children| {
            let counter = children.surplus.entry(content_digest);
            if let Some(repeats) = counter.hit_if(child.now.steady, rate, |reached| reached && is_far_over) {
                let object = || ObjectRef {
                    api_version: owner.api_version.to_owned(),
                    kind: owner.kind.to_owned(),
                    namespace: child.namespace.to_owned(),
                    name: owner.name.to_owned(),
                    uid: owner.uid.to_owned(),
                };
                let draft = || Finding {
                    owner: Some(format!("{}/{}", owner.kind, owner.name)),
                    ..child.finding(FindingKind::Runaway)
                };
                let id = child.digester.fast(owner.uid);
                recorder.record_for(
                    About { id, uid: id, name: owner.name, object: &object },
                    counter,
                    repeats,
                    draft,
                );
            }
        });
    }
}

/// How far an owner is beyond what it asks for.
#[derive(Clone, Copy)]
pub enum Excess {
    By(u64),
    /// It names no number, so one child would do.
    Unasked,
}
