//! References to Services that are gone. Watches supply them; this turns them into findings.

use std::collections::BTreeMap;

use crate::engine::cache::Capacity;
use crate::engine::context::{Environment, WriteContext};
use crate::engine::decision::Notice;
use crate::engine::findings::store::FindingStore;
use crate::engine::findings::{advice, messages};
use crate::engine::write::Reference;
use crate::report::{Finding, FindingKind};

/// The controller of a finding whose Service went unseen.
const UNKNOWN: &str = "(unknown)";

#[derive(Default)]
pub struct References(pub Vec<Reference>);

impl References {
    /// The warning for the DELETE of a Service that something calls.
    pub fn warning(&self, context: &WriteContext<'_>) -> Option<String> {
        let calls = |reference: &&Reference| {
            (&*reference.service_namespace, &*reference.service_name) == (context.namespace, context.name)
        };
        self.0.iter().find(calls).map(messages::deleting_a_called_service)
    }

    /// Makes the store's `dangling` findings match the references.
    pub fn book<'d>(
        &self,
        store: &mut FindingStore,
        environment: Environment<'_>,
        capacity: Capacity,
        deleter: impl Fn(&Reference) -> Option<&'d str>,
    ) -> Vec<Notice> {
        let now = environment.now;
        let mut ongoing: Vec<_> = store
            .of_kind(FindingKind::Dangling)
            .filter(|(_, old)| !old.ended)
            .map(|(id, old)| (id, old.clone()))
            .collect();
        let mut groups: BTreeMap<_, Vec<&Reference>> = BTreeMap::new();
        for reference in self.0.iter().filter(|reference| !reference.service_exists) {
            // The deleter is soon forgotten, but the finding keeps its name.
            let lists = |old: &Finding| {
                old.resource == reference.resource && old.objects.contains(&reference.from.name)
            };
            let known = ongoing.iter().find(|(_, old)| lists(old)).map(|(_, old)| old.controller.as_str());
            let controller = known.or_else(|| deleter(reference)).unwrap_or(UNKNOWN).to_owned();
            groups.entry((controller, &reference.resource, &reference.field)).or_default().push(reference);
        }

        let mut notices = Vec::new();
        for ((controller, resource, field), references) in groups {
            let draft = Finding {
                kind: FindingKind::Dangling,
                controller,
                resource: resource.clone(),
                fields: vec![field.clone()],
                ..Finding::default()
            };
            let id = store.open(draft, environment.digester, now, capacity);
            let old =
                ongoing.iter().position(|(old, _)| *old == id).map(|place| ongoing.swap_remove(place).1);
            let names: Vec<_> = references.iter().map(|reference| reference.from.name.clone()).collect();
            if old.as_ref().is_some_and(|old| old.objects == names) {
                continue;
            }
            let fresh: Vec<_> = references
                .iter()
                .filter(|new| !old.as_ref().is_some_and(|old| old.objects.contains(&new.from.name)))
                .collect();
            store.touch(id, now, |finding| {
                finding.count = finding.count.saturating_add(fresh.len() as u64);
                (finding.object_count, finding.objects) = (names.len() as u64, names);
                finding.advice = advice::on_dangling(&references);
            });
            let Some(finding) = store.get(id) else {
                continue;
            };
            notices.extend(fresh.iter().enumerate().map(|(place, reference)| Notice {
                finding: finding.clone(),
                raised: old.is_none() && place == 0,
                object: reference.from.clone(),
                message: messages::summary(finding, &reference.from.name),
            }));
        }
        for (id, _) in ongoing {
            store.touch(id, now, |finding| finding.ended = true);
        }
        notices
    }
}
