//! `runaway`: an owner that keeps getting new children, beyond what it asks for.

use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem::Finder;

use crate::compare::{Json, Kind, Overlook, Owner, content_digest};
use crate::engine::context::{Object, WriteContext};
use crate::engine::findings::counter::{Counter, Threshold};
use crate::engine::findings::recorder::{Recorder, WriteEvidence};
use crate::engine::memory::budget::Part;
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::engine::memory::recent_list::RecentList;
use crate::engine::writers;
use crate::report::{Cause, Finding, FindingKind};

/// A number in `spec` whose name ends in one of these asks for that many children.
const COUNT_FIELDS: &[&str] = &[
    "count",
    "size",
    "instances",
    "completions",
    "parallelism",
    "workers",
    "runners",
    "shards",
    "partitions",
    "nodes",
    "members",
];
/// An owner whose kind ends in one of these runs to completion, and its children are its steps. This covers
/// Spark's driver pod, Argo Workflows and Tekton.
const RUN_KINDS: &[&str] = &["Pod", "Job", "Run", "Workflow", "SparkApplication"];
/// A pod that fails sooner than this never got going.
const FAILS_AT_ONCE: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct RunawayDetector {
    /// By owner uid, resource and namespace.
    children: Cache<Children>,
    /// By uid.
    owners: Cache<OwnerSpec>,
}

#[derive(Clone, Copy, Default)]
struct OwnerSpec {
    /// How many children it asks for. Zero if it does not say.
    desired: u64,
    /// Moves with each change to its spec.
    serial: u32,
}

impl CacheValue for OwnerSpec {}

#[derive(Default)]
struct Children {
    /// Created, less deleted.
    growth: i64,
    has_created: bool,
    spec_serial: u32,
    /// By a digest of their content.
    surplus: RecentList<Counter, 4>,
    /// Pods that failed at once: all in this series, and those not yet replaced.
    failed: u64,
    failed_unreplaced: u64,
    last_failure: Duration,
    replacements: Counter,
}

impl CacheValue for Children {
    fn heap_bytes(&self) -> usize {
        self.surplus.heap_bytes(Counter::heap_bytes) + self.replacements.heap_bytes()
    }

    fn is_suspect(&self) -> bool {
        self.surplus.values().chain([&self.replacements]).any(|counter| counter.has_reached(2))
    }

    fn is_needed_for_findings(&self) -> bool {
        self.is_suspect()
    }
}

/// How many children a possible owner asks for. Replicas count at any depth, and so does the longest list in `spec`.
pub fn desired_children(context: &WriteContext<'_>, object: &Object<'_>) -> Option<u64> {
    static REPLICAS: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#"eplicas":"#));
    if !matches!(context.kind, Kind::Custom | Kind::Revision) {
        return None;
    }
    let Some(spec) = object.json.get("spec") else {
        return Some(0);
    };
    let replicas = REPLICAS.find_iter(spec.text().as_bytes()).filter_map(|at| {
        let rest = spec.text()[at + REPLICAS.needle().len()..].trim_start();
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
    });
    let (mut counts, mut longest_list) = (0_u64, 0);
    for (key, value) in spec.members() {
        let is_count = || COUNT_FIELDS.iter().any(|word| key.to_ascii_lowercase().ends_with(word));
        counts = counts.saturating_add(value.text().parse().ok().filter(|_| is_count()).unwrap_or_default());
        longest_list = longest_list.max(value.items().count() as u64);
    }
    // A short list, such as a certificate's names, is no reason to expect many children.
    let listed = if longest_list >= context.config.thresholds.findings.runaway.count.get().into() {
        longest_list
    } else {
        0
    };
    Some(replicas.fold(counts, u64::saturating_add).max(listed))
}

