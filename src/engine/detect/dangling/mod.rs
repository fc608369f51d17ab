//! `dangling`: an APIService, a webhook or a conversion webhook that points to a Service that is gone.

mod references;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::engine::context::{Environment, WriteContext};
use crate::engine::decision::{DanglingUpdate, Notice};
use crate::engine::findings::counter::FindingId;
use crate::engine::findings::store::FindingStore;
use crate::engine::findings::stored::MOST_NAMED;
use crate::engine::findings::{advice, messages, severity};
use crate::engine::memory::budget::{Evictable, Loss};
use crate::engine::namespaces::Namespaces;
use crate::engine::write::{Now, Reference};
use crate::policy::{Mode, Subject};
use crate::report::{Finding, FindingKind, UnderEnforce};

/// An install or an uninstall handles the Service and what points to it one after the other.
const GRACE: Duration = Duration::from_secs(5);
/// The controller of a finding whose Service was not seen to go.
const UNKNOWN: &str = "(unknown)";

#[derive(Default)]
pub struct DanglingDetector {
    /// One reference to each Service that exists, to warn whoever deletes it.
    called: Vec<Reference>,
    broken: BTreeMap<Reference, BrokenReference>,
    bytes: usize,
}

struct BrokenReference {
    since: Now,
    /// Who deleted the Service, once the grace is over. The tombstone that says so is soon forgotten.
    deleter: Option<String>,
    is_reported: bool,
}

/// Who deleted the Service of a reference, if that is known.
pub type FindDeleter<'f> = &'f dyn Fn(&Reference) -> Option<String>;

impl DanglingDetector {
    /// The warning for the DELETE of a Service that something calls.
    pub fn warning(&self, context: &WriteContext<'_>) -> Option<String> {
        let calls = |it: &&Reference| {
            (&*it.service_namespace, &*it.service_name) == (context.namespace, context.name)
        };
        self.called
            .iter()
            .find(calls)
            .filter(|_| !context.is_silenced(FindingKind::Dangling, None))
            .map(messages::deleting_a_called_service)
    }

    pub fn set_references(&mut self, references: Vec<Reference>, store: &FindingStore, now: Now) {
        let (mut called, broken): (Vec<_>, Vec<_>) = references.into_iter().partition(|it| it.service_exists);
        called.sort_unstable_by(|a, b| (a.service(), a).cmp(&(b.service(), b)));
        called.dedup_by(|a, b| a.service() == b.service());
        let mut earlier = std::mem::take(&mut self.broken);
        let ongoing: Vec<_> =
            store.of_kind(FindingKind::Dangling).filter(|(_, finding)| !finding.ended).collect();
        let is_fresh_start = earlier.is_empty();
        for reference in broken {
            let state = earlier.remove(&reference).unwrap_or_else(|| {
                // A finding from before a restart goes on, with no new grace.
                let lists = |finding: &Finding| {
                    (&finding.resource, finding.fields.first())
                        == (&reference.resource, Some(&reference.field))
                        && (finding.objects.contains(&reference.from.name)
                            || finding.object_count > MOST_NAMED as u64)
                };
                let restored = ongoing.iter().find(|(_, finding)| is_fresh_start && lists(finding));
                BrokenReference {
                    since: now,
                    deleter: restored.map(|(_, it)| it.controller.clone()),
                    is_reported: restored.is_some(),
                }
            });
            self.broken.insert(reference, state);
        }
        self.bytes = called.iter().chain(self.broken.keys()).map(bytes).sum();
        self.called = called;
    }

    /// Makes the `dangling` findings match the references whose grace is over.
    pub fn report(
        &mut self,
        store: &mut FindingStore,
        environment: &Environment<'_>,
        namespaces: &Namespaces,
        find_deleter: FindDeleter<'_>,
    ) -> DanglingUpdate {
        let mut update = DanglingUpdate::default();
        let mut groups: BTreeMap<_, Vec<(&Reference, &mut BrokenReference)>> = BTreeMap::new();
        for (reference, broken) in &mut self.broken {
            if broken.deleter.is_none() && environment.now.steady < broken.since.steady + GRACE {
                update.undecided_since = update.undecided_since.into_iter().chain([broken.since.wall]).min();
                continue;
            }
            let deleter = broken
                .deleter
                .get_or_insert_with(|| find_deleter(reference).unwrap_or_else(|| UNKNOWN.to_owned()));
            if is_watched(environment, namespaces, reference, deleter) {
                groups
                    .entry((deleter.clone(), &reference.resource, &reference.field))
                    .or_default()
                    .push((reference, broken));
            }
        }
        let mut mended: Vec<_> =
            store.of_kind(FindingKind::Dangling).filter(|(_, it)| !it.ended).map(|(id, _)| id).collect();
        for ((controller, resource, field), members) in groups {
            let draft = Finding {
                kind: FindingKind::Dangling,
                controller,
                resource: resource.clone(),
                fields: vec![field.clone()],
                ..Finding::default()
            };
            let id = store.open(draft, environment);
            mended.retain(|&other| other != id);
            update.notices.extend(list_members(store, id, members, environment.now));
        }
        for id in mended {
            store.change(id, |stored| stored.touch(environment.now).ended = true);
        }
        update
    }
}

