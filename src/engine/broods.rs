//! Owners that keep getting new children with the same content.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::ObjectRef;
use super::clerk::{About, Clerk};
use super::memory::{Memory, Remembered, Roster, share};
use super::scene::{Object, Scene};
use super::tally::Tally;
use crate::compare::{Json, Kind, Owner};
use crate::report::{Finding, FindingKind};

#[derive(Default)]
pub struct Broods {
    /// By owner uid, resource and namespace.
    broods: Memory<Brood>,
    /// How many children each custom resource asks for, by uid.
    wishes: Memory<u64>,
}

#[derive(Default)]
struct Brood {
    /// Created, less deleted.
    alive: u64,
    /// By likeness.
    surplus: Roster<Tally, 4>,
}

impl Remembered for Brood {
    fn heap_bytes(&self) -> usize {
        self.surplus.heap_bytes(Tally::heap_bytes)
    }

    fn is_suspect(&self) -> bool {
        self.surplus.values().any(|tally| tally.has_reached(2))
    }
}

/// A number in `spec` whose name ends in one of these asks for that many children.
const WISHES: &[&str] = &["count", "size", "instances", "completions", "parallelism", "workers", "runners"];

/// How many children an object asks for; zero if it does not say. Replicas count at any depth.
pub fn wish(object: &Json<'_>) -> u64 {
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
        WISHES.iter().any(|word| key.to_ascii_lowercase().ends_with(word)).then_some(number)
    });
    replicas.chain(others).fold(0, u64::saturating_add)
}

/// The owner, if this could be one child too many.
pub fn parent<'a>(scene: &Scene<'a>) -> Option<Owner<'a>> {
    let Object { meta, .. } = scene.object?;
    let owner = meta.owner()?;
    // Kubernetes' own workloads make identical pods at any rate, and retry those that a quota refuses.
    let is_workload = scene.kind == Kind::Pod && !owner.api_version.contains('.');
    // Children with chosen names, such as one for each tenant, are each wanted.
    let ends_at_random =
        |(_, end): (&str, &str)| end.len() >= 5 && end.contains(|c: char| c.is_ascii_digit());
    let is_unnamed = scene.kind == Kind::Revision
        || meta.has_generated_name()
        || meta.name.rsplit_once('-').is_some_and(ends_at_random);
    (is_unnamed && !is_workload && scene.kind != Kind::Endpoints && owner.name.len() + owner.kind.len() < 512)
        .then_some(owner)
}

fn key(scene: &Scene<'_>, owner: Owner<'_>) -> u64 {
    scene.digester.fast((owner.uid, &scene.resource, scene.namespace))
}

impl Broods {
    pub fn note_wish(&mut self, scene: &Scene<'_>, wish: u64) {
        self.wishes.change(scene.uid(), scene.room(share::MINOR), |noted| *noted = wish);
    }

    /// Counts a new child. If it may be surplus, says by how many the owner is over its stated wish.
    pub fn born(&mut self, scene: &Scene<'_>, owner: Owner<'_>) -> Option<Excess> {
        let group = owner.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let asks_for_one = scene.kind == Kind::Revision || Kind::of(group, "") != Kind::Custom;
        // An owner that has not been written since the guard started may ask for any number.
        let wish =
            if asks_for_one { Some(0) } else { self.wishes.get(scene.digester.fast(owner.uid)).copied() };
        let is_first = self.broods.get(key(scene, owner)).is_none();
        let alive = self.broods.change(key(scene, owner), scene.room(share::MINOR), |brood| {
            brood.alive += 1;
            brood.alive
        });
        match wish? {
            0 => (!is_first).then_some(Excess::Unasked),
            wish => (alive > wish).then(|| Excess::By(alive - wish)),
        }
    }

    pub fn died(&mut self, scene: &Scene<'_>, owner: Owner<'_>) {
        self.broods.amend(key(scene, owner), scene.room(share::MINOR), |brood| {
            brood.alive = brood.alive.saturating_sub(1);
        });
    }

    pub fn count(&mut self, clerk: &mut Clerk<'_, '_>, owner: Owner<'_>, likeness: u64, excess: Excess) {
        let child = clerk.scene;
        let rate = child.config.thresholds.findings.runaway;
        // An owner that replaces its children is briefly one over each time, which is healthy.
        let is_far_over = !matches!(excess, Excess::By(excess) if excess < rate.count.get().into());
        self.broods.amend(key(child, owner), child.room(share::MINOR), |brood| {
            let tally = brood.surplus.entry(likeness);
            if let Some(due) = tally.hit_if(child.now.steady, rate, |reached| reached && is_far_over) {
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
                clerk.charge_to(About { id, uid: id, name: owner.name, object: &object }, tally, due, draft);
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
