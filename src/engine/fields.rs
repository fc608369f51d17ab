//! Follows the real changes to each object's fields, and groups their symptoms into findings.

use std::sync::Arc;

use super::actors::{self, Tool};
use super::clerk::Clerk;
use super::field::{Author, Field, Symptom};
use super::memory::{History, Memory, Remembered, Roster, share};
use super::scene::Scene;
use super::tally::{Due, Tally};
use super::versions::Versions;
use crate::compare::{Change, Difference, Json, shown};
use crate::report::{FieldValues, Finding, FindingKind};

/// By object. A write to `/scale` carries its parent's name and uid, and so meets its parent's replicas.
#[derive(Default)]
pub struct Fields(Memory<Past>);

#[derive(Default)]
struct Past {
    uid: u64,
    /// By path.
    fields: Roster<Field, 32>,
    versions: Versions,
}

impl Remembered for Past {
    fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes(Field::heap_bytes)
    }

    fn is_suspect(&self) -> bool {
        self.fields.values().any(Field::is_suspect)
    }
}

/// The fields of one write that show the same symptom, and so count once together.
struct Group<'g, 'a> {
    symptom: Symptom,
    due: Due,
    tally: &'g mut Tally,
    fellows: Vec<&'g mut Tally>,
    changes: Vec<&'g Change<'a>>,
}

const MOST_FIELDS: usize = 8;

impl Fields {
    pub fn history(&mut self) -> &mut dyn History {
        &mut self.0
    }

    pub fn observe(&mut self, clerk: &mut Clerk<'_, '_>, difference: &Difference<'_>) {
        let scene = clerk.scene;
        let changes = difference.real().filter(|change| !change.is_trigger());
        let changes: Vec<_> = changes.map(|change| (scene.digester.fast(&change.path), change)).collect();
        if changes.is_empty() {
            return;
        }
        let author = Arc::new(author(scene));
        self.0.change(scene.object_id, scene.room_while_it_lives(share::FIELDS), |past| {
            if past.uid != scene.uid() {
                *past = Past { uid: scene.uid(), ..Past::default() };
            }
            if !past.versions.is_new(scene) {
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
                let Some((symptom, tally, due)) = field.observe(scene, &author, change) else {
                    continue;
                };
                let is_fellow = |group: &&mut Group<'_, '_>| {
                    group.tally.finding() == tally.finding()
                        && (tally.finding().is_some() || group.symptom == symptom)
                };
                if let Some(group) = groups.iter_mut().find(is_fellow) {
                    group.fellows.push(tally);
                    group.changes.push(change);
                } else {
                    groups.push(Group { symptom, due, tally, fellows: Vec::new(), changes: vec![change] });
                }
            }
            for group in groups {
                clerk
                    .charge(group.tally, group.due, || draft(scene, &author, &group.symptom, &group.changes));
                for raised in group.fellows.into_iter().filter_map(|tally| tally.raised.as_mut()) {
                    raised.finding = group.tally.finding();
                }
            }
        });
    }
}

fn author(scene: &Scene<'_>) -> Author {
    let is = |tool: Tool| tool.is_among([scene.controller].into_iter());
    Author {
        controller: scene.controller.into(),
        manager: scene.writer.field_manager.map(|manager| manager[..manager.floor_char_boundary(128)].into()),
        adjusts: scene.subresource == "scale"
            || actors::is_kubernetes(scene.controller)
            || is(Tool::Autoscaler)
            || is(Tool::ImageTrigger),
    }
}

fn draft(scene: &Scene<'_>, author: &Arc<Author>, symptom: &Symptom, changes: &[&Change<'_>]) -> Finding {
    let values = changes.iter().map(|change| {
        let show = |value: Option<&Json<'_>>| match value {
            // A Scale leaves out zero replicas.
            None if scene.subresource == "scale" => "0".to_owned(),
            value => shown(&change.path, value, scene.kind, scene.digester, scene.object_id),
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
            Finding { cause: Some(*cause), fields, values, ..scene.finding(FindingKind::Hot) }
        }
        Symptom::Fight { culprit, opponent } => {
            let is_culprit = culprit.may_be(author);
            if !is_culprit {
                for values in &mut values {
                    std::mem::swap(&mut values.value, &mut values.other);
                }
            }
            let seen = scene.finding(FindingKind::Fight);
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
