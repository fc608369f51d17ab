//! Follows the real changes to each object's fields, and groups their symptoms into findings.

use std::sync::Arc;

use crate::compare::{Change, Difference, Json, shown};
use crate::engine::cache::{Cache, CacheValue, History, RecentList, share};
use crate::engine::context::WriteContext;
use crate::engine::detect::field_history::{Author, FieldHistory, Symptom};
use crate::engine::findings::counter::{Counter, Repeats};
use crate::engine::findings::recorder::Recorder;
use crate::engine::versions::Versions;
use crate::engine::writers::{self, Tool};
use crate::report::{FieldValues, Finding, FindingKind};

/// By object. A write to `/scale` carries its parent's name and uid, and so meets its parent's replicas.
#[derive(Default)]
pub struct FieldChurnDetector(Cache<ObjectFields>);

#[derive(Default)]
struct ObjectFields {
    uid: u64,
    /// By path.
    fields: RecentList<FieldHistory, 32>,
    versions: Versions,
}

impl CacheValue for ObjectFields {
    fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes(FieldHistory::heap_bytes)
    }

    fn is_suspect(&self) -> bool {
        self.fields.values().any(FieldHistory::is_suspect)
    }
}

/// The fields of one write that show the same symptom, and so count once together.
struct Group<'g, 'a> {
    symptom: Symptom,
    repeats: Repeats,
    counter: &'g mut Counter,
    fellows: Vec<&'g mut Counter>,
    changes: Vec<&'g Change<'a>>,
}

const MOST_FIELDS: usize = 8;

impl FieldChurnDetector {
    pub fn history(&mut self) -> &mut dyn History {
        &mut self.0
    }

    pub fn observe(&mut self, recorder: &mut Recorder<'_, '_>, difference: &Difference<'_>) {
        let context = recorder.context;
        let changes = difference.real().filter(|change| !change.is_trigger());
        let changes: Vec<_> = changes.map(|change| (context.digester.fast(&change.path), change)).collect();
        if changes.is_empty() {
            return;
        }
        let author = Arc::new(author(context));
        self.0.change(context.object_id, context.capacity_for_incarnation(share::FIELDS), |past| {
            if past.uid != context.uid() {
                *past = ObjectFields { uid: context.uid(), ..ObjectFields::default() };
            }
            if !past.versions.is_new(context) {
                return;
            }
            for (path, _) in &changes {
                past.fields.entry(*path);
            }
            let mut groups: Vec<Group<'_, '_>> = Vec::new();
            for (path, field) in past.fields.iter_mut() {
                let Some(&(_, change)) = changes.iter().find(|(changed, _)| *changed == path) else {
                    continue;
                };
                let Some((symptom, counter, repeats)) = field.observe(context, &author, change) else {
                    continue;
                };
                let is_fellow = |group: &&mut Group<'_, '_>| {
                    group.counter.finding() == counter.finding()
                        && (counter.finding().is_some() || group.symptom == symptom)
                };
                if let Some(group) = groups.iter_mut().find(is_fellow) {
                    group.fellows.push(counter);
                    group.changes.push(change);
                } else {
                    groups.push(Group {
                        symptom,
                        repeats,
                        counter,
                        fellows: Vec::new(),
                        changes: vec![change],
                    });
                }
            }
            for group in groups {
                recorder.record(group.counter, group.repeats, || {
                    draft(context, &author, &group.symptom, &group.changes)
                });
                for raised in group.fellows.into_iter().filter_map(|counter| counter.raised.as_mut()) {
                    raised.finding = group.counter.finding();
                }
            }
        });
    }
}

fn author(context: &WriteContext<'_>) -> Author {
    let is = |tool: Tool| tool.is_among([context.controller].into_iter());
    Author {
        controller: context.controller.into(),
        manager: context
            .writer
            .field_manager
            .map(|manager| manager[..manager.floor_char_boundary(128)].into()),
        adjusts: context.subresource == "scale"
            || writers::is_kubernetes(context.controller)
            || is(Tool::Autoscaler)
            || is(Tool::ImageTrigger),
    }
}

fn draft(
    context: &WriteContext<'_>,
    author: &Arc<Author>,
    symptom: &Symptom,
    changes: &[&Change<'_>],
) -> Finding {
    let values = changes.iter().map(|change| {
        let show = |value: Option<&Json<'_>>| match value {
            // A Scale leaves out zero replicas.
            None if context.subresource == "scale" => "0".to_owned(),
            value => shown(&change.path, value, context.kind, context.digester, context.object_id),
        };
        FieldValues {
            field: change.path.to_string(),
            value: show(change.new.as_ref()),
            other: show(change.old.as_ref()),
        }
    });
    let mut values: Vec<_> = values.collect();
    values.sort_by(|a, b| a.field.cmp(&b.field));
    values.truncate(MOST_FIELDS);
    let fields = values.iter().map(|values| values.field.clone()).collect();
    match symptom {
        Symptom::Hot(cause) => {
            Finding { cause: Some(*cause), fields, values, ..context.finding(FindingKind::Hot) }
        }
        Symptom::Fight { culprit, opponent } => {
            let is_culprit = culprit.may_be(author);
            if !is_culprit {
                for values in &mut values {
                    std::mem::swap(&mut values.value, &mut values.other);
                }
            }
            let seen = context.finding(FindingKind::Fight);
            Finding {
                controller: culprit.controller.to_string(),
                field_manager: culprit.manager.as_deref().map(str::to_owned),
                user_agent: seen.user_agent.filter(|_| is_culprit),
                opponent: Some(opponent.controller.to_string()),
                opponent_field_manager: opponent.manager.as_deref().map(str::to_owned),
                subresource: None,
                fields,
                values,
                ..seen
            }
        }
    }
}