/// The owner, if this object could be one child too many. Children with chosen names are each wanted.
pub fn owner<'a>(context: &WriteContext<'a>) -> Option<Owner<'a>> {
    let meta = context.meta()?;
    let owner = meta.owner()?;
    let is_unnamed = context.kind == Kind::Revision
        || meta.has_generated_name()
        || meta
            .name_prefix()
            .is_some_and(|prefix| meta.name.len() - prefix.len() >= 5 || prefix.starts_with(owner.name));
    let is_step = RUN_KINDS.iter().any(|kind| owner.kind.ends_with(kind));
    (is_unnamed && !is_step && context.kind != Kind::Endpoints && owner.name.len() + owner.kind.len() < 512)
        .then_some(owner)
}

/// Whether this UPDATE marks a pod as failed that has only just been created.
pub fn fails_at_once(context: &WriteContext<'_>, old: &Object<'_>, new: &Object<'_>) -> bool {
    let has_failed =
        |pod: &Json<'_>| pod.at(&["status", "phase"]).is_some_and(|phase| phase.raw_str() == Some("Failed"));
    context.kind == Kind::Pod
        && context.subresource == "status"
        && !new.meta.terminating
        && new.meta.age(context.now.wall) < FAILS_AT_ONCE
        && has_failed(&new.json)
        && !has_failed(&old.json)
}

/// A digest that is equal for children that are the same but for fresh values.
pub fn likeness(context: &WriteContext<'_>, owner: Owner<'_>) -> Option<u64> {
    let Object { json, meta } = context.object?;
    // Kubernetes only copies a template, so a child of its that differs at all was asked for. Children
    // that are numbered after their owner are its attempts, whatever they hold.
    let overlook = if writers::is_kubernetes(context.controller) {
        Overlook::Cosmetic
    } else if meta
        .name
        .strip_prefix(owner.name)
        .is_some_and(|rest| rest.strip_prefix('-').is_some_and(|number| number.parse::<u32>().is_ok()))
    {
        Overlook::AllValues
    } else {
        Overlook::FreshValues
    };
    content_digest(json, meta, context.kind, overlook, context.digester)
}

fn key(context: &WriteContext<'_>, owner: Owner<'_>) -> u64 {
    context.digester.fast((owner.uid, &context.resource, context.namespace))
}

fn is_built_in(owner: Owner<'_>) -> bool {
    Kind::of(owner.api_version.rsplit_once('/').map_or("", |(group, _)| group), "") != Kind::Custom
}

/// Kubernetes' workloads make identical pods at any rate, and retry those that a quota refuses.
fn is_pod_of_built_in(context: &WriteContext<'_>, owner: Owner<'_>) -> bool {
    context.kind == Kind::Pod && is_built_in(owner)
}

/// How far an owner is beyond what it asks for.
#[derive(Clone, Copy)]
pub enum Excess {
    By(u64),
    /// It names no number, so one child would do.
    Unasked,
}

impl RunawayDetector {
    pub fn note_owner(&mut self, context: &WriteContext<'_>, desired: u64, has_new_spec: bool) {
        // An owner outlives its own last write, so no stamp ties the entry to it.
        self.owners.change(context.uid(), context.namespace_stamp(), |spec| {
            *spec = OwnerSpec { desired, serial: spec.serial.wrapping_add(has_new_spec.into()) };
        });
    }

    /// Notes a new child, and says how far over it takes its owner, if it may be surplus.
    pub fn note_child(&mut self, context: &WriteContext<'_>, owner: Owner<'_>) -> Option<Excess> {
        if is_pod_of_built_in(context, owner) {
            return None;
        }
        let asks_for_one = is_built_in(owner) || context.kind == Kind::Revision;
        let known = self.owners.get(context.digester.fast(owner.uid)).copied();
        let spec =
            if asks_for_one { Some(OwnerSpec { desired: 0, ..known.unwrap_or_default() }) } else { known };
        self.children.change(key(context, owner), context.namespace_stamp(), |children| {
            children.growth += 1;
            let is_first = !std::mem::replace(&mut children.has_created, true);
            let growth = u64::try_from(children.growth).unwrap_or_default();
            // An owner that has not been written since the guard started has asked for no more than it had. A log
            // may lack the body of such a write.
            let Some(spec) = spec else {
                return (context.is_admission() && growth > 0).then_some(Excess::By(growth));
            };
            if std::mem::replace(&mut children.spec_serial, spec.serial) != spec.serial {
                children.surplus = RecentList::default();
            }
            match spec.desired {
                0 => (!is_first).then_some(Excess::Unasked),
                desired => (growth > desired).then(|| Excess::By(growth - desired)),
            }
        })
    }