/// Brings one finding up to date with its references, and gives a notice for each that is new.
fn list_members(
    store: &mut FindingStore,
    id: FindingId,
    mut members: Vec<(&Reference, &mut BrokenReference)>,
    now: Now,
) -> Vec<Notice> {
    let references: Vec<_> = members.iter().map(|(reference, _)| *reference).collect();
    let names: Vec<_> =
        references.iter().take(MOST_NAMED).map(|reference| reference.from.name.clone()).collect();
    let was_ended = store.get(id).is_none_or(|finding| finding.ended);
    members.retain_mut(|(_, broken)| !std::mem::replace(&mut broken.is_reported, true) || was_ended);
    let is_listed =
        |finding: &Arc<Finding>| finding.objects == names && finding.object_count == references.len() as u64;
    if members.is_empty() && store.get(id).is_some_and(is_listed) {
        return Vec::new();
    }
    // It is dated from when it broke, so that it falls in the span of a check that broke it.
    let broke: Timestamp = members.iter().map(|(_, broken)| broken.since.wall).max().unwrap_or(now.wall);
    store.change(id, |stored| {
        let finding = stored.touch(now);
        (finding.first_seen, finding.last_seen) = (finding.first_seen.min(broke), broke);
        finding.count = finding.count.saturating_add(members.len() as u64);
        (finding.object_count, finding.objects) = (references.len() as u64, names);
        (finding.severity, finding.advice) = (severity::of(finding), advice::on_dangling(&references));
        (finding.under_enforce, finding.under_enforce_reason) =
            (Some(UnderEnforce::Allowed), messages::why_allowed(finding).to_owned());
    });
    let notice = |(place, (reference, _)): (usize, &(&Reference, _))| {
        let finding = store.get(id)?.clone();
        let message = messages::summary(&finding, &reference.from.name);
        Some(Notice { finding, raised: was_ended && place == 0, object: reference.from.clone(), message })
    };
    members.iter().enumerate().filter_map(notice).collect()
}

/// A reference is silenced by a rule for the object that holds it, or for the Service or its namespace.
fn is_watched(
    environment: &Environment<'_>,
    namespaces: &Namespaces,
    reference: &Reference,
    controller: &str,
) -> bool {
    let holder =
        Subject { controller, resource: &reference.resource, namespace: "", name: &reference.from.name };
    let service = Subject {
        controller,
        resource: "services",
        namespace: &reference.service_namespace,
        name: &reference.service_name,
    };
    [holder, service].into_iter().all(|subject| {
        let label = namespaces.get(subject.namespace).and_then(|namespace| namespace.mode);
        environment.config.mode_for(subject, label) != Mode::Off
            && !environment.config.silences(subject, FindingKind::Dangling, Some(&reference.field))
    })
}

fn bytes(reference: &Reference) -> usize {
    let from = &reference.from;
    let texts = [
        &from.api_version,
        &from.kind,
        &from.name,
        &from.uid,
        &reference.resource,
        &reference.field,
        &reference.service_namespace,
        &reference.service_name,
    ];
    size_of::<(Reference, BrokenReference)>() + texts.iter().map(|text| text.len() + 16).sum::<usize>()
}

impl Evictable for DanglingDetector {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn evict(&mut self, now_second: u32) -> Option<Loss> {
        let reference = self.called.pop().or_else(|| Some(self.broken.pop_last()?.0))?;
        self.bytes -= bytes(&reference);
        (!reference.service_exists).then_some(Loss { findings: 1, histories: 0, second: now_second })
    }
}