    pub fn note_child_deleted(&mut self, context: &WriteContext<'_>, owner: Owner<'_>) {
        if !is_pod_of_built_in(context, owner) {
            self.children
                .change(key(context, owner), context.namespace_stamp(), |children| children.growth -= 1);
        }
    }

    pub fn note_failed_pod(&mut self, context: &WriteContext<'_>, owner: Owner<'_>) {
        let now = context.now.steady;
        self.children.change(key(context, owner), context.namespace_stamp(), |children| {
            if now > children.last_failure + context.config.thresholds.findings.runaway.within.0 {
                (children.failed, children.failed_unreplaced) = (0, 0);
            }
            (children.failed, children.failed_unreplaced) =
                (children.failed + 1, children.failed_unreplaced + 1);
            children.last_failure = now;
        });
    }

    /// Counts a pod that replaces one that failed at once, and says whether it is one.
    pub fn count_replacement(&mut self, recorder: &mut Recorder<'_, '_>, owner: Owner<'_>) -> bool {
        let context = recorder.context;
        if self.children.get(key(context, owner)).is_none_or(|children| children.failed_unreplaced == 0) {
            return false;
        }
        let desired = self.owners.get(context.digester.fast(owner.uid)).map_or(0, |spec| spec.desired);
        self.children.amend(key(context, owner), context.namespace_stamp(), |children| {
            children.failed_unreplaced -= 1;
            // Some of a large workload's pods may fail once, as when a node fills up.
            let keeps_failing = children.failed > desired;
            count(recorder, owner, &mut children.replacements, keeps_failing, Some(Cause::FailedPods));
        });
        true
    }

    pub fn count_surplus(
        &mut self,
        recorder: &mut Recorder<'_, '_>,
        owner: Owner<'_>,
        likeness: u64,
        excess: Excess,
    ) {
        let context = recorder.context;
        // An owner that replaces its children is briefly one over each time, which is healthy.
        let least = context.config.thresholds.findings.runaway.count.get();
        let is_far_over = !matches!(excess, Excess::By(excess) if excess < least.into());
        self.children.amend(key(context, owner), context.namespace_stamp(), |children| {
            count(recorder, owner, children.surplus.entry(likeness), is_far_over, None);
        });
    }

    pub fn parts(&mut self) -> [Part<'_>; 2] {
        [(4, &mut self.children), (4, &mut self.owners)]
    }
}

fn count(
    recorder: &mut Recorder<'_, '_>,
    owner: Owner<'_>,
    counter: &mut Counter,
    may_raise: bool,
    cause: Option<Cause>,
) {
    let child = recorder.context;
    let thresholds = &child.config.thresholds.findings;
    // A schedule makes children at a steady rate, but no healthy owner's pods keep failing.
    let threshold = Threshold { burst: thresholds.runaway, steady: cause.map(|_| thresholds.steady) };
    if let Some(times) = counter.hit_if(child.now.steady, threshold, |reached| reached && may_raise) {
        let stored_bytes = child.object.map_or(0, |object| object.json.text().len());
        recorder.record(
            counter,
            &times,
            WriteEvidence { stored_bytes, owner: Some(owner), ..WriteEvidence::default() },
            |_| Finding {
                cause,
                owner: Some(format!("{}/{}", owner.kind, owner.name)),
                ..child.finding(FindingKind::Runaway)
            },
        );
    }
}
